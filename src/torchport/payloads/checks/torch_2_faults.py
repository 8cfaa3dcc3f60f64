"""Faults in parts that PyTorch 1 does not have."""

import torch

from .torch_faults import takes_from_numpy


def check_batching_kept_each_files_own_variables() -> None:
    from torch._C._dynamo.guards import GlobalStateGuard

    assert GlobalStateGuard().check()
    assert torch._C._dynamo.__name__ == "torch._C._dynamo"


def check_every_unsigned_c_integer_type_of_numpy() -> None:
    takes_from_numpy("BHILQP")
