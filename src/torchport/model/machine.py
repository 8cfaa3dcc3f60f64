"""The entries of the catalog."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Board:
    title: str
    cpu: str
    cores: int | None = None


@dataclass(frozen=True)
class CpuMode:
    """A CPU as a userland of one word size sees it."""

    features: tuple[str, ...]
    qemu: str | None = None
    instruction_set: str | None = None
    """What torchport compiles for it, if anything."""


@dataclass(frozen=True)
class CpuModel:
    modes: dict[str, CpuMode]
    """By architecture, the default first."""
    cpuinfo: dict[str, str] = field(default_factory=dict)
    """The lines of /proc/cpuinfo that identify it."""


@dataclass(frozen=True)
class Suite:
    """A Debian release to take packages from."""

    name: str
    keys: tuple[str, ...]
    """The fingerprints that may sign it."""


@dataclass(frozen=True)
class System:
    title: str
    glibc: str
    libstdcxx: str
    python: str
    architectures: tuple[str, ...]
    suite: Suite | None = None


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
    qemu: str
    pointer_size: int
    byte_order: str
    meson_family: str


@dataclass(frozen=True)
class Emulation:
    """A CPU as QEMU plays it."""

    model: str
    cpuinfo: str
    cores: int
    has: dict[str, str]
    """For each feature that it has, a function in hexadecimal machine code that uses it."""
    lacks: dict[str, str]
