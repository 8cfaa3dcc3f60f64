"""Packs prefixes as wheels, and delivers them."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from torchport.cross.bundling import bundle_libraries, libraries_in
from torchport.cross.toolchain import Toolchain
from torchport.cross.trust import remember_own_wheel
from torchport.cross.workspace import Workspace
from torchport.events import Step
from torchport.formats.archives import file_names_in_deb
from torchport.formats.records import from_plain, read_json, to_json, to_plain
from torchport.formats.wheel import write_wheel
from torchport.model.lock import LockedRecipe
from torchport.model.report import PackedWheel
from torchport.system.files import atomic_file, copy_file, key_of, remove, sha256_of, write_if_changed

_REVISION = 1


def pack_wheels(workspace: Workspace) -> dict[Path, PackedWheel]:
    """Every wheel of the lock, by its path in the cache."""
    wheels = dict(_packed(workspace, locked) for locked in workspace.lock.recipes if locked.recipe.wheel)
    for artifact in workspace.lock.wheels:
        wheels[workspace.downloader.file(artifact)] = PackedWheel(artifact.filename, artifact.sha256)
    for wheel in wheels.values():
        remember_own_wheel(workspace.cache, wheel.sha256)
    return wheels


def deliver(wheels: dict[Path, PackedWheel], folder: Path) -> None:
    for leftover in folder.glob(".torchport-*.part"):
        leftover.unlink(missing_ok=True)
    for path, wheel in wheels.items():
        destination = folder / wheel.file
        if not destination.is_file() or sha256_of(destination) != wheel.sha256:
            with atomic_file(destination) as partial:
                shutil.copyfile(path, partial)


def _packed(workspace: Workspace, locked: LockedRecipe) -> tuple[Path, PackedWheel]:
    recipe, lock = locked.recipe, workspace.lock
    described = (to_plain(recipe.wheel), recipe.python, lock.wheel_tag, lock.system_libraries)
    key = key_of(workspace.prefix_names[recipe.name], described, _REVISION)
    folder = workspace.cache.ensure("wheels", f"{recipe.label}-{key}", lambda empty: _pack(workspace, locked, empty))
    wheel = from_plain(read_json(folder / "packed.json"), PackedWheel, folder)
    return folder / wheel.file, wheel


def _pack(workspace: Workspace, locked: LockedRecipe, folder: Path) -> None:
    recipe, lock = locked.recipe, workspace.lock
    workspace.cache.listener(Step(f"Packing {recipe.label}"))
    toolchain = Toolchain.unpack(lock, workspace.downloader)
    site, licences = folder / "site", folder / "licences"
    shutil.copytree(workspace.prefix(recipe.name) / "site", site)
    shutil.copytree(workspace.prefix(recipe.name) / "licences", licences)

    needs = {name: workspace.prefix(name) for name in recipe.need_names}
    roots = [toolchain.system_root(locked.system_packages, workspace.downloader), toolchain.sysroot]
    originals = bundle_libraries(
        site,
        Path(f"{recipe.name}.libs"),
        toolchain,
        system_libraries=lock.system_libraries,
        installed_beside={name: path for need in needs.values() for name, path in libraries_in(need / "site").items()},
        search=[
            *(prefix / "lib" for prefix in needs.values()),
            *(libraries for root in roots for libraries in toolchain.library_folders(root)),
        ],
    )
    for name, prefix in needs.items():
        if any(prefix in original.parents for original in originals):
            shutil.copytree(prefix / "licences", licences / name)
    from_debian = {original.name for original in originals if any(root in original.parents for root in roots)}
    for package in _packages_holding(from_debian, workspace, locked):
        copy_file(_copyright_of(package, roots), licences / package / "copyright")

    path = write_wheel(site, licences, recipe, lock.wheel_tag, folder)
    bundled = tuple(sorted(original.name for original in originals))
    write_if_changed(folder / "packed.json", to_json(PackedWheel(path.name, sha256_of(path), bundled)))
    remove(site)
    remove(licences)


def _packages_holding(names: set[str], workspace: Workspace, locked: LockedRecipe) -> Iterable[str]:
    wanted = set(names)
    for package in (*locked.system_packages, *workspace.lock.sysroot):
        if wanted and (held := wanted & file_names_in_deb(workspace.downloader.file(package))):
            wanted -= held
            yield package.filename.partition("_")[0]


def _copyright_of(package: str, roots: list[Path]) -> Path:
    """A package's documents may be a link to another's, which may be in another root."""
    for root in roots:
        if (documents := root / "usr/share/doc" / package).is_symlink():
            package = documents.readlink().name
    return next(path for root in roots if (path := root / "usr/share/doc" / package / "copyright").exists())
