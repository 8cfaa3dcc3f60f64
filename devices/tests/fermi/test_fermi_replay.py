"""A repeated launch gives what the operator itself would."""

import pytest
import torch

from torch_fermi import _launcher, _replay


def on_card(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype).to("fermi")


def test_the_second_call_skips_the_operator_and_reads_its_own_tensors(monkeypatch):
    x = torch.arange(12.0).to("fermi")
    assert (x[:3] + x[3:6]).tolist() == [3, 5, 7]
    monkeypatch.setattr(_launcher._codegen, "pack_grid", None)
    assert (x[9:] + x[1:4]).tolist() == [10, 12, 14]


def test_one_tensor_twice_is_not_two_tensors():
    x, y = on_card(2, 3, 4, 5, 6), on_card(1, 1, 1, 1, 2)
    for _ in range(2):
        assert (x * x.view(5)).tolist() == (x * x).tolist() == [4, 9, 16, 25, 36]
        assert (x * y).tolist() == [2, 3, 4, 5, 12]


def test_scalars_that_compare_equal_are_told_apart():
    x, whole = on_card(1), on_card(1, dtype=torch.int64)
    for _ in range(2):
        assert [str((x * zero).item()) for zero in (0.0, -0.0)] == ["0.0", "-0.0"]
        assert [(whole * one).dtype for one in (1, 1.0)] == [torch.int64, torch.float32]
        assert [(x * torch.tensor(value)).item() for value in (2.0, 3.0)] == [2, 3]
        assert [x.add(x, alpha=alpha).item() for alpha in (2, 3)] == [3, 4]


def test_the_default_dtype_counts():
    whole = on_card(1, dtype=torch.int64)
    assert (whole * 1.5).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert (whole * 1.5).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_in_place_still_refuses_an_overlap():
    x, y = on_card(1, 2, 3), on_card(1, 1, 1)
    for _ in range(2):
        x[:2].add_(y[1:])
    assert x.tolist() == [3, 4, 3]
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:2].add_(x[1:])


def test_a_check_of_values_is_made_each_time():
    x = on_card(6, dtype=torch.int64)
    for _ in range(2):
        assert (x % on_card(4, dtype=torch.int64)).item() == 2
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        x % on_card(0, dtype=torch.int64)


def test_ever_new_scalars_hold_bounded_memory(monkeypatch):
    monkeypatch.setattr(_replay, "_MOST_FORMS", 4)
    calls = []
    call = _replay.wrap(torch.ops.aten.mul.Tensor, lambda x, by: calls.append(by) or x * by)
    x = on_card(1)
    assert [call(x, by).item() for by in (0, 0, 1, 2, 3, 4, 0)] == [0, 0, 1, 2, 3, 4, 0]
    assert calls == [0, 1, 2, 3, 4, 0]
