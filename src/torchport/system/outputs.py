"""Writing to paths that users name, without losing what is there."""

import contextlib
import errno
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from torchport.errors import InputError, TorchportError
from torchport.system.files import atomic_file

_STANDARD = {"/dev/stdout": 1, "/dev/stderr": 2}


def descriptor_of(path: Path) -> int | None:
    """For a name such as /dev/stdout, which may lead to a file that the shell has opened."""
    name = os.path.abspath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(numbered[1]) if numbered else _STANDARD.get(name)


def _is_a_stream(path: Path) -> bool:
    """Such things are written to, and never replaced."""
    return descriptor_of(path) is not None or path.is_fifo() or path.is_char_device()


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[Path], object], *, force: bool) -> None:
    """Refuses a path that holds anything but torchport's own earlier output of that `kind`."""
    if not os.path.isdir(parent := next(filter(os.path.lexists, path.absolute().parents), path)):
        raise InputError(f"Cannot write {path}: {parent} is not a folder.", "Name another place.")
    if path.is_dir():
        raise InputError(f"{path} is a folder, where torchport would write a file.", "Name a file, or move it away.")
    if _is_a_stream(path) or not os.path.lexists(path):
        return
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a disk or a socket, not a file.", "Name a file.")
    # A shell's `>` and mktemp both leave an empty file.
    if force or (path.is_file() and path.stat().st_size == 0):
        return
    with contextlib.suppress(TorchportError, OSError, ValueError):
        if is_of_kind(path):
            return
    raise InputError(f"{path} exists, and is not {kind}.", "Name another place, or add --force to replace it.")


@contextlib.contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """A file is written whole or not at all. A link to it stays a link."""
    if not _is_a_stream(path):
        with atomic_file(path.resolve()) as partial, partial.open("wb") as file:
            yield file
        return
    try:
        own = descriptor_of(path)
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK) if own is None else os.dup(own)
    except OSError as error:
        cause = "nothing reads from that pipe" if path.is_fifo() and error.errno == errno.ENXIO else error.strerror
        raise InputError(f"Cannot write to {path}: {cause}.", "Name a file.") from None
    os.set_blocking(descriptor, True)
    with open(descriptor, "wb") as stream:
        yield stream


def write_output(path: Path, text: str) -> None:
    with output_file(path) as file:
        file.write(text.encode())


def as_argument(path: str | Path) -> str:
    """For a printed command, where a name that starts with a dash would be read as an option."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
