"""The commands that run finished wheels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchport._api.shared import check_jobs, clear_errors, working_cache
from torchport.errors import InputError
from torchport.events import Listener, ignore

if TYPE_CHECKING:
    from torchport.model.report import TestReport
    from torchport.model.target import Target


def test(
    folder: str | Path,
    target: str | Path | Target,
    *,
    python: str | None = None,
    arch: str | None = None,
    root: str | Path | None = None,
    on: str | None = None,
    jobs: int | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    allow_unisolated: bool | Callable[[str], bool] = False,
    on_event: Listener | None = None,
) -> TestReport:
    """Installs the wheels in `folder` on the emulated target, or `on` ssh://host, and checks them."""
    from torchport.catalog.targets import load_target

    check_jobs(jobs)
    if on is not None and root is not None:
        raise InputError("--root is for an emulated machine, and --on names a real one.", "Give only one of them.")
    machine = load_target(target, python=python, arch=arch)
    if on is not None:
        from torchport.pipeline.testing import test_on

        with clear_errors():
            return test_on(on, Path(folder), machine, jobs, on_event or ignore)
    with working_cache(on_event) as cache:
        from torchport.pipeline import testing
        from torchport.sources.mirrors import Mirrors

        mirrors = Mirrors(mirror, archive_mirror)
        return testing.test(Path(folder), machine, cache, mirrors, jobs, allow_unisolated, _path(root))


test.__test__ = False  # type: ignore[attr-defined]  # for pytest, in the programs of users who import it


def run(
    target: str | Path | Target,
    command: Sequence[str],
    *,
    wheels: str | Path | None = None,
    python: str | None = None,
    arch: str | None = None,
    root: str | Path | None = None,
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
        from torchport.pipeline import testing
        from torchport.sources.mirrors import Mirrors

        machine, folder = load_target(target, python=python, arch=arch), Path(wheels) if wheels else None
        mirrors = Mirrors(mirror, archive_mirror)
        return testing.run(machine, command, folder, cache, mirrors, allow_unisolated, _path(root))


def _path(given: str | Path | None) -> Path | None:
    return None if given is None else Path(given)
