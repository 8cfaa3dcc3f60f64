"""How one package is built. docs/contributing.md explains each key."""

import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Literal

from torchport.repositories.artifact import Artifacts

CUDA = "cuda"
FUSED_ATTENTION = "fused-attention"
UNBATCHED = ".unbatched.patch"
"""Ends the name of a patch that the IR equivalence check leaves out. The files that it reaches are compiled alone."""


def _check_inside(*names: str) -> None:
    for path in map(PurePosixPath, names):
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"{path} leads outside the source tree")


@dataclass(frozen=True)
class Source:
    places: Artifacts
    into: str = "."
    take: str = "*"
    """A pattern for the folder of the archive to use."""

    def __post_init__(self) -> None:
        _check_inside(self.into, self.take)


@dataclass(frozen=True)
class Extension:
    path: str
    """Where it goes in the wheel. `{suffix}` is the target Python's suffix."""
    sources: tuple[str, ...]
    flags: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    precompile: tuple[str, ...] = ()
    """Headers that are read once, ahead of every C++ file."""


@dataclass(frozen=True)
class WheelInfo:
    summary: str
    licence: str
    requires: tuple[str, ...] = ()
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    checks: tuple[str, ...] = ()
    """The suites under on_target/checks that test it."""


@dataclass(frozen=True)
class SdkInfo:
    name: str
    targets: tuple[str, ...]
    """In place of the recipe's, when no wheel is wanted."""
    take: tuple[str, ...]
    """From the package's folder in its prefix."""
    host_needs: tuple[str, ...] = ()
    prepare: tuple[str, ...] = ()
    """A command of those, to run in the example's folder."""

    def __post_init__(self) -> None:
        _check_inside(self.name, *self.take)


@dataclass(frozen=True)
class Cost:
    """Measured on a reference machine. It steers estimates, never results."""

    cpu_s: float = 10
    job_mb: int = 300
    disk_mb: int = 50
    steps: int = 0
    """How often a Makefile runs the compiler, for progress."""
    weights: dict[str, float] = field(default_factory=dict)
    """Relative costs of Ninja's outputs, by the first pattern that matches."""


@dataclass(frozen=True)
class Overlay:
    """What a recipe adds for one instruction set, or for a feature such as CUDA."""

    options: dict[str, str] = field(default_factory=dict)
    patches: dict[str, str] = field(default_factory=dict)
    compiled_out: tuple[str, ...] = ()
    python: str | None = None
    """In place of the recipe's."""
    fragile: tuple[str, ...] = ()
    not_compiled: tuple[str, ...] = ()
    """Those of the recipe's preflight files that its build leaves out."""
    patch_folders: tuple[str, ...] = ()
    """Those under `patches` that it shares with other instruction sets. They apply before its own."""
    compiled_in: tuple[str, ...] = ()
    """Those of the `compiled_out` so far that no longer hold."""
    sources: tuple[Source, ...] = ()
    targets: tuple[str, ...] = ()
    expect: dict[str, tuple[str, ...]] = field(default_factory=dict)
    extensions: tuple[Extension, ...] = ()
    """Each adds to the recipe's extension of that path."""
    licences: tuple[str, ...] = ()
    sdk_targets: tuple[str, ...] = ()
    sdk_take: tuple[str, ...] = ()
    cost: Cost | None = None
    """Beyond the recipe's."""
    trial: bool = False


@dataclass(frozen=True)
class Project:
    """The user's own extension, which takes the place of a recipe's sources."""

    folder: str
    files: dict[str, str]
    """The SHA-256 of each."""
    snapshot: str
    """The key of those files and of what its setup.py made of them."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]+", self.snapshot):
            raise ValueError("snapshot must be hexadecimal digits")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    version: str
    builder: Literal["cmake", "meson", "make", "extension", "project"]
    python: str | None = None
    """The Pythons that it supports. None for a library that uses no Python."""
    needs: tuple[str, ...] = ()
    host_needs: tuple[str, ...] = ()
    system_needs: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    sources: tuple[Source, ...]
    project: Project | None = None
    patches: dict[str, str] = field(default_factory=dict)
    edits: dict[str, str | None] = field(default_factory=dict)
    """The user's own text for files of the first source, before the patches. None removes a file."""
    options: dict[str, str] = field(default_factory=dict)
    overlays: dict[str, Overlay] = field(default_factory=dict)
    targets: tuple[str, ...] = ()
    fragile: tuple[str, ...] = ()
    expect: dict[str, tuple[str, ...]] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    extensions: tuple[Extension, ...] = ()
    licences: tuple[str, ...]
    compiled_out: tuple[str, ...] = ()
    wheel: WheelInfo | None = None
    sdk: SdkInfo | None = None
    cost: Cost = Cost()
    trial: bool = False
    """Its whole build has not been shown to work."""
    features: tuple[str, ...] = ()
    """The overlays that it has had, beside its instruction set's."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.+!-]*", self.label):
            raise ValueError(f"{self.label!r} is not a package's name and version")
        _check_inside(*self.edits)

    @property
    def label(self) -> str:
        return f"{self.name}-{self.version}"

    @property
    def uses_cuda(self) -> bool:
        return CUDA in self.features

    @property
    def caution(self) -> str | None:
        added = " with fused attention" if FUSED_ATTENTION in self.features else " with this CUDA" * self.uses_cuda
        what = self.label + added
        return f"The recipe for {what} has never been built to its end, and may fail." if self.trial else None

    @property
    def as_checked(self) -> "Recipe":
        """With the source that the IR equivalence check reads."""
        patches = {name: text for name, text in self.patches.items() if not name.endswith(UNBATCHED)}
        return replace(self, edits={}, patches=patches)

    @property
    def unchecked_files(self) -> list[str]:
        """Those that differ from `as_checked`."""
        unbatched = "".join(text for name, text in self.patches.items() if name.endswith(UNBATCHED))
        return [*self.edits, *re.findall(r"^\+\+\+ b/(\S+)", unbatched, re.M)]

    @property
    def need_names(self) -> list[str]:
        return [need.partition("==")[0] for need in self.needs]
