"""The commands as functions. Each imports what it needs, so that `import torchport` stays quick."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchport.errors import InputError, disk_full
from torchport.events import Listener, ignore

if TYPE_CHECKING:
    from torchport.model.report import Report, TestReport
    from torchport.system.cache import Cache


@contextlib.contextmanager
def working_cache(listener: Listener | None) -> Iterator[Cache]:
    from torchport.system import host

    host.conda_platform()
    from torchport.system.cache import Cache

    try:
        cache = Cache.open(listener or ignore)
        with cache.in_use():
            yield cache
    except OSError as error:
        # copytree reports its failures as one error, with no number.
        if error.errno in (errno.ENOSPC, errno.EDQUOT) or f"[Errno {errno.ENOSPC}]" in str(error):
            raise disk_full(error.filename2 or error.filename or "the cache or the output folder") from None
        if isinstance(error, PermissionError) or error.errno == errno.EROFS:
            raise InputError(f"Cannot use {error.filename}: {error.strerror}.", "Check who owns it.") from None
        raise


def build(
    target: str | Path | None = None,
    *,
    lock: str | Path | None = None,
    torch: str | None = None,
    python: str | None = None,
    arch: str | None = None,
    out: str | Path = "dist",
    preflight: bool = False,
    fetch_only: bool = False,
    jobs: int | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    on_event: Listener | None = None,
) -> Report:
    """Builds and tests wheels for `target`, or from `lock`, into `out`."""
    if (target is None) == (lock is None):
        raise InputError("A build needs either a target or a lock.", "For example: torchport build BOARD:SYSTEM")
    if lock is not None and (torch or python or arch):
        raise InputError("A lock fixes the versions and the architecture.", "Drop those options, or give a target.")
    if preflight and fetch_only:
        raise InputError("A build can stop after fetching or after the preflight, not both.", "Give one of them.")
    _check_jobs(jobs)
    with working_cache(on_event) as cache:
        from torchport import pipeline
        from torchport.catalog.recipes import torch_requirement
        from torchport.catalog.targets import load_target
        from torchport.sources.download import Downloader
        from torchport.sources.mirrors import Mirrors
        from torchport.stages.lock import make_lock
        from torchport.stages.output import read_lock

        mirrors = Mirrors(mirror, archive_mirror)
        if target is not None:
            locked = make_lock(load_target(target, python=python, arch=arch), torch_requirement(torch), cache, mirrors)
        else:
            locked = read_lock(Path(lock or ""))
        stop_after = "fetched" if fetch_only else "preflight" if preflight else None
        return pipeline.build(locked, Path(out), Downloader(cache, mirrors), jobs=jobs, stop_after=stop_after)


def test(
    folder: str | Path,
    target: str | Path,
    *,
    python: str | None = None,
    arch: str | None = None,
    jobs: int | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    allow_unisolated: bool | Callable[[str], bool] = False,
    on_event: Listener | None = None,
) -> TestReport:
    """Installs the wheels in `folder` on the emulated target, and checks them."""
    _check_jobs(jobs)
    with working_cache(on_event) as cache:
        from torchport import pipeline
        from torchport.catalog.targets import load_target
        from torchport.sources.mirrors import Mirrors

        machine = load_target(target, python=python, arch=arch)
        return pipeline.test(Path(folder), machine, cache, Mirrors(mirror, archive_mirror), jobs, allow_unisolated)


test.__test__ = False  # type: ignore[attr-defined]  # for pytest, in the programs of users who import it


def run(
    target: str | Path,
    command: Sequence[str],
    *,
    wheels: str | Path | None = None,
    python: str | None = None,
    arch: str | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    allow_unisolated: bool | Callable[[str], bool] = False,
    on_event: Listener | None = None,
) -> int:
    """Runs `command` on the emulated target, in the current folder, and returns its exit status."""
    if isinstance(command, str) or not command:
        raise InputError("There is no command to run.", "Give it as separate words, such as: -- python train.py")
    with working_cache(on_event) as cache:
        from torchport import pipeline
        from torchport.catalog.targets import load_target
        from torchport.sources.mirrors import Mirrors

        machine, folder = load_target(target, python=python, arch=arch), Path(wheels) if wheels else None
        return pipeline.run(machine, command, folder, cache, Mirrors(mirror, archive_mirror), allow_unisolated)


def _check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise InputError(f"Cannot run {jobs} jobs at once.", "Give 1 or more, or leave it to torchport.")
