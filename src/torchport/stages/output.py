"""What a build leaves in its folder."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

from torchport.errors import InputError
from torchport.formats.records import from_stored, read_json, to_json
from torchport.model.lock import LOCK_NAME, Lock
from torchport.model.report import REPORT_NAME, PackedWheel, Report
from torchport.model.sdk import SDK_NAME, Sdk
from torchport.system import host
from torchport.system.files import prepare_folder, sha256_of
from torchport.system.outputs import check_replaceable, output_file, write_output


class OutputFolder:
    """It replaces only what an earlier build left, unless `force`."""

    def __init__(self, path: Path, lock: Lock, *, makes_wheels: bool, force: bool) -> None:
        """It refuses now, and not after the work."""
        prepare_folder(path)
        check_lock_path(path / LOCK_NAME, force=force)
        check_replaceable(path / REPORT_NAME, "a report of `torchport build`", _read_report, force=force)
        self._path, self._lock, self._force = path, lock, force
        self._earlier: Report | None = None
        self._has_this_lock = False
        with contextlib.suppress(InputError):
            self._earlier = _read_report(path / REPORT_NAME)
            self._has_this_lock = from_stored(read_json(path / LOCK_NAME), Lock, path) == lock
        earlier = self._earlier
        if earlier and _files_of(earlier) and not (makes_wheels or self._has_this_lock or force):
            raise InputError(
                f"{path} holds a finished build for {earlier.target.name}, whose report and lock this would replace.",
                "Name another folder with --out, or add --force.",
            )

    def deliver(self, files: dict[Path, PackedWheel], was_built_here: Callable[[Path], bool]) -> list[Path]:
        """Copies them out of the cache, and returns the copies."""
        for leftover in self._path.glob(".torchport-*.part"):
            leftover.unlink(missing_ok=True)
        listed = {each.sha256 for each in _files_of(self._earlier)} if self._earlier else set()
        changed = {
            path: destination
            for path, packed in files.items()
            if not (destination := self._path / packed.file).is_file() or sha256_of(destination) != packed.sha256
        }
        for destination in changed.values():
            check_replaceable(
                destination,
                "from `torchport build`",
                lambda old: sha256_of(old) in listed or was_built_here(old),
                force=self._force,
            )
        for path, destination in changed.items():
            with path.open("rb") as source, output_file(destination) as copy:
                shutil.copyfileobj(source, copy)
        return [self._path.absolute() / packed.file for packed in files.values()]

    def record(self, report: Report) -> Report:
        """For a build that has come to its end."""
        return write(self._path, self._lock, report)

    def record_progress(self, report: Report) -> Report:
        """The report of the same build stays, if that one came further."""
        finished = _files_of(self._earlier) if self._earlier and self._has_this_lock else []
        return report if finished and _files_of(report) in ([], finished) else self.record(report)


def write(folder: Path, lock: Lock, report: Report) -> Report:
    write_lock(lock, folder / LOCK_NAME)
    write_output(folder / REPORT_NAME, to_json(report))
    return report


def _read_report(path: Path) -> Report:
    return from_stored(read_json(path), Report, path)


def _files_of(report: Report) -> list[PackedWheel]:
    return list(filter(None, (*report.wheels, report.sdk)))


def check_lock_path(path: Path, *, force: bool) -> None:
    check_replaceable(path, "a lock of torchport's", lambda old: from_stored(read_json(old), Lock, old), force=force)


def write_lock(lock: Lock, path: Path) -> None:
    write_output(path, to_json(lock))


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
