"""Makes a package's binaries stand alone: stripped, with the libraries that a bare system lacks."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path

from torchport.cross.toolchain import Toolchain
from torchport.errors import BuildError
from torchport.formats.elf import is_elf, needed_by
from torchport.formats.private_libraries import private_name
from torchport.system import process
from torchport.system.files import copy_file, files_under


def libraries_in(site: Path) -> dict[str, Path]:
    """By file name, each with its path from `site`."""
    return {path.name: path.relative_to(site) for path in files_under(site) if ".so" in path.name and is_elf(path)}


def bundle_libraries(
    site: Path,
    bundle: Path,
    toolchain: Toolchain,
    *,
    system_libraries: Sequence[str],
    installed_beside: dict[str, Path],
    search: Sequence[Path],
) -> list[Path]:
    """Copies what is needed from `search` into `site / bundle`, and returns the originals."""
    places = {**installed_beside, **libraries_in(site)}
    originals = []
    pending = [path for path in files_under(site) if is_elf(path)]
    while pending:
        binary = pending.pop()
        edits, folders = [], []
        for name in needed_by(binary):
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in system_libraries):
                continue
            if name not in places:
                originals.append(_find(name, search, binary.relative_to(site)))
                places[name] = bundle / private_name(name, originals[-1])
                pending.append(copy_file(originals[-1], site / places[name]))
            if places[name].name != name:
                edits.append(["--replace-needed", name, places[name].name])
            folders.append("$ORIGIN/" + os.path.relpath(site / places[name].parent, binary.parent))
        if binary.parent == site / bundle:
            edits.append(["--set-soname", binary.name])
        rpath = ":".join(dict.fromkeys(folder.removesuffix("/.") for folder in folders))
        binary.chmod(0o755)
        process.output_of([toolchain.tool("llvm-strip"), "--strip-unneeded", binary])
        for edit in (["--remove-rpath"], *edits, *([["--set-rpath", rpath]] if rpath else [])):
            process.output_of([toolchain.tool("patchelf"), *edit, binary])
    return originals


def _find(name: str, search: Sequence[Path], user: Path) -> Path:
    for folder in search:
        if (folder / name).exists():
            return folder / name
    raise BuildError(f"{user} needs {name}, which nothing in the lock supplies.", "Add its package to `system_needs`.")
