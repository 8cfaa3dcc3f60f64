"""Writes the C programs of the built-in operators, and lays out their arguments."""

import functools
import math
import string
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import torchport_devices
from torchport_devices.backend import Loop, Role, c_type

from . import _toolchain

_KERNELS = Path(__file__).with_name("kernels")
_PRELUDE = (_KERNELS / "scalars.h").read_text() + Path(torchport_devices.__file__).with_name("prelude.h").read_text()


def _stored_type(dtype: torch.dtype) -> str:
    return "u8" if dtype == torch.bool else c_type(dtype)


def _loop_source(loop: Loop) -> str:
    parts: dict[str, list[str]] = {
        part: [] for part in ("types", "parameters", "names", "fields", "constants", "starts", "seeks", "steps")
    }
    for name, role, dtype in loop.parameters:
        parts["types"].append(f"typedef {c_type(dtype)} {name if role is Role.TYPE else name + '_t'};")
        if role is Role.TYPE:
            continue
        # The prefix keeps the body's names apart from the template's.
        kind, own = _stored_type(dtype) + " *" * (role is Role.POINTER), f"the_{name}"
        parts["parameters"].append(f"{kind} {name}")
        parts["names"].append(own)
        if role is not Role.INDEX:
            parts["fields"].append(f"_Alignas(8) {kind} {own};")
        if role is Role.SCALAR:
            parts["constants"].append(f"const {kind} {own} = given->{own};")
            continue
        slot = len(parts["steps"])
        parts["constants"].append(f"const i32 step_{name} = given->axes[0].stride[{slot}];")
        parts["starts"].append(f"{kind} {own} = {f'given->{own}' if role is Role.POINTER else 0};")
        parts["seeks"].append(f"{own} += (i32)index * given->axes[d].stride[{slot}];")
        parts["steps"].append(f"{own} += step_{name};")
    joined = {part: (", " if part in ("parameters", "names") else " ").join(texts) for part, texts in parts.items()}
    template = string.Template((_KERNELS / "loop.c.in").read_text())
    return _PRELUDE + template.substitute(joined, body=loop.body, moving=len(parts["steps"]))


@functools.cache
def loop_elf(loop: Loop) -> bytes:
    return _toolchain.compile_source(_loop_source(loop))


def block_size(dtype: torch.dtype) -> int:
    """Three blocks this wide and high fit a scratchpad."""
    return 16 if dtype.itemsize <= 4 else 8


@functools.cache
def contraction_elf(dtype: torch.dtype) -> bytes:
    settings = f"typedef {c_type(dtype)} T;\n#define BLOCK {block_size(dtype)}\n"
    return _toolchain.compile_source(_PRELUDE + settings + (_KERNELS / "contract.c").read_text())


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
