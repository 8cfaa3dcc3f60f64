"""The lock and the report in a build's folder."""

from pathlib import Path

from torchport.errors import InputError
from torchport.formats.records import from_stored, read_json, to_json
from torchport.model.lock import LOCK_NAME, Lock
from torchport.model.report import REPORT_NAME, Report
from torchport.system import host
from torchport.system.files import write_if_changed


def write(folder: Path, lock: Lock, report: Report) -> Report:
    write_lock(lock, folder / LOCK_NAME)
    write_if_changed(folder / REPORT_NAME, to_json(report))
    return report


def write_lock(lock: Lock, path: Path) -> None:
    write_if_changed(path, to_json(lock))


def read_lock(path: Path) -> Lock:
    lock = from_stored(read_json(path), Lock, path)
    if lock.host != host.conda_platform():
        raise InputError(
            f"{path} pins tools for {lock.host}, and this machine is {host.conda_platform()}.",
            f"Build from the target instead: torchport build {lock.target.name}",
        )
    built: set[str] = set()
    for locked in lock.recipes:
        if missing := [name for name in locked.recipe.need_names if name not in built]:
            raise InputError(
                f"{path} builds {locked.recipe.name} before {missing[0]}, which it needs.", "Write it again."
            )
        built.add(locked.recipe.name)
    return lock
