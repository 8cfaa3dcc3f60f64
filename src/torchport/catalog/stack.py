"""What a build for a target consists of, as far as the catalog alone can say."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from torchport.catalog import data
from torchport.catalog.buildable import debians_for, instruction_set_for, python_version
from torchport.catalog.recipes import resolve_stack, supports
from torchport.catalog.targets import kept_by
from torchport.errors import InputError
from torchport.formats.versions import numbers
from torchport.model.artifact import Artifacts
from torchport.model.machine import System
from torchport.model.recipe import Recipe
from torchport.model.target import Target


@dataclass(frozen=True)
class Stack:
    instruction_set: str
    recipes: list[Recipe]
    wheels: Artifacts
    install: tuple[str, ...]
    debian: System
    """The one whose Python is the target's, or else the nearest to it."""
    runs: bool
    """Whether the target's Python can be had for tests. If not, that Debian's stands in."""


def stack_for(target: Target, wanted: str, extras: Sequence[Recipe] = ()) -> Stack:
    """`wanted` is a requirement, such as `torch` or `torch==X.Y.*`. Raises the reason if it cannot be built."""
    isa, python, kept = instruction_set_for(target), python_version(target), kept_by(target)
    recipes, wheels = resolve_stack(wanted, python, isa, kept, extras)
    main = next(recipe for recipe in recipes if recipe.name == Requirement(wanted).name)
    usable = [each for each in debians_for(target) if all(supports(recipe, each.python) for recipe in recipes)]
    if not usable:
        raise InputError(
            f"Debian has no Python for {target.arch} that {main.label} supports, so it could not be tested.",
            "`torchport plan` says what else would work.",
        )
    debian = min(usable, key=lambda each: abs(numbers(each.python)[1] - numbers(python)[1]))
    companions = [Requirement(text).name for text in main.companions]
    names = dict.fromkeys((main.name, *companions, *(extra.name for extra in extras)))
    return Stack(
        instruction_set=isa,
        recipes=recipes,
        wheels=wheels,
        install=tuple(name for name in names if name not in kept),
        debian=debian,
        runs=debian.python == python or data.architectures()[data.instruction_sets()[isa].arch].conda is not None,
    )
