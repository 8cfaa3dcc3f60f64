"""What a build for a target consists of, as far as the catalog alone can say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from torchport.catalog import data
from torchport.catalog.buildable import debians_for, instruction_set_for, python_version
from torchport.catalog.recipes import resolve_stack, supports
from torchport.catalog.targets import kept_by
from torchport.errors import InputError
from torchport.formats.versions import minor, numbers
from torchport.model.artifact import Artifacts
from torchport.model.machine import System
from torchport.model.recipe import Recipe, SdkInfo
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


def stack_for_sdk(target: Target, wanted: str) -> Stack:
    """No bindings are compiled, so the target's Python does not matter. Configuring needs one all the same."""
    isa = instruction_set_for(target)
    # The target's own, if it can be, which keeps the configuration of its wheels.
    for debian in sorted(debians_for(target), key=lambda each: each.python != minor(target.python or "0")):
        try:
            recipes, _ = resolve_stack(wanted, debian.python, isa)
        except InputError as error:
            refusal = error
            continue
        # What it needs comes before it, and its companions after.
        *needs, main = recipes[: [each.name for each in recipes].index(Requirement(wanted).name) + 1]
        main = replace(main, targets=sdk_of(main).targets, packages={}, companions=())
        return Stack(isa, [replace(each, wheel=None) for each in (*needs, main)], (), (), debian, runs=True)
    raise refusal


def sdk_of(recipe: Recipe) -> SdkInfo:
    if recipe.sdk is None:
        raise InputError(f"The recipe for {recipe.label} makes no SDK.", "Leave out --sdk, or try another --torch.")
    return recipe.sdk
