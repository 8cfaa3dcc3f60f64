"""The vector kernels of each CPU, which contiguous tensors use, on the values where they tend to go wrong."""

import itertools
import math
import operator
import platform
import unittest
from typing import Any, List, Tuple

import torch

_REALS = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, -2.5, 2.0**100, math.inf, -math.inf, math.nan]
_COMPARISONS = (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)
_INTEGER_TYPES = (torch.int16, torch.int32, torch.int64)


def _pairs(values: List[Any], dtype: Any) -> Tuple[Any, Any]:
    left, right = zip(*itertools.product(values, repeat=2))
    return torch.tensor(left, dtype=dtype), torch.tensor(right, dtype=dtype)


def _strided(tensor: Any) -> Any:
    """The same values, laid out so that only the scalar loop can read them."""
    return tensor.repeat_interleave(2)[::2]


def _is_same(ours: Any, wanted: Any) -> bool:
    return bool(torch.allclose(ours.double(), wanted.double(), 0, 0, equal_nan=True))


def check_comparisons_of_nans_and_zeros() -> None:
    for dtype, compare in itertools.product((torch.float32, torch.float64), _COMPARISONS):
        left, right = _pairs(_REALS, dtype)
        exact = getattr(operator, compare.__name__)
        # The vector code runs only where the result has the type of the arguments.
        ours = compare(left, right, out=torch.empty_like(left))
        assert ours.tolist() == list(map(exact, left.tolist(), right.tolist())), (compare.__name__, dtype)


def check_the_larger_and_the_smaller_of_nans() -> None:
    for dtype, choose in itertools.product((torch.float32, torch.float64), (torch.maximum, torch.minimum)):
        left, right = _pairs(_REALS, dtype)
        assert _is_same(choose(left, right), choose(_strided(left), _strided(right))), (choose.__name__, dtype)
        assert left.roll(40).max().isnan() and left.roll(40).min().isnan(), dtype


def check_shifts_keep_the_sign_and_do_not_wrap_the_count() -> None:
    for dtype in _INTEGER_TYPES:
        bits = torch.iinfo(dtype).bits
        values, counts = _pairs([0, 1, -1, -7, 3, bits - 1, bits, 100, -(2 ** (bits - 1))], dtype)
        for shift in (torch.bitwise_left_shift, torch.bitwise_right_shift):
            assert torch.equal(shift(values, counts), shift(_strided(values), _strided(counts))), (shift, dtype)
        assert (torch.full((67,), -8, dtype=dtype) >> 1).tolist() == [-4] * 67, dtype


def check_integer_reductions_of_every_short_length() -> None:
    for dtype, length in itertools.product(_INTEGER_TYPES, range(1, 70)):
        values = torch.arange(5, 5 + length, dtype=dtype)
        assert [each.item() for each in torch.aminmax(values)] == [5, 4 + length], (dtype, length)
        assert ((values + 3).min().item(), (-values).max().item()) == (8, -5), (dtype, length)


def check_negating_a_complex_number_keeps_its_side_of_the_branch_cut() -> None:
    if platform.machine() == "x86_64":
        raise unittest.SkipTest("the official wheel loses the sign of zero too")
    for dtype in (torch.complex64, torch.complex128):
        assert torch.full((67,), 4, dtype=dtype).neg().sqrt().tolist() == [-2j] * 67, dtype
