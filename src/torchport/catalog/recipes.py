"""Finds recipes, and puts a stack of them in the order of building."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchport.catalog import data
from torchport.catalog.overlays import Features, with_overlays
from torchport.errors import InputError
from torchport.formats.records import from_plain, read_text, read_toml
from torchport.formats.versions import matches
from torchport.model.artifact import Artifact, Artifacts
from torchport.model.recipe import Overlay, Recipe
from torchport.model.upstream import UpstreamSuite


def recipe_folders() -> dict[str, Path]:
    """By label. Those in TORCHPORT_RECIPES take the place of torchport's own."""
    own = Path(__file__).parent.parent / "recipes"
    extra = [Path(part).absolute() for part in os.environ.get("TORCHPORT_RECIPES", "").split(os.pathsep) if part]
    return {path.parent.name: path.parent for root in (own, *extra) for path in sorted(root.glob("*/recipe.toml"))}


def load_recipe(folder: Path) -> Recipe:
    path = folder / "recipe.toml"
    recipe = from_plain(read_toml(path), Recipe, path)
    if recipe.label != folder.name:
        raise InputError(f"{path} describes {recipe.label}.", "Give its folder that name.")
    overlays = {
        name: replace(overlay, patches=_overlay_patches(folder, name, overlay))
        for name, overlay in recipe.overlays.items()
    }
    return replace(recipe, patches=_patches_in(folder / "patches"), overlays=overlays)


def _overlay_patches(folder: Path, instruction_set: str, overlay: Overlay) -> dict[str, str]:
    patches: dict[str, str] = {}
    for name in overlay.patch_folders:
        if not (shared := _patches_in(folder / "patches" / name)):
            raise InputError(f"{folder / 'patches' / name} has no patch.", "Correct `patch_folders` in recipe.toml.")
        patches |= shared
    return patches | _patches_in(folder / "patches" / instruction_set)


def _patches_in(folder: Path) -> dict[str, str]:
    return {patch.name: read_text(patch) for patch in sorted(folder.glob("*.patch"))}


def recipe_versions(name: str) -> list[str]:
    return [label.rpartition("-")[2] for label in recipe_folders() if label.rpartition("-")[0] == name]


def recipes_named(name: str) -> list[Recipe]:
    """The newest first."""
    found = [load_recipe(folder) for label, folder in recipe_folders().items() if label.rpartition("-")[0] == name]
    return sorted(found, key=lambda recipe: Version(recipe.version), reverse=True)


def nearest_recipe(name: str, version: str) -> Recipe | None:
    """That version's, or else the newest."""
    known = recipes_named(name)
    return next((recipe for recipe in known if recipe.version == Version(version).public), known[0] if known else None)


def upstream_suite(recipe: Recipe) -> UpstreamSuite:
    """Today's, whatever the age of a lock, since causes are found after a build."""
    paths = {label: folder / "upstream.toml" for label, folder in recipe_folders().items()}
    known = {label: path for label, path in paths.items() if path.exists()}
    if recipe.label not in known:
        raise InputError(f"torchport cannot run the own tests of {recipe.label}.", f"It can for {', '.join(known)}.")
    return from_plain(read_toml(known[recipe.label]), UpstreamSuite, known[recipe.label])


def supports(recipe: Recipe, python: str) -> bool:
    return python in SpecifierSet(recipe.python or "")


def resolve_stack(
    wanted: str,
    python: str,
    instruction_set: str,
    kept: Mapping[str, str] | None = None,
    extras: Sequence[Recipe] = (),
    features: Features | None = None,
) -> tuple[list[Recipe], Artifacts]:
    """The recipes and the pure wheels that the requirement `wanted` and the `extras` lead to.

    `kept` has the version of each package that the system supplies. It gets no wheel, even if it is built for headers.
    """
    kept, features = kept or {}, features or {}
    recipes: dict[str, Recipe] = {}
    order: list[Recipe] = []
    wheels: dict[str, Artifact] = {}
    pure = data.pure_wheels()
    given = {extra.name: with_overlays(extra, instruction_set, features) for extra in extras}
    later = [wanted, *given]

    def add(text: str) -> None:
        requirement = Requirement(text)
        name = canonicalize_name(requirement.name)
        if requirement.marker and not requirement.marker.evaluate({"python_version": python, "extra": ""}):
            return
        if name in pure:
            wheels[name] = pure[name].for_python.get(python, pure[name].file)
            later.extend(pure[name].requires)
            version = parse_wheel_filename(wheels[name].filename)[1]
        else:
            if name not in recipes:
                recipe = recipes[name] = given.get(name) or _newest(requirement, python, instruction_set, features)
                for need in recipe.needs:
                    add(need)
                if set(recipe.need_names) - {each.name for each in order}:
                    raise InputError(f"{recipe.label} needs itself, by way of its `needs`.", "Correct the recipes.")
                order.append(recipe)
                later.extend((*recipe.companions, *(recipe.wheel.requires if recipe.wheel else ())))
            version = Version(recipes[name].version)
        if version not in requirement.specifier:
            raise InputError(
                f"A recipe needs {requirement}, but the stack has {name} {version}.", "Correct the recipe."
            )

    while later:
        requirement = Requirement(text := later.pop(0))
        if (has := kept.get(canonicalize_name(requirement.name))) is None:
            add(text)
        elif not matches(has, str(requirement.specifier)):
            raise InputError(
                f"The build needs {requirement}, and the system depends on its own {has}.", "Try another --torch."
            )
    return [replace(each, wheel=None) if each.name in kept else each for each in order], tuple(wheels.values())


def _newest(requirement: Requirement, python: str, instruction_set: str, features: Features) -> Recipe:
    known = [
        with_overlays(each, instruction_set, features) for each in recipes_named(canonicalize_name(requirement.name))
    ]
    for recipe in known:
        if recipe.version in requirement.specifier and supports(recipe, python):
            return recipe
    offers = ", ".join(f"{recipe.version} (Python {recipe.python})" for recipe in known)
    raise InputError(
        f"There is no recipe for {requirement} on Python {python}.",
        f"There are recipes for {offers}." if known else "Add one, as docs/recipes.md describes.",
    )


def torch_requirement(version: str | None) -> str:
    """For --torch, where 2.6 means any 2.6.x."""
    if version is None:
        return "torch"
    if not re.fullmatch(r"\d+(\.\d+){0,2}", version := version.strip().lstrip("vV"), re.ASCII):
        raise InputError(f"{version!r} is not a version of PyTorch.", "Write numbers and dots.")
    return f"torch=={version}.*"
