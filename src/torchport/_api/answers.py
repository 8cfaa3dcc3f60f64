"""The commands that answer without building."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from torchport._api.shared import as_typed, clear_errors, working_cache
from torchport.errors import InputError
from torchport.events import Listener, ignore

if TYPE_CHECKING:
    from torchport.model.answers import Audit, Explanation, Plan
    from torchport.model.target import Target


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
    force: bool = False,
) -> Target:
    """Describes this machine, ssh://host, a root folder, a tar archive or a disk image."""
    from torchport.stages.probe.describe import check_output, describe, write_target

    with clear_errors():
        if output:
            check_output(Path(output), (source, cpuinfo), force=force)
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
    force: bool = False,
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
    published = online.published_plans(index, machine, on_event or ignore) if index else None
    result = make_plan(machine, torch, sdk=sdk, as_typed=as_typed(target, python, arch), published=published)
    if output:
        if result.action != "build":
            raise InputError(f"A lock is for a build, and the plan is `{result.action}`.", "Plan again without -o.")
        with working_cache(on_event) as cache:
            from torchport.sources.mirrors import Mirrors
            from torchport.stages.lock.build import make_lock
            from torchport.stages.output import check_lock_path, write_lock

            check_lock_path(Path(output), force=force)
            wanted, mirrors = f"torch=={result.torch}", Mirrors(mirror, archive_mirror)
            write_lock(make_lock(machine, wanted, cache, mirrors, wheels=not sdk, sdk=sdk), Path(output))
    if download:
        with clear_errors():
            result = online.download(result, machine, Path(download), on_event or ignore, force)
    return online.without_logins(result) if index else result


def audit(
    files: str | Path | Sequence[str | Path],
    target: str | Path | Target,
    *,
    static: bool = False,
    root: str | Path | None = None,
    python: str | None = None,
    arch: str | None = None,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    allow_unisolated: bool | Callable[[str], bool] = False,
    accept_nvidia_licence: bool = False,
    on_event: Listener | None = None,
) -> Audit:
    """Whether wheels, a libtorch archive or a folder will run on `target`."""
    from torchport.catalog.targets import load_target
    from torchport.pipeline import auditing
    from torchport.sources.mirrors import Mirrors

    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if not paths:
        raise InputError("There is nothing to audit.", "Name a wheel, an archive or a folder.")
    if static and root is not None:
        raise InputError(
            "--static runs nothing, so it has no use for --root.",
            "Drop one of them. `torchport probe PATH -o FILE` makes a target of a root.",
        )
    machine = load_target(target, python=python, arch=arch, gpus=gpus, driver=driver)
    mirrors = None if static else Mirrors(mirror, archive_mirror)
    with clear_errors():
        own_root = None if root is None else Path(root)
        return auditing.audit(
            paths, machine, mirrors, allow_unisolated, on_event or ignore, own_root, accept_nvidia_licence
        )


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

        return make_plan(machine, torch, as_typed=as_typed(target or machine, python, arch))

    machine = load_target(target, python=python, arch=arch, gpus=gpus, driver=driver) if target else None
    if not isinstance(log, Path):
        return diagnose(io.StringIO(log, newline=None) if isinstance(log, str) else log, machine, planner)
    try:
        with log.open(encoding="utf-8-sig", errors="replace") as file:
            return diagnose(file, machine, planner)
    except OSError as error:
        raise InputError(f"Cannot read {log}: {error.strerror}.", "Check the path, or pipe the text in.") from None
