"""A recipe as it is for one instruction set and some features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchport.resolve.builds.recipe import Cost, Extension, Overlay, Recipe
from torchport.target import catalog

Features = Mapping[str, float]
"""Names of overlays, each with how many times its cost counts."""


def with_overlays(recipe: Recipe, instruction_set: str, features: Features) -> Recipe:
    """In that order. Those that it lacks change nothing."""
    own = {name: times for name, times in features.items() if name in recipe.overlays}
    for name, times in {instruction_set: 1.0, **own}.items():
        recipe = _with(recipe, recipe.overlays.get(name, Overlay()), times)
    rebuilt = isa.rebuilt if (isa := catalog.instruction_sets().get(instruction_set)) else {}
    needs = (*recipe.needs, *(rebuilt[name] for name in recipe.system_needs if name in rebuilt))
    return replace(recipe, needs=needs, overlays={}, features=tuple(own))


def _with(recipe: Recipe, overlay: Overlay, times: float) -> Recipe:
    sdk = recipe.sdk
    return replace(
        recipe,
        options=recipe.options | overlay.options,
        patches=recipe.patches | overlay.patches,
        compiled_out=tuple(each for each in recipe.compiled_out if each not in overlay.compiled_in)
        + overlay.compiled_out,
        fragile=tuple(file for file in recipe.fragile if file not in overlay.not_compiled) + overlay.fragile,
        python=overlay.python or recipe.python,
        sources=recipe.sources + overlay.sources,
        targets=recipe.targets + overlay.targets,
        expect=recipe.expect | {file: recipe.expect.get(file, ()) + lines for file, lines in overlay.expect.items()},
        extensions=tuple(_extended(each, overlay.extensions) for each in recipe.extensions),
        licences=recipe.licences + overlay.licences,
        sdk=sdk and replace(sdk, targets=sdk.targets + overlay.sdk_targets, take=sdk.take + overlay.sdk_take),
        cost=_total(recipe.cost, overlay.cost, times) if overlay.cost else recipe.cost,
        trial=recipe.trial or overlay.trial,
    )


def _extended(extension: Extension, additions: Sequence[Extension]) -> Extension:
    for more in (each for each in additions if each.path == extension.path):
        extension = replace(
            extension,
            sources=extension.sources + more.sources,
            flags=extension.flags + more.flags,
            link=extension.link + more.link,
        )
    return extension


def _total(cost: Cost, more: Cost, times: float) -> Cost:
    weights = {pattern: round(weight * times, 2) for pattern, weight in more.weights.items()}
    return Cost(
        cpu_s=cost.cpu_s + round(more.cpu_s * times),
        job_mb=max(cost.job_mb, more.job_mb),
        disk_mb=cost.disk_mb + more.disk_mb,
        steps=cost.steps + more.steps,
        # The first pattern that matches counts.
        weights=weights | cost.weights | weights,
    )
