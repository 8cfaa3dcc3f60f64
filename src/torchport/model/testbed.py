"""The machine that tests run on."""

from dataclasses import dataclass

from torchport.model.artifact import Artifacts
from torchport.model.machine import Emulation


@dataclass(frozen=True)
class Userland:
    """What a root or a board must have to stand for the target."""

    arch: str
    python: str
    venv: str | None = None


@dataclass(frozen=True)
class Testbed:
    """The target as an emulator can play it: its CPU, and a bare system."""

    qemu: str
    emulation: Emulation
    emulator: Artifacts
    """BusyBox and QEMU, and an older QEMU too if any of `page_sizes` is large."""
    sandbox: Artifacts
    root: Artifacts
    """Empty if the user brings one."""
    python: Artifacts = ()
    """From conda-forge, where no Debian has the target's version."""
    wheels: Artifacts = ()
    """That Python's pip and packages, at the target's versions."""
    userland: Userland | None = None
    keeps: tuple[str, ...] = ()
    """The system's own Python packages, which installing must use and leave alone."""
    page_size: int | None = None
    page_sizes: tuple[int, ...] = ()
    """Every size that the wheels must load with."""
