"""What a build leaves in its folder."""

import shutil
from pathlib import Path

from torchport.errors import InputError
from torchport.formats.records import from_stored, read_json, to_json
from torchport.model.lock import LOCK_NAME, Lock
from torchport.model.report import REPORT_NAME, PackedWheel, Report
from torchport.model.sdk import SDK_NAME, Sdk
from torchport.system import host
from torchport.system.files import atomic_file, sha256_of, write_if_changed


def deliver(files: dict[Path, PackedWheel], folder: Path) -> list[Path]:
    """Copies them out of the cache, and returns the copies."""
    for leftover in folder.glob(".torchport-*.part"):
        leftover.unlink(missing_ok=True)
    for path, packed in files.items():
        destination = folder / packed.file
        if not destination.is_file() or sha256_of(destination) != packed.sha256:
            with atomic_file(destination) as partial:
                shutil.copyfile(path, partial)
    return [folder.absolute() / packed.file for packed in files.values()]


def write(folder: Path, lock: Lock, report: Report) -> Report:
    write_lock(lock, folder / LOCK_NAME)
    write_if_changed(folder / REPORT_NAME, to_json(report))
    return report


def write_lock(lock: Lock, path: Path) -> None:
    write_if_changed(path, to_json(lock))


def read_lock(path: Path) -> Lock:
    lock = from_stored(read_json(path), Lock, path)
    _require_this_host(lock, path)
    built: set[str] = set()
    for locked in lock.recipes:
        if missing := [name for name in locked.recipe.need_names if name not in built]:
            raise InputError(
                f"{path} builds {locked.recipe.name} before {missing[0]}, which it needs.", "Write it again."
            )
        built.add(locked.recipe.name)
    if lock.sdk and not any(each.recipe.sdk for each in lock.recipes if each.recipe.name == lock.sdk.recipe):
        raise InputError(f"{path} asks for an SDK of {lock.sdk.recipe}, and has no recipe for it.", "Write it again.")
    return lock


def read_sdk(folder: Path) -> Sdk:
    if not (path := folder / SDK_NAME).is_file():
        raise InputError(f"There is no {path}.", "Unpack the SDK's archive, and name the folder that it gives.")
    sdk = from_stored(read_json(path), Sdk, path)
    _require_this_host(sdk, path)
    return sdk


def _require_this_host(pinned: Lock | Sdk, path: Path) -> None:
    if pinned.host != host.conda_platform():
        raise InputError(
            f"{path} pins tools for {pinned.host}, and this machine is {host.conda_platform()}.",
            f"Build from the target instead: torchport build {pinned.target.name}",
        )
