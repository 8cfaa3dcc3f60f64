"""The boards, CPUs and systems that ship with torchport."""

import difflib
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from torchport.errors import InputError
from torchport.repositories.artifact import Suite
from torchport.system.records import from_plain, read_toml

T = TypeVar("T")
DATA = Path(__file__).parent.parent / "data"


ARCH_SPELLINGS = {
    "arm64": "aarch64",
    "amd64": "x86_64",
    "armhf": "armv7l",
    "armv7": "armv7l",
    "ppc64el": "ppc64le",
    "x86-64": "x86_64",
    "x64": "x86_64",
    "armv8": "aarch64",
    "armv6": "armv6l",
    "arm32": "armv7l",
    "armv8l": "armv7l",
    "i386": "i686",
    "linux/amd64": "x86_64",
    "linux/arm64": "aarch64",
    "linux/arm64/v8": "aarch64",
    "linux/arm": "armv7l",
    "linux/arm/v7": "armv7l",
    "linux/arm/v6": "armv6l",
    "linux/s390x": "s390x",
    "linux/ppc64le": "ppc64le",
    "linux/riscv64": "riscv64",
}

Proof = Literal["planned", "small extension only", "preflight only", "built", "run as a newer CPU", "run under QEMU"]


@dataclass(frozen=True)
class Board:
    title: str
    cpu: str
    cores: int | None = None
    memory_mb: int | None = None
    page_size: int | None = None
    gpu: str | None = None
    system: str | None = None
    also: tuple[str, ...] = ()
    proven: Proof = "planned"


@dataclass(frozen=True)
class Architecture:
    bits: int
    byte_order: str
    elf: int
    triple: str
    debian: str | None = None
    qemu: str | None = None
    conda: str | None = None


@dataclass(frozen=True)
class RicherCpu:
    qemu: str
    adds: tuple[str, ...]


@dataclass(frozen=True)
class CpuMode:
    """A CPU as a userland of one word size sees it."""

    features: tuple[str, ...]
    qemu: str | None = None
    not_emulated: tuple[str, ...] = ()
    """The features that QEMU's nearest model lacks."""
    instruction_set: str | None = None
    """What torchport compiles for it, if anything."""
    for_conda: RicherCpu | None = None
    """What is emulated in its place, if conda-forge's Python needs more than it has."""
    for_armhf: RicherCpu | None = None
    """The same, if Debian's armhf does."""


@dataclass(frozen=True)
class CpuModel:
    modes: dict[str, CpuMode]
    """By architecture, the default first."""
    ids: tuple[str, ...] = ()
    cpuinfo: dict[str, str] = field(default_factory=dict)
    """The lines of /proc/cpuinfo that identify it."""


@dataclass(frozen=True)
class System:
    title: str
    kernel: str
    """The one that it was released with."""
    glibc: str
    """Empty for musl."""
    libstdcxx: str
    python: str
    architectures: tuple[str, ...]
    pip: str
    also: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    """If it is only for boards with one of these."""
    other_pythons: tuple[str, ...] = ()
    """Newer ones that it packages."""
    upgrades: tuple[str, ...] = ()
    """Later systems that its boards can move to, the oldest first."""
    triples: dict[str, str] = field(default_factory=dict)
    """For the architectures where its calling convention is not the usual one."""
    venv: str | None = None
    """The environment that its users work in."""
    externally_managed: bool = False
    needs_root: bool = False
    numpy: str | None = None
    keeps: tuple[str, ...] = ()
    """Python packages that it depends on, which must not be replaced."""
    installer: str = "apt"
    page_sizes: dict[str, int] = field(default_factory=dict)
    suite: Suite | None = None
    based_on: str | None = None
    """The Debian whose packages it has, under the same names and in the same versions."""
    retired_architectures: tuple[str, ...] = ()
    """Those that the suite's mirrors no longer carry."""
    confirmed: bool = True
    proven: Proof = "planned"


@dataclass(frozen=True)
class OlderSystem:
    """One that builds must serve, although Debian has nothing as old for their instruction set."""

    system: str
    symbols: dict[str, str]
    """The newest version that it has of each family, such as GLIBC."""
    cross_packages: str | None = None
    """The Debian whose cross compiler's C and C++ libraries come nearest to it."""
    conda_packages: tuple[str, ...] = ()
    """In place of those: its very glibc, and a libstdc++ to bundle."""
    too_old: dict[str, str] = field(default_factory=dict)
    """Libraries of its own that must be bundled all the same, each with its Debian package."""


