"""What a build for a target consists of, as far as the catalog alone can say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from torchport.errors import InputError
from torchport.repositories.artifact import Artifacts
from torchport.resolve.builds.cuda import CudaRelease, capabilities_of, cuda_for, nvidia_requirements
from torchport.resolve.builds.overlays import Features
from torchport.resolve.builds.recipe import CUDA, FUSED_ATTENTION, Recipe, SdkInfo
from torchport.resolve.builds.recipe_supply import resolve_stack
from torchport.resolve.builds.recipes import supports
from torchport.system.versions import is_older, minor, numbers
from torchport.target import Target, catalog
from torchport.target.buildable import debians_like, instruction_set_for, python_version
from torchport.target.catalog import System
from torchport.target.completion import kept_by

_SHARE_OF_EACH_GPU = 0.7
"""How much of nvcc's work for one GPU is done again for each further one."""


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
    cuda: CudaRelease | None


def stack_for(target: Target, wanted: str, extras: Sequence[Recipe] = (), *, fused_attention: bool = False) -> Stack:
    """`wanted` is a requirement, such as `torch` or `torch==X.Y.*`. Raises the reason if it cannot be built."""
    isa, python, kept = instruction_set_for(target), python_version(target), kept_by(target)
    cuda = cuda_for(target)
    recipes, wheels = resolve_stack(wanted, python, isa, kept, extras, _features(target, fused_attention))
    main = next(recipe for recipe in recipes if recipe.name == Requirement(wanted).name)
    if cuda:
        recipes[recipes.index(main)] = _with_nvidia_wheels(main, cuda)
    usable = debians_like(target)
    for recipe in (main, *recipes):
        if not (usable := [each for each in usable if supports(recipe, each.python)]):
            raise InputError(
                f"A build for Python {python} has {recipe.label}, which supports none of Debian's Pythons for "
                f"{target.arch}, so it could not be tested.",
                "Try a newer --python. `torchport plan` says what else would work.",
            )
    debian, runs = _nearest_python(usable, target)
    companions = [Requirement(text).name for text in main.companions]
    names = dict.fromkeys((main.name, *companions, *(extra.name for extra in extras)))
    return Stack(
        instruction_set=isa,
        recipes=recipes,
        wheels=wheels + (cuda.wheels if cuda else ()),
        install=tuple(name for name in names if name not in kept),
        debian=debian,
        runs=runs,
        cuda=cuda,
    )


def bare_stack(target: Target) -> Stack:
    isa = instruction_set_for(target)
    return Stack(isa, [], (), (), *_nearest_python(debians_like(target), target), cuda=None)


def _nearest_python(debians: Sequence[System], target: Target) -> tuple[System, bool]:
    """With whether the target's own Python can be run."""
    python = python_version(target)
    debian = min(debians, key=lambda each: abs(numbers(each.python)[1] - numbers(python)[1]))
    return debian, debian.python == python or catalog.architectures()[target.arch or ""].conda is not None


def stack_for_sdk(target: Target, wanted: str, *, fused_attention: bool = False) -> Stack:
    """No bindings are compiled, so the target's Python does not matter. Configuring needs one all the same."""
    isa, cuda, features = instruction_set_for(target), cuda_for(target), _features(target, fused_attention)
    # The target's own, if it can be, which keeps the configuration of its wheels.
    for debian in sorted(debians_like(target), key=lambda each: each.python != minor(target.python or "0")):
        try:
            recipes, _ = resolve_stack(wanted, debian.python, isa, features=features)
        except InputError as error:
            refusal = error
            continue
        # What it needs comes before it, and its companions after.
        *needs, main = recipes[: [each.name for each in recipes].index(Requirement(wanted).name) + 1]
        main = _with_nvidia_wheels(main, cuda) if cuda else main
        main = replace(main, targets=sdk_of(main).targets, packages={}, companions=())
        recipes = [replace(each, wheel=None) for each in (*needs, main)]
        return Stack(isa, recipes, cuda.wheels if cuda else (), (), debian, runs=True, cuda=cuda)
    raise refusal


def _features(target: Target, fused_attention: bool) -> Features:
    gpus = capabilities_of(target)
    if fused_attention and (not gpus or is_older(gpus[-1], "5.0")):
        raise InputError("Fused attention needs a GPU of compute capability 5.0 or later.", "Drop that option.")
    times = 1 + _SHARE_OF_EACH_GPU * (len(gpus) - 1)
    return {name: times for name, wanted in ((CUDA, gpus), (FUSED_ATTENTION, fused_attention)) if wanted}


def _with_nvidia_wheels(recipe: Recipe, cuda: CudaRelease) -> Recipe:
    if not recipe.uses_cuda:
        raise InputError(f"The recipe for {recipe.label} cannot build with CUDA.", "Try another --torch.")
    wheel = recipe.wheel and replace(recipe.wheel, requires=recipe.wheel.requires + nvidia_requirements(cuda))
    return replace(recipe, wheel=wheel, trial=recipe.trial or cuda.trial)


def sdk_of(recipe: Recipe) -> SdkInfo:
    if recipe.sdk is None:
        raise InputError(f"The recipe for {recipe.label} makes no SDK.", "Leave out --sdk, or try another --torch.")
    return recipe.sdk
