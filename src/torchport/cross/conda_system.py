"""conda-forge's old glibc and its GCC libraries, as a root to run in and as one to link against."""

import shutil
from pathlib import Path

from torchport.cross.inputs import key_of_files
from torchport.formats.private_libraries import keep_apart, private_name
from torchport.formats.symbol_versions import hide_newer_symbols
from torchport.model.artifact import Artifacts
from torchport.model.machine import InstructionSet
from torchport.sources import conda
from torchport.sources.download import Downloader
from torchport.system import process
from torchport.system.files import copy_file, key_of, write_if_changed

_LIBSTDCXX = "libstdc++.so.6"


def is_conda_system(packages: Artifacts) -> bool:
    return any(package.origin == "conda" for package in packages)


def conda_root(downloader: Downloader, packages: Artifacts) -> Path:
    """Laid out as RHEL is. conda-forge's libgcc and libstdc++ stand in for its older ones."""

    def fill(root: Path) -> None:
        for package in packages:
            conda.extract(downloader.file(package), root / "conda")
        (own,) = root.glob("conda/*-conda-linux-gnu")
        for name in ("lib64", "usr"):
            (own / "sysroot" / name).rename(root / name)
        (root / "usr/lib").unlink()
        for name in ("libgcc_s.so.1", _LIBSTDCXX):
            copy_file(own / "lib" / name, root / "lib64" / name)
        # Where a file is missing, QEMU opens the host's.
        write_if_changed(root / "etc/ld.so.cache", "")

    return downloader.cache.ensure("roots", key_of_files(packages), fill)


def conda_sysroot(downloader: Downloader, packages: Artifacts, isa: InstructionSet, tools: Path) -> Path:
    """Laid out as Debian is too, and with a private libstdc++ in place of the system's."""
    system = conda_root(downloader, packages)

    def fill(root: Path) -> None:
        assert isa.older
        for name in ("etc", "lib64", "usr"):
            shutil.copytree(system / name, root / name, symlinks=True)
        (compiler,) = system.glob(f"conda/lib/gcc/*-conda-linux-gnu/{isa.gcc}.*")
        gcc = Path(shutil.copytree(compiler, root / "usr/lib/gcc" / isa.triple / isa.gcc))
        (gcc / "include/c++" / isa.triple).symlink_to(compiler.parent.name)
        for parent in (root / "lib", root / "usr/lib"):
            parent.mkdir(exist_ok=True)
            (parent / isa.triple).symlink_to("../lib64")
        hide_newer_symbols(root / "lib64/libgcc_s.so.1", isa.older.symbols)
        write_if_changed(gcc / "libgcc_s.so", "GROUP(-l:libgcc_s.so.1 -lgcc)\n")
        (root / "lib64" / _LIBSTDCXX).unlink()
        write_if_changed(gcc / "libstdc++.so", f"INPUT(-l:{_add_private_libstdcxx(root, system / 'conda', tools)})\n")
        # Python.h includes it before 3.11, and uses nothing of it.
        write_if_changed(root / "usr/include/crypt.h", "")

    assert isa.older
    return downloader.cache.ensure("roots", key_of(system.name, isa.older.symbols, tools.name), fill)


def _add_private_libstdcxx(root: Path, packages: Path, tools: Path) -> str:
    """Returns its name."""
    original = packages / "lib" / _LIBSTDCXX
    library = copy_file(original, root / "usr/lib64" / private_name(_LIBSTDCXX, original))
    process.output_of([tools / "bin/llvm-strip", "--strip-unneeded", library])
    keep_apart(library)
    process.output_of([tools / "bin/patchelf", "--set-soname", library.name, library])
    shutil.copytree(packages / "share/licenses/libstdc++", licences_of(root, library))
    return library.name


def licences_of(sysroot: Path, library: Path) -> Path:
    return sysroot / "licences" / library.name
