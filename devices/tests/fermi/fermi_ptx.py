"""Compiles OpenCL C as a Fermi card's driver must: strictly version 1.1, with the card's extensions, for sm_20."""

import subprocess

from torch_fermi._codegen import PRELUDE

EXTENSIONS = "byte_addressable_store fp64 global_int32_base_atomics global_int32_extended_atomics"
EXTENSIONS += " local_int32_base_atomics local_int32_extended_atomics"


class Rejected(Exception):
    pass


def to_ptx(source):
    extensions = ",".join(["-all", *(f"+cl_khr_{name}" for name in EXTENSIONS.split())])
    command = "clang-14 -x cl -cl-std=CL1.1 -pedantic-errors -target nvptx64--nvidiacl -march=sm_20 -O1 -S -o - -"
    internal = [f"-cl-ext={extensions}", "-mlink-builtin-bitcode", "/usr/lib/clc/nvptx64--nvidiacl.bc"]
    options = [word for option in internal for word in ("-Xclang", option)]
    done = subprocess.run([*command.split(), *options], input=source, text=True, capture_output=True)
    if done.returncode:
        raise Rejected(done.stderr)
    assert ".target sm_20" in done.stdout
    if ".extern .func" in done.stdout:
        raise Rejected([line for line in done.stdout.splitlines() if ".extern .func" in line])
    return done.stdout


def all_to_ptx(sources):
    """Compiles our kernels many to a file, which is quicker, and returns how many came out."""
    by_header = {}
    for number, source in enumerate(sources):
        pragmas, _, kernel = source.partition(PRELUDE)
        renamed = kernel.replace(" run(", f" run{number}(").replace(" arguments", f" arguments{number}")
        by_header.setdefault(pragmas + PRELUDE, []).append(renamed)
    return sum(to_ptx(header + "".join(kernels)).count(".entry run") for header, kernels in by_header.items())
