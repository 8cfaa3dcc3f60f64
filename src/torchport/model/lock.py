"""Everything that a build needs to know, with nothing left to choose."""

from dataclasses import dataclass

from torchport.model.artifact import Artifacts
from torchport.model.cuda import LockedCuda
from torchport.model.machine import Emulation, InstructionSet
from torchport.model.recipe import Recipe
from torchport.model.target import Target
from torchport.model.testbed import Testbed

LOCK_NAME = "torchport.lock"


@dataclass(frozen=True)
class TargetPython:
    version: str
    extension_suffix: str
    headers: Artifacts
    """Debian's. Where its version is another, it gives only pyconfig.h, and a conda package gives the rest."""

    @property
    def tag(self) -> str:
        return "cp" + self.version.replace(".", "")


@dataclass(frozen=True)
class LockedRecipe:
    recipe: Recipe
    host_packages: Artifacts
    system_packages: Artifacts


@dataclass(frozen=True)
class LockedSdk:
    recipe: str
    host_packages: Artifacts


@dataclass(frozen=True, kw_only=True)
class Lock:
    format_version: int = 1
    target: Target
    install: tuple[str, ...]
    """The package that was asked for, then its companions. It is empty where only an SDK is wanted."""
    host: str
    instruction_set_name: str
    instruction_set: InstructionSet
    baseline: Emulation
    """The oldest CPU of the instruction set, which runs the tests of configuring."""
    python: TargetPython
    system_libraries: tuple[str, ...]
    """Patterns for the libraries that the bare system has. All others are bundled."""
    tools: Artifacts
    sysroot: Artifacts
    testbed: Testbed
    recipes: tuple[LockedRecipe, ...]
    """In the order of building."""
    wheels: Artifacts
    """Dependencies that are not built: those in pure Python, and NVIDIA's."""
    stand_in: TargetPython | None = None
    """The testbed's Python, where the target's cannot be run. The tests get bindings for this one."""
    sdk: LockedSdk | None = None
    cuda: LockedCuda | None = None

    def recipe_named(self, name: str) -> LockedRecipe:
        return next(locked for locked in self.recipes if locked.recipe.name == name)

    @property
    def main(self) -> LockedRecipe:
        """The package that was asked for."""
        return self.recipe_named(self.sdk.recipe if self.sdk else self.install[0])

    @property
    def wheel_tag(self) -> str:
        return f"{self.python.tag}-{self.python.tag}-linux_{self.instruction_set.arch}"
