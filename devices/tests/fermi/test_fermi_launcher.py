"""The card's limits, and how launches are cut to fit them."""

import math

import pytest
import torch

import torch_fermi
from torch_fermi import FermiError, _limits, _watchdog
from torch_fermi._card import card
from torchport_devices.loops import At, launch, position

EMPTY = "kernel void run(global int *x) {}"


@pytest.fixture
def launches(monkeypatch):
    """The work-groups and load of each launch."""
    seen, queue = [], card().queue
    enqueue = queue.launch
    monkeypatch.setattr(queue, "launch", lambda *given: (seen.append((given[2], given[4])), enqueue(*given)))
    return seen


@pytest.mark.parametrize(
    ("groups", "group", "complaint"), [(65536, 1, "65536 work-groups"), (1, 1025, "work-group of 1025 items")]
)
def test_a_launch_beyond_the_card_is_refused(groups, group, complaint):
    queue = card().queue
    kernel = queue.compile(EMPTY, 8)
    queue.launch(kernel, [card().status], min(groups, 65535), min(group, 1024), 0)
    with pytest.raises(FermiError, match=complaint):
        queue.launch(kernel, [card().status], groups, group, 0)


def test_a_work_group_too_deep_is_refused():
    _limits.check_grid((1, 1, 1), (1, 1, 64))
    with pytest.raises(FermiError, match="shape"):
        _limits.check_grid((1, 1, 1), (1, 1, 65))


def test_too_many_parameters_are_refused():
    pointers = {f"x{number}": torch.empty(1, device="fermi") for number in range(110)}
    with pytest.raises(FermiError, match=r"bytes of parameters: its limit is 4352"):
        launch("*x0 = 0;", [1], **pointers)


def test_too_much_local_memory_is_refused():
    source = """kernel void run(global int *x) {
        local int shared[12289];
        shared[x[0]] = 1; barrier(CLK_LOCAL_MEM_FENCE); x[1] = shared[x[2]];
    }"""
    with pytest.raises(FermiError, match=r"local memory|too much shared data"):
        card().queue.compile(source, 8)


def test_a_kernel_that_does_not_compile_is_a_clear_error():
    with pytest.raises(FermiError, match=r"(?s)refused a kernel.*no_such_name"):
        card().queue.compile("kernel void run() { no_such_name; }", 0)


def test_more_items_than_a_grid_holds_take_two_launches(launches):
    count = 65535 * 128 + 77
    out = torch.empty(count, dtype=torch.int32, device="fermi")
    launch("*out = i;", [count], out=out, i=position([count]))
    assert [groups for groups, _ in launches] == [65535, 1]
    assert torch.equal(out.cpu(), torch.arange(count, dtype=torch.int32))


@pytest.mark.parametrize("shape", [(3, 5, 7), (641, 1025), (2, 3, 2, 2, 3, 2, 2), (2, 3, 2, 2, 3, 2, 2, 3, 2)])
def test_any_number_of_axes(shape):
    x = torch.arange(math.prod(shape), dtype=torch.int32).view(shape)
    backwards = list(reversed(range(len(shape))))
    assert torch.equal(x.to("fermi").permute(backwards).contiguous().cpu(), x.permute(backwards))


def test_long_loops_are_cut_for_the_watchdog(launches, monkeypatch):
    monkeypatch.setattr(_watchdog, "STEPS", 6400)
    out = torch.empty(200, dtype=torch.int32, device="fermi")
    launch("*out = 0; for (i32 k = 0; k < steps; k++) *out += i;", [200], out=out, i=position([200]), steps=100)
    assert [load for _, load in launches] == [1, 1, 1, 0.125]
    assert out.tolist() == list(range(0, 20000, 100))


def test_an_item_too_long_for_the_watchdog_is_refused(launches):
    out = torch.empty(1, dtype=torch.int32, device="fermi")
    with pytest.raises(NotImplementedError, match="watchdog"):
        body = "*out = 0; for (i32 k = 0; k < steps; k++) *out += i;"
        launch(body, [1], out=out, i=position([1]), steps=_watchdog.ITEM_STEPS + 1)
    assert not launches


def test_names_that_opencl_reserves():
    out = torch.empty(1, dtype=torch.int32, device="fermi")
    launch("local_t half = kernel / 2; *local = half;", [1], local=At(out), kernel=6)
    assert out.item() == 3


def test_a_bad_index_is_an_error_and_the_card_stays_usable():
    x = torch.arange(5.0).to("fermi")
    with pytest.raises(IndexError, match="out of bounds"):
        x[torch.tensor([1, 5])]
    assert x[torch.tensor([1, 4])].tolist() == [1, 4]


@pytest.mark.parametrize("synchronize", [torch_fermi.synchronize, torch.accelerator.synchronize])
def test_synchronize_waits_for_the_queue(synchronize, monkeypatch):
    waits = []
    monkeypatch.setattr(card().queue, "finish", lambda: waits.append(True))
    synchronize()
    assert waits
