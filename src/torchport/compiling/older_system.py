"""Roots to link against, for an instruction set that must serve a system older than any that Debian has for it."""

import re
import shutil
from pathlib import Path

from torchport.binary.elf import Elf, is_elf
from torchport.binary.symbol_versions import ask_for_older_maths, hide_newer_symbols, is_too_new
from torchport.errors import BuildError
from torchport.system import process
from torchport.system.files import files_under, write_if_changed
from torchport.target.catalog import InstructionSet

SYSROOT_REVISION = 2
"""Raise it when `fill_sysroot` changes, so that the cache's sysroots are made again."""
# These functions came with glibc 2.30, and libstdc++'s headers do without them if told to.
_CLOCK_FUNCTIONS = re.compile(r"^#define _GLIBCXX_USE_PTHREAD_\w+_CLOCK(WAIT|LOCK) .*\n", re.M)


def fill_sysroot(root: Path, cross_packages: Path, isa: InstructionSet) -> None:
    """A cross compiler's libraries, laid out as a system's own, and with the newer symbols hidden."""
    assert isa.older
    shutil.copytree(cross_packages, root, symlinks=True, dirs_exist_ok=True)
    own = root / "usr" / isa.triple
    (root / "usr/include").symlink_to(f"{isa.triple}/include")
    (root / "usr/lib/gcc").symlink_to("gcc-cross")
    (root / "usr/lib" / isa.triple).symlink_to(f"../{isa.triple}/lib")
    (root / "lib").symlink_to(f"usr/{isa.triple}/lib")
    # POWER's programs name their loader there.
    if (own / "lib64").exists():
        (root / "lib64").symlink_to(f"usr/{isa.triple}/lib64")
    for library in _libraries_under(own / "lib"):
        hide_newer_symbols(library, isa.older.symbols)
    # What the older libstdc++ lacks is linked in. Its archive follows it, so that nothing else is.
    script = root / "usr/lib/gcc" / isa.triple / isa.gcc / "libstdc++.so"
    script.unlink()
    script.write_text("GROUP(-l:libstdc++.so.6 -l:libstdc++.a)\n")
    settings = own / "include/c++" / isa.gcc / isa.triple / "bits/c++config.h"
    write_if_changed(settings, _CLOCK_FUNCTIONS.sub("", settings.read_text()))


def fill_system(root: Path, packages: Path, isa: InstructionSet, compiler: list[str]) -> None:
    """Each library that needs too new a glibc is linked again, from the static archive of its package."""
    assert isa.older
    shutil.copytree(packages, root, symlinks=True, dirs_exist_ok=True)
    libraries = _libraries_under(root)
    folders = sorted({library.parent for library in libraries})
    for library in libraries:
        # Debian's archives for x86 cannot go into a shared library.
        if isa.arch == "x86_64":
            ask_for_older_maths(library)
        with library.open("rb") as file:
            elf = Elf(file)
            versions, names, needed = elf.needed_versions(), elf.dynamic("soname"), elf.dynamic("needed")
        archive = next(root.rglob(f"{library.name.partition('.so')[0]}.a"), None)
        # One with no archive may never be bundled. If it is, the audit refuses it.
        if names and archive and any(is_too_new(version, isa.older.symbols) for version in versions):
            command = [*compiler, "-shared", "-o", str(library), f"-Wl,-soname,{names[0]},-z,defs"]
            # The archive was compiled for programs, whose symbols nothing can replace.
            command += ["-Wl,-Bsymbolic,--whole-archive", str(archive), "-Wl,--no-whole-archive,--as-needed"]
            command += [*(f"-L{folder}" for folder in folders), *(f"-l:{name}" for name in needed), "-lpthread", "-ldl"]
            if (finished := process.run(command)).status:
                raise BuildError(
                    f"{library.name} cannot be linked for {isa.older.system}:\n{finished.output[:1500]}",
                    "Take it out of the recipe's `system_needs`, or give it a recipe.",
                )


def _libraries_under(folder: Path) -> list[Path]:
    return [path for path in files_under(folder) if ".so" in path.name and not path.is_symlink() and is_elf(path)]
