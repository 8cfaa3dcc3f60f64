"""What an SDK says of itself."""

from dataclasses import dataclass

from torchport.model.artifact import Artifacts
from torchport.model.cuda import LockedCuda
from torchport.model.machine import InstructionSet
from torchport.model.target import Target
from torchport.model.testbed import Testbed

SDK_NAME = "sdk.json"


@dataclass(frozen=True, kw_only=True)
class Sdk:
    """The keys that a lock has too mean the same here."""

    format_version: int = 1
    target: Target
    version: str
    toolchain: str
    """The cache entry in which its toolchain.cmake looks for the compiler."""
    host: str
    instruction_set: InstructionSet
    tools: Artifacts
    sysroot: Artifacts
    testbed: Testbed
    cuda: LockedCuda | None = None

    def __post_init__(self) -> None:
        if not self.toolchain.isalnum():
            raise ValueError("toolchain must be letters and digits")
