"""Faults in parts that PyTorch 1 does not have."""

import cmath
import platform
import unittest

import torch

from .torch_faults import takes_from_numpy


def check_batching_kept_each_files_own_variables() -> None:
    from torch._C._dynamo.guards import GlobalStateGuard

    assert GlobalStateGuard().check()
    assert torch._C._dynamo.__name__ == "torch._C._dynamo"


def check_every_unsigned_c_integer_type_of_numpy() -> None:
    takes_from_numpy("BHILQP")


def check_inverse_sines_of_large_complex_numbers() -> None:
    if platform.machine() == "x86_64":
        raise unittest.SkipTest("the official wheel's asin loses these digits too")
    numbers = [1e4j, -30 + 100j, 1e9 + 1e9j, 0.5 - 3e4j] * 8
    for dtype in (torch.complex64, torch.complex128):
        for ours, exact in ((torch.acos, cmath.acos), (torch.asin, cmath.asin)):
            wanted = torch.tensor([exact(number) for number in numbers], dtype=dtype)
            assert torch.allclose(ours(torch.tensor(numbers, dtype=dtype)), wanted, rtol=1e-5), (exact, dtype)
