"""Random numbers have the right distributions, and repeat with their seed."""

import pytest
import torch
from torch import distributions

import torch_hammerblade

N = 20_000
DEVICE = "hammerblade"


@pytest.mark.parametrize(
    ("fill", "distribution"),
    [
        (lambda x: x.uniform_(-1, 3), distributions.Uniform(-1, 3)),
        (lambda x: x.normal_(2, 3), distributions.Normal(2, 3)),
        (lambda x: torch.normal(x.fill_(2), x + 1), distributions.Normal(2, 3)),
        (lambda x: x.exponential_(2), distributions.Exponential(2)),
        (lambda x: x.log_normal_(0, 0.5), distributions.LogNormal(0, 0.5)),
    ],
)
def test_continuous(fill, distribution):
    ranks = distribution.cdf(fill(torch.empty(N, device=DEVICE)).cpu())
    assert (ranks.sort().values - torch.linspace(0, 1, N)).abs().max() < 1.95 / N**0.5  # Kolmogorov's bound at 0.1%
    assert torch.corrcoef(torch.stack([ranks[1:], ranks[:-1]]))[0, 1].abs() < 4 / N**0.5


@pytest.mark.parametrize(
    ("draw", "chances"),
    [
        (lambda x: x.bernoulli_(0.3), [0.7, 0.3]),
        (lambda x: x.fill_(0.3).bernoulli(), [0.7, 0.3]),
        (lambda x: x.bool().random_(), [0.5, 0.5]),
        (lambda x: torch.randint(-2, 3, x.shape, device=DEVICE) + 2, [0.2] * 5),
        (lambda x: x.new_tensor([1, 0, 3]).multinomial(N, True), [0.25, 0, 0.75]),
        (lambda x: x.new_tensor([1, 0, 3]).expand(N, 3).multinomial(1)[:, 0], [0.25, 0, 0.75]),
    ],
)
def test_discrete(draw, chances):
    shares = draw(torch.zeros(N, device=DEVICE)).cpu().long().bincount() / N
    torch.testing.assert_close(shares, torch.tensor(chances), rtol=0.06, atol=0)


def test_a_permutation():
    order = torch.randperm(300, device=DEVICE).tolist()
    assert order != sorted(order) == list(range(300))


def test_dropout():
    x = torch.ones(N, device=DEVICE, requires_grad=True)
    y = torch.dropout(x, 0.75, True)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4} and abs(y.mean() - 1) < 0.05 and torch.equal(x.grad, y)


def test_seeds_and_states_repeat_on_any_mesh():
    def draw(**options):
        return torch.rand(9, device=DEVICE, **options).tolist()

    torch.manual_seed(5)
    first, state, second = draw(), torch_hammerblade.get_rng_state(), draw()
    torch_hammerblade.init(mesh=(2, 1))
    torch_hammerblade.set_rng_state(state)
    assert draw() == second != first
    assert draw(generator=torch.Generator(DEVICE).manual_seed(5)) == first
    assert draw(generator=torch.Generator(DEVICE).manual_seed(6)) != first
    with pytest.raises(RuntimeError, match="generator"):
        draw(generator=torch.Generator())
