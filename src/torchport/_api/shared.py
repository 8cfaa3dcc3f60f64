"""What the functions of several commands need."""

from __future__ import annotations

import contextlib
import errno
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from torchport.errors import InputError, disk_full
from torchport.events import Listener, ignore
from torchport.system.outputs import as_argument

if TYPE_CHECKING:
    from torchport.model.target import Target
    from torchport.system.cache import Cache


@contextlib.contextmanager
def clear_errors() -> Iterator[None]:
    """Turns what can go wrong with any file into a message."""
    try:
        yield
    except OSError as error:
        # copytree reports its failures as one error, with no number.
        if error.errno in (errno.ENOSPC, errno.EDQUOT) or f"[Errno {errno.ENOSPC}]" in str(error):
            raise disk_full(error.filename2 or error.filename or "the cache or the output folder") from None
        if error.filename and error.errno in (
            errno.EACCES,
            errno.EROFS,
            errno.EISDIR,
            errno.ENAMETOOLONG,
            errno.ELOOP,
            errno.ENOTDIR,
        ):
            raise InputError(
                f"Cannot use {error.filename2 or error.filename}: {error.strerror}.", "Check the path."
            ) from None
        raise


@contextlib.contextmanager
def working_cache(listener: Listener | None) -> Iterator[Cache]:
    from torchport.system import host
    from torchport.system.cache import Cache

    host.conda_platform()
    with clear_errors():
        cache = Cache.open(listener or ignore)
        with cache.in_use():
            yield cache


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise InputError(f"Cannot run {jobs} jobs at once.", "Give 1 or more, or leave it to torchport.")


def as_typed(target: str | Path | Target, python: str | None, arch: str | None) -> str:
    from torchport.catalog.targets import words_for

    name = as_argument(target) if isinstance(target, str | Path) else shlex.join(words_for(target) or ["TARGET"])
    words = [word for flag, value in (("--python", python), ("--arch", arch)) if value for word in (flag, value)]
    return " ".join([name, *map(shlex.quote, words)])