@dataclass(frozen=True)
class InstructionSet:
    """What native libraries are compiled for, once, whatever the system and the Python."""

    arch: str
    triple: str
    flags: tuple[str, ...]
    needs: tuple[str, ...]
    """The CPU features that its code uses without asking."""
    debian_architecture: str
    sysroot_system: str
    """The oldest system that has it."""
    gcc: str
    """The version whose libstdc++ that system has."""
    baseline_cpu: str
    pointer_size: int
    byte_order: str
    meson_family: str
    sysroot_extras: tuple[str, ...] = ()
    """Debian packages beyond the C and C++ libraries."""
    trial: bool = False
    """A small extension has been built for it, but not the whole of PyTorch."""
    older: OlderSystem | None = None
    disassemble_as: tuple[str, ...] = ()
    """LLVM's names for its oldest CPU and, on IBM Z, for the newest, if the preflight is to read what it compiled."""
    rebuilt: dict[str, str] = field(default_factory=dict)
    """Where Debian compiles for a newer CPU: the recipe that supplies the code of each of these packages."""

    @property
    def borrows_armhf(self) -> bool:
        """Whether Debian's code may only be linked against, and never linked in or bundled."""
        return (self.arch, self.debian_architecture) == ("armv6l", "armhf")

    @property
    def oldest_system(self) -> str:
        """The oldest that its builds run on."""
        return self.older.system if self.older else self.sysroot_system


@dataclass(frozen=True)
class FromDebian:
    system: str
    packages: tuple[str, ...]


@dataclass(frozen=True)
class SdkSysroot:
    system: str
    gcc: str
    standard: int
    """The newest of C++ that its headers serve."""


@dataclass(frozen=True)
class OldSdkSysroot:
    gcc: str
    packages: tuple[str, ...]
    symbols: dict[str, str]


@dataclass(frozen=True)
class Rust:
    system: str
    packages: tuple[str, ...]
    standard_library: str
    triples: dict[str, str]
    """Rust's name for each of GCC's."""


@dataclass(frozen=True)
class Platform:
    rust: Rust
    tools: tuple[str, ...]
    sandbox: tuple[str, ...]
    cuda_host_compiler: tuple[str, ...]
    emulator: FromDebian
    large_page_emulator: FromDebian
    programs_system: str
    distributor: tuple[str, ...]
    sysroot: tuple[str, ...]
    cross_sysroot: tuple[str, ...]
    python_headers: tuple[str, ...]
    test_root: tuple[str, ...]
    old_glibcs: tuple[str, ...]
    old_root: tuple[str, ...]
    sdk_sysroots: tuple[SdkSysroot, ...]
    old_sdk_sysroot: OldSdkSysroot
    kept_package: str
    bundle_python: tuple[str, ...]
    bundle_c: tuple[str, ...]
    preinstalled: dict[str, dict[str, str]]
    page_sizes: dict[str, tuple[int, ...]]
    system_libraries: tuple[str, ...]


def load(name: str, kind: type[T]) -> T:
    path = DATA / f"{name}.toml"
    return from_plain(read_toml(path), kind, path)


def _load_entries(name: str, kind: type[T]) -> T:
    """An entry may be `like` an earlier one, of which it has all but the other names and the proof."""

    def merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        return base | {
            key: merged(base.get(key, {}), each) if isinstance(each, dict) else each for key, each in own.items()
        }

    entries = read_toml(path := DATA / f"{name}.toml")
    for key, entry in entries.items():
        base = entries.get(entry.pop("like", None), {})
        entries[key] = merged({each: base[each] for each in base.keys() - {"also", "proven"}}, entry)
    return from_plain(entries, kind, path)


@functools.cache
def boards() -> dict[str, Board]:
    return load("boards", dict[str, Board])


@functools.cache
def cpus() -> dict[str, CpuModel]:
    return _load_entries("cpus", dict[str, CpuModel])


@functools.cache
def systems() -> dict[str, System]:
    return _load_entries("systems", dict[str, System])


@functools.cache
def instruction_sets() -> dict[str, InstructionSet]:
    return load("instruction_sets", dict[str, InstructionSet])


@functools.cache
def architectures() -> dict[str, Architecture]:
    return load("architectures", dict[str, Architecture])


def canaries(arch: str) -> dict[str, str]:
    return load("canaries", dict[str, dict[str, str]]).get(arch, {})


@functools.cache
def platform() -> Platform:
    return load("platform", Platform)


def known_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The catalog's spelling of `name`, or an error with the nearest names."""
    names = list(known)
    wanted = name.strip().lower()
    if wanted in names:
        return wanted
    near = difflib.get_close_matches(wanted, names, 3, 0.5)
    hint = f"Did you mean {' or '.join(near)}?" if near else f"The known ones are {', '.join(names)}."
    raise InputError(f"There is no {kind} called {name!r}.", hint)


def listing() -> dict[str, list[dict[str, object]]]:
    return {
        "boards": [
            {
                "name": name,
                "title": board.title,
                "cpu": board.cpu,
                "architectures": list(cpus()[board.cpu].modes),
                "proven": board.proven,
            }
            for name, board in boards().items()
        ],
        "systems": [
            {
                "name": name,
                "title": system.title,
                "glibc": system.glibc or "musl",
                "python": system.python,
                "proven": system.proven,
            }
            for name, system in systems().items()
        ],
    }
