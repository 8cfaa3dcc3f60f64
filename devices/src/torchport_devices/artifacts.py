"""Compiles things once, and keeps them on disk under a hash of what went into them."""

import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs


class CompileError(RuntimeError):
    """A compiler is missing, or refused its input."""


def digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


def digest_files(paths: Iterable[Path]) -> str:
    return digest(*((path.name, path.read_bytes()) for path in sorted(paths)))


def cached(name: str, key: str, make: Callable[[Path], object]) -> Path:
    """The file that `make` writes. It works in a scratch folder, so processes may race and be interrupted."""
    folder = Path(os.environ.get("TORCHPORT_DEVICES_CACHE") or platformdirs.user_cache_dir("torchport-devices"))
    path = folder.absolute() / f"{key}-{name}"
    if not path.exists():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(dir=path.parent)
        except OSError as error:
            raise CompileError(f"Cannot write to {folder}: {error}. Set TORCHPORT_DEVICES_CACHE.") from None
        with scratch:
            made = Path(scratch.name, name)
            make(made)
            made.replace(path)
    return path


def run_tool(*command: str | Path, folder: Path | None = None) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=folder)
    except FileNotFoundError:
        raise CompileError(
            f"{command[0]} was not found. Install a C and C++ compiler (apt install g++), or set CC and CXX."
        ) from None
    if done.returncode:
        raise CompileError(f"Compiling failed:\n{done.stderr}")
    return done.stdout


def host_compiler(variable: str, default: str) -> list[str]:
    return shlex.split(os.environ.get(variable) or default)
