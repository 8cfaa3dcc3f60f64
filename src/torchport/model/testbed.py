"""The machine that tests run on."""

from dataclasses import dataclass

from torchport.model.artifact import Artifacts
from torchport.model.machine import Emulation


@dataclass(frozen=True)
class Testbed:
    """The target as an emulator can play it: its CPU, and a bare system."""

    qemu: str
    emulation: Emulation
    emulator: Artifacts
    sandbox: Artifacts
    root: Artifacts
    python: Artifacts = ()
    """From conda-forge, where no Debian has the target's version."""
