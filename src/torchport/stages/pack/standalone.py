"""Adds to a package the libraries that a bare system lacks, and their licences."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from torchport.cross.bundling import bundle_libraries, libraries_in
from torchport.cross.conda_system import licences_of
from torchport.cross.cuda import Toolkit
from torchport.cross.toolchain import Toolchain
from torchport.cross.workspace import Workspace
from torchport.formats.archives import file_names_in_deb
from torchport.model.lock import LockedRecipe
from torchport.system.files import copy_file


def make_standalone(
    workspace: Workspace, locked: LockedRecipe, files: Path, bundle: Path, licences: Path, nvidia: Path = Path()
) -> tuple[str, ...]:
    """Returns the names of the libraries that it copied into `files / bundle`.

    NVIDIA's are never copied. `nvidia` is where its wheels will be installed, as seen from `files`.
    """
    recipe, lock = locked.recipe, workspace.lock
    toolchain = Toolchain.unpack(lock, workspace.downloader)
    shutil.copytree(workspace.prefix(recipe.name) / "licences", licences)
    needs = {name: workspace.prefix(name) for name in recipe.need_names}
    roots = [toolchain.system_root(locked.system_packages, workspace.downloader), toolchain.sysroot]
    beside = {name: path for need in needs.values() for name, path in libraries_in(need / "site").items()}
    if lock.cuda:
        toolkit = Toolkit.unpack(lock.cuda, workspace.downloader)
        beside |= {name: nvidia / path for name, path in toolkit.libraries().items()}
    originals = bundle_libraries(
        files,
        bundle,
        toolchain,
        system_libraries=lock.system_libraries,
        installed_beside=beside,
        search=[
            *(prefix / "lib" for prefix in needs.values()),
            *(libraries for root in roots for libraries in toolchain.library_folders(root)),
        ],
    )
    for name, prefix in needs.items():
        if any(prefix in original.parents for original in originals):
            shutil.copytree(prefix / "licences", licences / name)
    from_debian = {original.name for original in originals if any(root in original.parents for root in roots)}
    for original in originals:
        if (own := licences_of(toolchain.sysroot, original)).exists():
            shutil.copytree(own, licences / original.name.partition("-")[0])
            from_debian.remove(original.name)
    for package in _packages_holding(from_debian, workspace, locked):
        copy_file(_copyright_of(package, roots), licences / package / "copyright")
    return tuple(sorted(original.name for original in originals))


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
