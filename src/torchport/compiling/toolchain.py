"""clang, aimed at one instruction set and its sysroot."""

from dataclasses import dataclass
from pathlib import Path

from torchport.compiling.armv6_sysroot import fill_armv6_sysroot, start_files_key
from torchport.compiling.conda_sysroot import conda_sysroot
from torchport.compiling.older_system import SYSROOT_REVISION, fill_sysroot, fill_system
from torchport.repositories.artifact import Artifacts
from torchport.repositories.store import Store
from torchport.repositories.unpacked import conda_prefix, debian_root, is_conda_system, key_of_files
from torchport.resolve.builds.lock import Lock, Sdk
from torchport.system.files import key_of, write_if_changed
from torchport.system.process import shell_line
from torchport.target.catalog import InstructionSet

# From version 18 clang mangles some templates unlike GCC, and GCC-built extensions would not link.
_COMPATIBILITY = ("-fclang-abi-compat=17",)
# A compiler chases pointers through a gigabyte of heap, which is faster in huge pages. glibc before 2.35 ignores this.
HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"


def toolchain_key(lock: Lock | Sdk) -> str:
    isa = lock.instruction_set
    more = [isa.older.symbols] if isa.older else [start_files_key()] if isa.borrows_armhf else []
    return key_of(isa.triple, isa.flags, _COMPATIBILITY, key_of_files(lock.tools), key_of_files(lock.sysroot), *more)


@dataclass(frozen=True)
class Toolchain:
    isa: InstructionSet
    tools: Path
    sysroot: Path
    cache_root: Path

    @classmethod
    def unpack(cls, lock: Lock | Sdk, store: Store) -> "Toolchain":
        isa, tools = lock.instruction_set, conda_prefix(store, lock.tools)
        if is_conda_system(lock.sysroot):
            return cls(isa, tools, conda_sysroot(store, lock.sysroot, isa, tools), store.root)
        sysroot = packages = debian_root(store, lock.sysroot)
        if isa.older:
            key = key_of(packages.name, isa.older.symbols, SYSROOT_REVISION)
            sysroot = store.ensure("roots", key, lambda root: fill_sysroot(root, packages, isa))
        if isa.borrows_armhf:

            def fill(root: Path) -> None:
                fill_armv6_sysroot(root, packages, isa, cls(isa, tools, root, store.root).compiler("clang", root))

            sysroot = store.ensure("roots", key_of(packages.name, tools.name, isa.flags, start_files_key()), fill)
        return cls(isa, tools, sysroot, store.root)

    def system_root(self, packages: Artifacts, store: Store) -> Path:
        """A recipe's Debian packages, with libraries that need no more than the sysroot offers."""
        unpacked = debian_root(store, packages)
        if self.isa.older is None:
            return unpacked
        key = key_of(unpacked.name, self.sysroot.name, self.tools.name)
        return store.ensure(
            "roots", key, lambda root: fill_system(root, unpacked, self.isa, self.compiler("clang", root))
        )

    def tool(self, name: str) -> Path:
        return self.tools / "bin" / name

    def library_folders(self, root: Path) -> list[Path]:
        """Where a Debian root keeps libraries."""
        return [root / "usr/lib" / self.isa.triple, root / "lib" / self.isa.triple]

    def compiler(self, driver: str, work: Path) -> list[str]:
        return [
            str(self.tool(driver)),
            "--no-default-config",
            f"--target={self.isa.triple}",
            f"--sysroot={self.sysroot}",
            f"--gcc-install-dir={self.sysroot}/usr/lib/gcc/{self.isa.triple}/{self.isa.gcc}",
            *self.isa.flags,
            *_COMPATIBILITY,
            # Keeps this machine's paths out of the wheels.
            f"-ffile-prefix-map={self.cache_root}=/torchport",
            f"-ffile-prefix-map={work}=/torchport",
            "-fuse-ld=lld",
            "-Qunused-arguments",
        ]

    def write_compilers(self, work: Path) -> None:
        """`cc` and `c++` as single words, which every build system accepts."""
        for name, driver in (("cc", "clang"), ("c++", "clang++")):
            line = shell_line([self.tool("ccache"), *self.compiler(driver, work)])
            script = f'#!/bin/sh\nexport {HUGE_PAGES}\nexec {line} "$@"\n'
            write_if_changed(work / "bin" / name, script, executable=True)

    def environment(self) -> dict[str, str]:
        return {
            "CCACHE_DIR": str(self.cache_root / "ccache"),
            "CCACHE_CONFIGPATH": "/dev/null",
            "CCACHE_MAXSIZE": "5G",
            # Hashes the compiler's own list of headers, which saves preprocessing twice.
            "CCACHE_DEPEND": "1",
            "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
            "SOURCE_DATE_EPOCH": "315532800",
            "GIT_CEILING_DIRECTORIES": str(self.cache_root.resolve()),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONNOUSERSITE": "1",
            "PYTHONHASHSEED": "0",
        }
