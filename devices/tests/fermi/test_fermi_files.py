"""Checkpoints, and the kernels kept on disk."""

import copy

import pytest
import torch
from fermi_processes import program
from torch import nn

from torch_fermi._card import card
from torch_fermi._opencl import Queue

SOURCE = "kernel void run(global int *x) { *x = 1; }"


def test_a_checkpoint_goes_to_a_machine_without_the_card_and_back(tmp_path):
    model = nn.Linear(3, 2).to("fermi")
    optimizer = torch.optim.Adadelta(model.parameters())
    model(torch.ones(3, device="fermi")).sum().backward()
    optimizer.step()
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "row": model.weight.detach()[1]}
    torch.save(saved, tmp_path / "from card.pt")
    text = """
        import sys, torch
        state = torch.load(sys.argv[1], map_location="cpu")
        state["model"]["weight"] += 1
        torch.save(state, sys.argv[2])
        assert not [name for name in sys.modules if name.startswith(("torch_fermi", "torchport", "pyopencl"))]
    """
    program(text, tmp_path / "from card.pt", tmp_path / "from cpu.pt")

    back = torch.load(tmp_path / "from cpu.pt", map_location="fermi")
    assert back["row"].is_fermi
    assert torch.equal(back["row"].cpu(), model.weight.cpu()[1] + 1)
    assert torch.equal(back["model"]["weight"].cpu(), model.weight.cpu() + 1)
    model.load_state_dict(back["model"])
    optimizer.load_state_dict(back["optimizer"])
    torch.testing.assert_close(optimizer.state_dict()["state"], saved["optimizer"]["state"], check_device=False)
    optimizer.step()
    assert torch.load(tmp_path / "from card.pt")["row"].is_fermi


def test_deepcopy():
    x = torch.arange(4.0).to("fermi")
    twin = copy.deepcopy(x[1:])
    x.zero_()
    assert twin.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("damage", "compilations"), [(lambda data: data, 0), (lambda data: data[:-20], 1)])
def test_a_kernel_is_compiled_once_unless_its_file_is_damaged(damage, compilations, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHPORT_DEVICES_CACHE", str(tmp_path))
    first = Queue()
    first.compile(SOURCE, 8)
    assert first.counts["kernels_compiled"] == 1
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))

    queue = card().queue
    before = queue.counts["kernels_compiled"]
    queue.launch(queue.compile(SOURCE, 8), [card().status], 1, 1, 0)
    assert card().take_status()
    assert queue.counts["kernels_compiled"] - before == compilations
