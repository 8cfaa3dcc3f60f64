"""Changes a site on disk, so that what pip can see is whole at every moment."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from torchport.errors import BuildError, InputError
from torchport.events import Listener, Note, Step
from torchport.formats.records import from_stored, read_json
from torchport.model.site import MANIFEST_NAME, Published, Site, SiteBuild
from torchport.stages.publish.merge import with_build
from torchport.stages.publish.pages import OUR_MARK, PAGE_NAME, is_sealed, pages_of, sealed
from torchport.system.files import empty_folder, prepare_folder, remove, sha256_of
from torchport.system.locks import locked

_Sources = Mapping[str, tuple[Path, str]]
"""For each wheel's path in the site, its path in a build's folder and its hash."""


def update_site(
    root: Path, builds: Sequence[tuple[Path, SiteBuild]], listener: Listener, *, force: bool = False
) -> Published:
    """`builds` are folders, each with what it holds."""
    prepare_folder(root)
    waiting = Note(f"Waiting for another torchport that is publishing to {root}.")
    with _disk_errors(root), locked(root / ".torchport-lock", lambda: listener(waiting)):
        site = before = _read_site(root, force)
        for _, build in builds:
            site = with_build(site, build)
        sources = {
            f"{build.index}/{wheel.path}": (folder / wheel.file, wheel.sha256)
            for folder, build in builds
            for wheel in build.wheels
        }
        wheels = {name: source for name, source in sources.items() if _is_new_wheel(root / name, source[1])}
        pages = dict(_changed_pages(root, before, site, listener, force))
        _write(root, wheels, pages, listener)
    for name in dict.fromkeys(f"{build.index}/{wheel.path}" for build in site.builds for wheel in build.wheels):
        if not (root / name).is_file():
            listener(Note(f"{root / name} is listed, and is gone. Publish its build's folder again to restore it."))
    return Published(page=str(root / PAGE_NAME), builds=tuple(build for _, build in builds), added=tuple(wheels))


def _read_site(root: Path, force: bool) -> Site:
    path = root / MANIFEST_NAME
    if not path.exists():
        if (root / PAGE_NAME).exists() and not force:
            raise InputError(
                f"{root} has an {PAGE_NAME} and no {MANIFEST_NAME}, so publishing would replace that page.",
                "Publish to a new folder, which may be inside this one, or add --force.",
            )
        return Site(builds=())
    try:
        site = from_stored(read_json(path), Site, path)
    except InputError as error:
        hint = "Restore that file, or publish every build to a new folder."
        raise InputError(error.message, error.hint if "Upgrade" in error.hint else hint) from None
    if site.is_index:
        raise InputError(f"{root} is one target's index within a site.", "Publish to the folder above it.")
    return site


def _is_new_wheel(path: Path, sha256: str) -> bool:
    if not path.exists():
        return True
    if sha256_of(path) != sha256:
        raise InputError(
            f"{path} is there with different bytes, and a published file never changes.",
            "Nothing was published. If that file is damaged, delete it and publish again.",
        )
    return False


def _changed_pages(
    root: Path, before: Site, site: Site, listener: Listener, force: bool
) -> Iterator[tuple[str, bytes]]:
    earlier = {name: text.encode(errors="replace") for name, text in pages_of(before)}
    for name, text in pages_of(site):
        path, new = root / name, sealed(name, text)
        old = path.read_bytes() if path.exists() else None
        if old == new:
            continue
        if force or old is None or path.name != PAGE_NAME or is_sealed(old) or old == earlier.get(name):
            yield name, new
        elif OUR_MARK.encode() not in old:
            raise InputError(f"torchport did not write {path}, and would replace it.", "Move it away, or add --force.")
        elif earlier.get(name) == text.encode(errors="replace"):
            continue
        elif name == PAGE_NAME:
            listener(Note(f"You have edited {path}, so it is kept, and lacks what is new. --force writes it again."))
        else:
            raise InputError(
                f"You have edited {path}, where pip must find the new wheels.", "Add --force to replace it."
            )


def _write(root: Path, wheels: _Sources, pages: Mapping[str, bytes], listener: Listener) -> None:
    """All that takes time or space happens out of sight. Renames follow, the wheels first."""
    staging = empty_folder(root / ".torchport-staging")
    staged = {name: staging / str(number) for number, name in enumerate([*wheels, *pages])}
    try:
        for name, (source, sha256) in wheels.items():
            listener(Step(f"Copying {name}"))
            shutil.copyfile(source, staged[name])
            if sha256_of(staged[name]) != sha256:
                raise InputError(f"{source} changed while it was copied.", "Let its build finish, and publish again.")
        for name, data in pages.items():
            staged[name].write_bytes(data)
        if MANIFEST_NAME in staged:
            _check_readable(staged[MANIFEST_NAME], root)
        for name, path in staged.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("rb") as file:
                os.fsync(file.fileno())
        for name, path in staged.items():
            path.replace(root / name)
    finally:
        remove(staging)


def _check_readable(manifest: Path, root: Path) -> None:
    try:
        read_json(manifest)
    except InputError:
        raise InputError(f"The manifest of {root} would be too large to read.", "Publish to another site.") from None


@contextlib.contextmanager
def _disk_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = "What was published still works. Free some space there, and publish again."
            raise BuildError(f"The disk is full at {root}.", hint) from None
        raise InputError(
            f"Cannot publish to {error.filename2 or error.filename or root}: {error.strerror}.",
            "What was published still works. Check that path, and publish again.",
        ) from None
