"""Locks that let several builds share a cache."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

_TURNS: dict[Path, threading.Lock] = {}


@contextlib.contextmanager
def locked(path: Path, on_wait: Callable[[], None], *, shared: bool = False) -> Iterator[None]:
    """`on_wait` is called only if another process holds it, since this one's threads take turns first."""
    turn = contextlib.nullcontext() if shared else _TURNS.setdefault(path, threading.Lock())
    with turn, _locked_file(path, on_wait, shared):
        yield


@contextlib.contextmanager
def _locked_file(path: Path, on_wait: Callable[[], None], shared: bool) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        # The commands that work there only add files whose hash they check.
        yield
        return
    import fcntl

    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with path.open("a") as file:
        # Children hold it too, so that a resumed build waits for a killed one's last compilers.
        os.set_inheritable(file.fileno(), True)
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, mode)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)
