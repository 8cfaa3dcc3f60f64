"""Writes a loop as an OpenCL C 1.1 kernel, one item to a work-item, and lays out its arguments."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

import torch

import torchport_devices
from torchport_devices.backend import Loop, Role, c_type
from torchport_devices.scalars import stored_type

AXES = 7  # one kernel serves every grid with up to this many

# OpenCL C 1.1 has no `static`, and a bare `inline` defines no function.
PRELUDE = Path(__file__).with_name("scalars.h").read_text() + (
    Path(torchport_devices.__file__).with_name("prelude.h").read_text().replace("static inline ", "")
)
FP64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef double f64;\n"
_RESERVED = re.compile(r"\b(half|kernel|global|local|constant|private|read_only|write_only|uniform|complex|quad)\b")
_FROM_BITS = {torch.float32: "as_float((u32){})", torch.float64: "as_double({})"}


def _seek(moving: int, axis: int = 0) -> str:
    """Takes the item's number apart, innermost axis first. The division is a multiplication and a shift."""
    if axis == AXES - 1:
        return ""
    given = f"the.inner[{axis}]"
    steps = " ".join(f"the_at{slot} += the_index * {given}.stride[{slot}];" for slot in range(moving))
    return (
        f"if (the.inner_axes > {axis}) {{\n"
        f"    u32 the_rest = (mul_hi(the_item, {given}.magic) + the_item) >> {given}.shift;\n"
        f"    i32 the_index = the_item - the_rest * {given}.size;\n"
        f"    the_item = the_rest; {steps}\n"
        f"    {_seek(moving, axis + 1)}}}"
    )


def source(loop: Loop) -> str:
    buffers: list[str] = []
    lines = []
    moving = scalars = 0
    for name, role, dtype in loop.parameters:
        name, stored = _RESERVED.sub(r"\1_renamed", name), stored_type(dtype)
        lines.append(f"typedef {c_type(dtype)} {name if role is Role.TYPE else name.removesuffix('_renamed') + '_t'};")
        place = f"the_at{moving} + (i32)the_item * the.outer[{moving}]"
        if role is Role.POINTER:
            lines.append(f"global {stored} *{name} = the_buffer{len(buffers)} + ({place});")
            buffers.append(f"global {stored} *the_buffer{len(buffers)}, ")
        elif role is Role.INDEX:
            lines.append(f"i32 {name} = {place};")
        elif role is Role.SCALAR:
            lines.append(f"{stored} {name} = {_FROM_BITS.get(dtype, '{}').format(f'the.scalar[{scalars}]')};")
        moving += role in (Role.POINTER, Role.INDEX)
        scalars += role is Role.SCALAR
    if can_refuse(loop):
        buffers.append("global i32 *the_status, ")
    declarations = "\n    ".join(lines)
    text = f"""
typedef struct {{
    u64 scalar[{max(scalars, 1)}];
    i32 start[{moving}], outer[{moving}];
    u32 first, count, inner_axes, unused;
    struct {{ u32 size, magic, shift; i32 stride[{moving}]; }} inner[{AXES - 1}];
}} arguments;

kernel void run({"".join(buffers)}const arguments the) {{
    u32 the_item = get_global_id(0);
    if (the_item >= the.count) return;
    the_item += the.first;
    {" ".join(f"i32 the_at{slot} = the.start[{slot}];" for slot in range(moving))}
    {_seek(moving)}
    {declarations}
    {{ {_RESERVED.sub(lambda word: f"{word[0]}_renamed", loop.body)} }}
}}
"""
    return (FP64 if re.search(r"\bf64\b", text) else "") + PRELUDE + text


def can_refuse(loop: Loop) -> bool:
    return "REQUIRE" in loop.body


def pack_grid(sizes: Sequence[int], strides: Sequence[Sequence[int]], first: int, count: int) -> bytes:
    """The fields of `arguments` after `start`, for items `first` and on."""
    words = [*strides[-1], first, count, len(sizes) - 1, 0]
    for size, steps in zip(sizes[:-1], strides, strict=False):
        shift = (size - 1).bit_length()
        words += [size, 2**32 * (2**shift - size) // size + 1, shift, *steps]
    unused = (AXES - len(sizes)) * (3 + len(strides[0]))
    return struct.pack(f"<{len(words)}I{4 * unused}x", *[word & 0xFFFF_FFFF for word in words])


def parameter_bytes(loop: Loop) -> int:
    pointers, indices, scalars = (
        sum(each.role is role for each in loop.parameters) for role in (Role.POINTER, Role.INDEX, Role.SCALAR)
    )
    moving = pointers + indices
    return 8 * (pointers + can_refuse(loop) + max(scalars, 1) + moving + 2) + 4 * (AXES - 1) * (3 + moving)
