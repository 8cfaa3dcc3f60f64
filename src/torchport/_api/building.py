"""The command that builds, and the one that brings its compiler to an SDK."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchport._api.shared import as_typed, check_jobs, working_cache
from torchport.errors import InputError
from torchport.events import Listener

if TYPE_CHECKING:
    from torchport.model.report import Report
    from torchport.model.target import Target


def build(
    target: str | Path | Target | None = None,
    *,
    lock: str | Path | None = None,
    torch: str | None = None,
    python: str | None = None,
    arch: str | None = None,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    fused_attention: bool = False,
    accept_nvidia_licence: bool | Callable[[str], bool] = False,
    out: str | Path = "dist",
    sdk: bool = False,
    sdk_only: bool = False,
    extras: str | Path | Sequence[str | Path] = (),
    source: str | Path | None = None,
    root: str | Path | None = None,
    preflight: bool = False,
    fetch_only: bool = False,
    force: bool = False,
    jobs: int | None = None,
    hosts: str | Sequence[str] = (),
    mirror: str | None = None,
    archive_mirror: str | None = None,
    on_event: Listener | None = None,
) -> Report:
    """Builds and tests wheels for `target`, or from `lock`, into `out`.

    Each of `extras` is a recipe's name, or the folder of your own CppExtension project.
    """
    if (target is None) == (lock is None):
        raise InputError("A build needs either a target or a lock.", "For example: torchport build BOARD:SYSTEM")
    if lock is not None and (torch or python or arch):
        raise InputError("A lock fixes the versions and the architecture.", "Drop those options, or give a target.")
    if lock is not None and (sdk or sdk_only):
        raise InputError("A lock fixes whether there is an SDK.", "Drop that option, or give a target.")
    if lock is not None and (gpus or driver or fused_attention):
        raise InputError("A lock fixes the GPUs and their features.", "Drop those options, or give a target.")
    if sdk_only and (extras or root):
        raise InputError("--extra and --root are for wheels, and --sdk-only makes none.", "Give --sdk instead.")
    if preflight and fetch_only:
        raise InputError("A build can stop after fetching or after the preflight, not both.", "Give one of them.")
    check_jobs(jobs)
    with working_cache(on_event) as cache:
        from torchport.catalog.recipes import torch_requirement
        from torchport.catalog.targets import load_target
        from torchport.cross.helpers.enlist import read_hosts
        from torchport.pipeline import building
        from torchport.sources.download import Downloader
        from torchport.sources.mirrors import Mirrors
        from torchport.stages.edits import with_edits
        from torchport.stages.extras.choose import choose_extras
        from torchport.stages.extras.restore import restore_projects
        from torchport.stages.lock.build import make_lock
        from torchport.stages.output import read_lock

        mirrors, helpers = Mirrors(mirror, archive_mirror), read_hosts([hosts] if isinstance(hosts, str) else hosts)
        downloader = Downloader(cache, mirrors)
        extras = [extras] if isinstance(extras, str | Path) else extras
        if target is not None:
            machine = load_target(target, python=python, arch=arch, gpus=gpus, driver=driver)
            building.mention_official_wheel(machine, torch, cache.listener, sdk_only)
            wanted = torch_requirement(torch)
            chosen = choose_extras(extras, machine, wanted, downloader)
            locked = make_lock(
                machine,
                wanted,
                cache,
                mirrors,
                chosen,
                wheels=not sdk_only,
                sdk=sdk or sdk_only,
                fused_attention=fused_attention,
            )
        else:
            locked = read_lock(Path(lock or ""))
            restore_projects(locked, extras, downloader)
        if source is not None:
            locked = with_edits(locked, Path(source), downloader)
        stop_after = "fetched" if fetch_only else "preflight" if preflight else None
        return building.build(
            locked,
            Path(out),
            downloader,
            jobs=jobs,
            stop_after=stop_after,
            helpers=helpers,
            root=Path(root) if root else None,
            as_typed=as_typed(target or locked.target, python, arch),
            accept_nvidia_licence=accept_nvidia_licence,
            force=force,
        )


def toolchain(
    sdk: str | Path,
    *,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    accept_nvidia_licence: bool | Callable[[str], bool] = False,
    on_event: Listener | None = None,
) -> Path:
    """Puts what the unpacked `sdk` compiles and tests with into the cache, and returns that folder."""
    with working_cache(on_event) as cache:
        from torchport.cross.cuda import require_licence
        from torchport.cross.sdk_toolchain import bring_toolchain
        from torchport.sources.download import Downloader
        from torchport.sources.mirrors import Mirrors
        from torchport.stages.output import read_sdk

        record, downloader = read_sdk(Path(sdk)), Downloader(cache, Mirrors(mirror, archive_mirror))
        require_licence(record.cuda, downloader, accept_nvidia_licence)
        return bring_toolchain(record, downloader)
