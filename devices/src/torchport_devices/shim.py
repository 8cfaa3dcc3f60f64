"""Compiles shim.cpp against the installed torch, and loads it."""

import ctypes
import functools
from pathlib import Path

import torch

from . import artifacts

_SOURCE = Path(__file__).with_name("shim.cpp")


def _compile(output: Path) -> None:
    root = Path(torch.__file__).parent
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    flags = ["-std=c++20", "-O1", "-shared", "-fPIC", "-w", abi, f"-I{root / 'include'}", f"-L{root / 'lib'}"]
    artifacts.run_tool(*artifacts.host_compiler("CXX", "c++"), *flags, _SOURCE, "-lc10", "-ltorch_cpu", "-o", output)


@functools.cache
def library() -> ctypes.CDLL:
    key = artifacts.digest(_SOURCE.read_bytes(), str(torch.__version__), torch.version.git_version)
    loaded = ctypes.CDLL(str(artifacts.cached("shim.so", key, _compile)))
    loaded.shim_register.restype = ctypes.c_void_p
    return loaded


def register(capacity: int, advice_when_full: str) -> int:
    """Gives torch the device's allocator, and returns the address that stands for its first byte."""
    base: int | None = library().shim_register(ctypes.c_size_t(capacity), advice_when_full.encode())
    if not base:
        raise MemoryError(f"Cannot reserve {capacity} bytes of address space. Raise the limit of `ulimit -v`.")
    return base


def borrow(names: str, *, sparse: bool = False) -> None:
    for name in names.split():
        library().shim_borrow(name.encode(), sparse)
