"""The commands as functions. Each imports what it needs, so that `import torchport` stays quick."""

from __future__ import annotations

import contextlib
import errno
import io
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from torchport.errors import InputError, disk_full
from torchport.events import Listener, ignore

if TYPE_CHECKING:
    from torchport.model.answers import Audit, Explanation, Plan
    from torchport.model.report import Report, TestReport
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
        if error.filename and error.errno in (errno.EACCES, errno.EROFS, errno.EISDIR, errno.ENAMETOOLONG):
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


def targets() -> dict[str, list[dict[str, object]]]:
    """The catalog's `boards` and `systems`, each with how far it is `proven`."""
    from torchport.catalog.listing import listing

    return listing()


def probe(
    source: str | Path | None = None,
    *,
    cpuinfo: str | Path | None = None,
    board: str | None = None,
    output: str | Path | None = None,
) -> Target:
    """Describes this machine, ssh://host, a root folder, a tar archive or a disk image."""
    from torchport.stages.probe.describe import describe, write_target

    with clear_errors():
        target = describe(None if source is None else str(source), Path(cpuinfo) if cpuinfo else None, board)
        if output:
            write_target(target, Path(output))
    return target


def plan(
    target: str | Path | Target,
    *,
    torch: str | None = None,
    python: str | None = None,
    arch: str | None = None,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    sdk: bool = False,
    index: str | None = None,
    download: str | Path | None = None,
    output: str | Path | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    on_event: Listener | None = None,
) -> Plan:
    """The newest stack that works on `target`. Only `index`, `download` and `output` use the network."""
    from torchport.catalog.targets import load_target
    from torchport.stages.plan.choose import make_plan

    machine = load_target(target, python=python, arch=arch, gpus=gpus, driver=driver)
    if index or download:
        from torchport.stages.plan import online
    published = online.published_plans(index, machine) if index else None
    result = make_plan(machine, torch, sdk=sdk, as_typed=_as_typed(target, python, arch), published=published)
    if output:
        if result.action != "build":
            raise InputError(f"A lock is for a build, and the plan is `{result.action}`.", "Plan again without -o.")
        with working_cache(on_event) as cache:
            from torchport.sources.mirrors import Mirrors
            from torchport.stages.lock import make_lock
            from torchport.stages.output import write_lock

            write_lock(
                make_lock(machine, f"torch=={result.torch}", cache, Mirrors(mirror, archive_mirror)), Path(output)
            )
    with clear_errors():
        return online.download(result, machine, Path(download), on_event or ignore) if download else result


def _as_typed(target: object, python: str | None, arch: str | None) -> str:
    words = [word for flag, value in (("--python", python), ("--arch", arch)) if value for word in (flag, value)]
    return shlex.join([str(target) if isinstance(target, str | Path) else "TARGET", *words])


def audit(
    files: str | Path | Sequence[str | Path],
    target: str | Path | Target,
    *,
    static: bool = False,
    python: str | None = None,
    arch: str | None = None,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    allow_unisolated: bool | Callable[[str], bool] = False,
    on_event: Listener | None = None,
) -> Audit:
    """Whether wheels, a libtorch archive or a folder will run on `target`."""
    from torchport.catalog.targets import load_target
    from torchport.pipeline import auditing
    from torchport.sources.mirrors import Mirrors

    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if not paths:
        raise InputError("There is nothing to audit.", "Name a wheel, an archive or a folder.")
    machine = load_target(target, python=python, arch=arch, gpus=gpus, driver=driver)
    mirrors = None if static else Mirrors(mirror, archive_mirror)
    with clear_errors():
        return auditing.audit(paths, machine, mirrors, allow_unisolated, on_event or ignore)


def explain(
    log: str | Path | TextIO,
    target: str | Path | Target | None = None,
    *,
    python: str | None = None,
    arch: str | None = None,
    gpus: Sequence[str] = (),
    driver: str | None = None,
) -> Explanation:
    """The known faults in `log`, which is the text itself, a Path or an open file."""
    from torchport.catalog.targets import load_target
    from torchport.stages.explain.diagnose import diagnose

    def planner(machine: Target, torch: str | None) -> Plan:
        from torchport.stages.plan.choose import make_plan

        return make_plan(machine, torch, as_typed=_as_typed(target, python, arch))

    machine = load_target(target, python=python, arch=arch, gpus=gpus, driver=driver) if target else None
    if not isinstance(log, Path):
        return diagnose(io.StringIO(log, newline=None) if isinstance(log, str) else log, machine, planner)
    try:
        with log.open(encoding="utf-8-sig", errors="replace") as file:
            return diagnose(file, machine, planner)
    except OSError as error:
        raise InputError(f"Cannot read {log}: {error.strerror}.", "Check the path, or pipe the text in.") from None


def build(
    target: str | Path | Target | None = None,
    *,
    lock: str | Path | None = None,
    torch: str | None = None,
    python: str | None = None,
    arch: str | None = None,
    out: str | Path = "dist",
    source: str | Path | None = None,
    preflight: bool = False,
    fetch_only: bool = False,
    jobs: int | None = None,
    hosts: str | Sequence[str] = (),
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
        from torchport.catalog.recipes import torch_requirement
        from torchport.catalog.targets import load_target
        from torchport.cross.helpers.enlist import read_hosts
        from torchport.pipeline import building
        from torchport.sources.download import Downloader
        from torchport.sources.mirrors import Mirrors
        from torchport.stages.edits import with_edits
        from torchport.stages.lock import make_lock
        from torchport.stages.output import read_lock

        mirrors, helpers = Mirrors(mirror, archive_mirror), read_hosts([hosts] if isinstance(hosts, str) else hosts)
        downloader = Downloader(cache, mirrors)
        if target is not None:
            machine = load_target(target, python=python, arch=arch)
            building.mention_official_wheel(machine, torch, cache.listener)
            locked = make_lock(machine, torch_requirement(torch), cache, mirrors)
        else:
            locked = read_lock(Path(lock or ""))
        if source is not None:
            locked = with_edits(locked, Path(source), downloader)
        stop_after = "fetched" if fetch_only else "preflight" if preflight else None
        return building.build(locked, Path(out), downloader, jobs=jobs, stop_after=stop_after, helpers=helpers)


def test(
    folder: str | Path,
    target: str | Path | Target,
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
        from torchport.catalog.targets import load_target
        from torchport.pipeline import building
        from torchport.sources.mirrors import Mirrors

        machine = load_target(target, python=python, arch=arch)
        return building.test(Path(folder), machine, cache, Mirrors(mirror, archive_mirror), jobs, allow_unisolated)


test.__test__ = False  # type: ignore[attr-defined]  # for pytest, in the programs of users who import it


def run(
    target: str | Path | Target,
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
        from torchport.catalog.targets import load_target
        from torchport.pipeline import building
        from torchport.sources.mirrors import Mirrors

        machine, folder = load_target(target, python=python, arch=arch), Path(wheels) if wheels else None
        return building.run(machine, command, folder, cache, Mirrors(mirror, archive_mirror), allow_unisolated)


def _check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise InputError(f"Cannot run {jobs} jobs at once.", "Give 1 or more, or leave it to torchport.")
