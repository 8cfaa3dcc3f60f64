"""The commands that run finished wheels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchport._api.shared import check_jobs, clear_errors, working_cache
from torchport.errors import InputError
from torchport.events import Listener, ignore

if TYPE_CHECKING:
    from torchport.model.report import TestReport
    from torchport.model.target import Target
    from torchport.model.upstream import UpstreamReport


def test(
    folder: str | Path,
    target: str | Path | Target,
    *,
    python: str | None = None,
    arch: str | None = None,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    root: str | Path | None = None,
    on: str | None = None,
    here: bool = False,
    jobs: int | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    allow_unisolated: bool | Callable[[str], bool] = False,
    on_event: Listener | None = None,
) -> TestReport:
    """Installs the wheels in `folder` on the emulated target, `on` ssh://host or `here`, and checks them."""
    machine = _target_to_test(target, python, arch, jobs, root, on, here, gpus, driver)
    if here or on is not None:
        from torchport.pipeline.testing import test_on

        with clear_errors():
            return test_on(on, Path(folder), machine, jobs, on_event or ignore)
    with working_cache(on_event) as cache:
        from torchport.pipeline import testing
        from torchport.sources.mirrors import Mirrors

        mirrors = Mirrors(mirror, archive_mirror)
        return testing.test(Path(folder), machine, cache, mirrors, jobs, allow_unisolated, _path(root))


def test_upstream(
    folder: str | Path,
    target: str | Path | Target,
    *,
    only: Sequence[str] = (),
    sample: int | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    junit: str | Path | None = None,
    force: bool = False,
    python: str | None = None,
    arch: str | None = None,
    root: str | Path | None = None,
    on: str | None = None,
    here: bool = False,
    jobs: int | None = None,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    allow_unisolated: bool | Callable[[str], bool] = False,
    on_event: Listener | None = None,
) -> UpstreamReport:
    """As `test`, but it runs PyTorch's own tests."""
    from torchport.model.upstream import Selection

    if sample is not None and sample < 1:
        raise InputError(f"Cannot run a sample of {sample} tests.", "Give 1 or more, or leave it out to run them all.")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"A test cannot be given {timeout:g} seconds.", "Give a number above 0.")
    patterns = tuple(pattern.strip() for pattern in ([only] if isinstance(only, str) else only))
    selection = Selection(patterns, sample, seed or Selection.seed, timeout or Selection.timeout_s)
    machine = _target_to_test(target, python, arch, jobs, root, on, here)
    with working_cache(on_event) as cache:
        from torchport.pipeline import upstream
        from torchport.sources.download import Downloader
        from torchport.sources.mirrors import Mirrors

        return upstream.test(
            Path(folder),
            machine,
            selection,
            Downloader(cache, Mirrors(mirror, archive_mirror)),
            junit=Path(junit) if junit else Path(folder, "upstream.xml"),
            force=force,
            jobs=jobs,
            consent=allow_unisolated,
            root=_path(root),
            on=on,
            here=here,
        )


# For pytest, in the programs of users who import them.
test.__test__ = test_upstream.__test__ = False  # type: ignore[attr-defined]


def _target_to_test(
    target: str | Path | Target,
    python: str | None,
    arch: str | None,
    jobs: int | None,
    root: str | Path | None,
    on: str | None,
    here: bool,
    gpus: Sequence[str] = (),
    driver: str | None = None,
) -> Target:
    from torchport.catalog.targets import load_target

    check_jobs(jobs)
    if on is not None and root is not None:
        raise InputError("--root is for an emulated machine, and --on names a real one.", "Give only one of them.")
    if here and (on is not None or root is not None):
        raise InputError("--here tests on this machine, and --on or --root on another.", "Give only one of them.")
    return load_target(target, python=python, arch=arch, gpus=gpus, driver=driver)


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
