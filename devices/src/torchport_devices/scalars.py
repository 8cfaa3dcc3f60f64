"""How numbers lie in a device's memory and in its kernels' arguments."""

import math
import struct
from collections.abc import Callable

import numpy as np
import torch

from .backend import c_type


def stored_type(dtype: torch.dtype) -> str:
    return "u8" if dtype == torch.bool else c_type(dtype)


def _pack_float(value: float) -> bytes:
    with np.errstate(over="ignore"):
        return np.float32(value).tobytes().ljust(8, b"\0")


def _pack_integer(value: float) -> bytes:
    return (int(value) % 2**64 if math.isfinite(value) else 2**63).to_bytes(8, "little")


_PACKERS: dict[torch.dtype, Callable[[float], bytes]] = {
    torch.float32: _pack_float,
    torch.float64: struct.Struct("<d").pack,
    torch.bool: lambda value: _pack_integer(bool(value)),
}


def pack_scalar(value: float, dtype: torch.dtype) -> bytes:
    """Eight bytes, with the value at their start."""
    return _PACKERS.get(dtype, _pack_integer)(value)
