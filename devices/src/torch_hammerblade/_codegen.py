"""Writes the C programs of the built-in operators, and lays out their arguments."""

import functools
import string
from pathlib import Path

import torch

import torchport_devices
from torchport_devices.backend import Loop, Role, c_type
from torchport_devices.scalars import stored_type

from . import _toolchain

_KERNELS = Path(__file__).with_name("kernels")
_PRELUDE = (_KERNELS / "scalars.h").read_text() + Path(torchport_devices.__file__).with_name("prelude.h").read_text()


def _loop_source(loop: Loop) -> str:
    parts: dict[str, list[str]] = {
        part: [] for part in ("types", "parameters", "names", "fields", "constants", "starts", "seeks", "steps")
    }
    for name, role, dtype in loop.parameters:
        parts["types"].append(f"typedef {c_type(dtype)} {name if role is Role.TYPE else name + '_t'};")
        if role is Role.TYPE:
            continue
        # The prefix keeps the body's names apart from the template's.
        kind, own = stored_type(dtype) + " *" * (role is Role.POINTER), f"the_{name}"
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
