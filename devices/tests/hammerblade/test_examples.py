"""Each example exits if it strays from the CPU. The fallback is off, so a missing operator would raise."""

import pytest
import torch

import hammerblade_lenet5
import hammerblade_mlp
import hammerblade_recommender
import hammerblade_resnet
import hammerblade_sinkhorn
import side_by_side


@pytest.mark.parametrize(
    ("example", "steps", "least_accuracy"),
    [
        (hammerblade_mlp, 25, 0.7),
        (hammerblade_lenet5, 25, 0.3),
        (hammerblade_resnet, 40, 0.5),
        (hammerblade_recommender, 100, 0.85),
    ],
)
def test_learns_as_the_cpu_does(example, steps, least_accuracy):
    assert example.main(steps) > least_accuracy


def test_sinkhorn_finds_the_query_among_the_documents():
    assert hammerblade_sinkhorn.main(15) == 7


def test_straying_is_noticed():
    with pytest.raises(SystemExit, match="do not match"):
        side_by_side.check("losses", torch.tensor([1.01]), torch.tensor([1.0]))
