"""Packs prefixes as wheels."""

import shutil
from pathlib import Path

from torchport.cross.trust import remember_own_wheel
from torchport.cross.workspace import Workspace
from torchport.events import Step
from torchport.formats.records import from_plain, read_json, to_json, to_plain
from torchport.formats.wheel import write_wheel
from torchport.model.lock import LockedRecipe
from torchport.model.report import PackedWheel
from torchport.stages.pack.standalone import make_standalone
from torchport.system.files import key_of, remove, sha256_of, write_if_changed

_REVISION = 1


def pack_wheels(workspace: Workspace) -> dict[Path, PackedWheel]:
    """Every wheel of the lock, by its path in the cache."""
    wheels = dict(_packed(workspace, locked) for locked in workspace.lock.recipes if locked.recipe.wheel)
    for artifact in workspace.lock.wheels:
        wheels[workspace.downloader.file(artifact)] = PackedWheel(artifact.filename, artifact.sha256)
    for wheel in wheels.values():
        remember_own_wheel(workspace.cache, wheel.sha256)
    return wheels


def _packed(workspace: Workspace, locked: LockedRecipe) -> tuple[Path, PackedWheel]:
    recipe, lock = locked.recipe, workspace.lock
    described = (to_plain(recipe.wheel), recipe.python, lock.wheel_tag, lock.system_libraries)
    key = key_of(workspace.prefix_names[recipe.name], described, _REVISION)
    folder = workspace.cache.ensure("wheels", f"{recipe.label}-{key}", lambda empty: _pack(workspace, locked, empty))
    wheel = from_plain(read_json(folder / "packed.json"), PackedWheel, folder)
    return folder / wheel.file, wheel


def _pack(workspace: Workspace, locked: LockedRecipe, folder: Path) -> None:
    recipe = locked.recipe
    workspace.cache.listener(Step(f"Packing {recipe.label}"))
    site, licences = folder / "site", folder / "licences"
    shutil.copytree(workspace.prefix(recipe.name) / "site", site)
    bundled = make_standalone(workspace, locked, site, Path(f"{recipe.name}.libs"), licences)
    path = write_wheel(site, licences, recipe, workspace.lock.wheel_tag, folder)
    write_if_changed(folder / "packed.json", to_json(PackedWheel(path.name, sha256_of(path), bundled)))
    remove(site)
    remove(licences)
