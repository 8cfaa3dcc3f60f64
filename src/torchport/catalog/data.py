"""The data files that ship with torchport."""

import difflib
import fnmatch
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from torchport.errors import InputError
from torchport.formats.records import from_plain, read_toml
from torchport.model.artifact import Artifact
from torchport.model.cuda import CudaRelease
from torchport.model.machine import Architecture, Board, CpuModel, InstructionSet, System

T = TypeVar("T")
DATA = Path(__file__).parent.parent / "data"


@dataclass(frozen=True)
class FromDebian:
    system: str
    packages: tuple[str, ...]


@dataclass(frozen=True)
class Platform:
    tools: tuple[str, ...]
    sandbox: tuple[str, ...]
    cuda_host_compiler: tuple[str, ...]
    emulator: FromDebian
    large_page_emulator: FromDebian
    programs_system: str
    distributor: tuple[str, ...]
    sysroot: tuple[str, ...]
    cross_sysroot: tuple[str, ...]
    python_headers: tuple[str, ...]
    test_root: tuple[str, ...]
    kept_package: str
    bundle_python: tuple[str, ...]
    bundle_c: tuple[str, ...]
    preinstalled: dict[str, dict[str, str]]
    page_sizes: dict[str, tuple[int, ...]]
    system_libraries: tuple[str, ...]


@dataclass(frozen=True)
class PureWheel:
    file: Artifact
    requires: tuple[str, ...] = ()
    for_python: dict[str, Artifact] = field(default_factory=dict)


def load(name: str, kind: type[T]) -> T:
    path = DATA / f"{name}.toml"
    return from_plain(read_toml(path), kind, path)


@functools.cache
def boards() -> dict[str, Board]:
    return load("boards", dict[str, Board])


@functools.cache
def cpus() -> dict[str, CpuModel]:
    return load("cpus", dict[str, CpuModel])


@functools.cache
def systems() -> dict[str, System]:
    return load("systems", dict[str, System])


@functools.cache
def instruction_sets() -> dict[str, InstructionSet]:
    return load("instruction_sets", dict[str, InstructionSet])


@functools.cache
def architectures() -> dict[str, Architecture]:
    return load("architectures", dict[str, Architecture])


@functools.cache
def cuda_releases() -> tuple[CudaRelease, ...]:
    """The newest first."""
    return load("cuda", dict[str, tuple[CudaRelease, ...]])["releases"]


def canaries(arch: str) -> dict[str, str]:
    return load("canaries", dict[str, dict[str, str]]).get(arch, {})


@functools.cache
def platform() -> Platform:
    return load("platform", Platform)


def pure_wheels() -> dict[str, PureWheel]:
    return load("wheels", dict[str, PureWheel])


def install_command(libraries: Iterable[str], system: str | None) -> str | None:
    """One command for those of `libraries` whose package is known."""
    installer = systems()[system].installer if system else "apt"
    known = load("libraries", dict[str, dict[str, str]])
    packages = [
        names[installer]
        for library in libraries
        for pattern, names in known.items()
        if fnmatch.fnmatchcase(library, pattern) and installer in names
    ]
    return f"sudo {installer} install {' '.join(dict.fromkeys(packages))}" if packages else None


def known_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The catalog's spelling of `name`, or an error with the nearest names."""
    names = list(known)
    wanted = name.strip().lower()
    if wanted in names:
        return wanted
    near = difflib.get_close_matches(wanted, names, 3, 0.5)
    hint = f"Did you mean {' or '.join(near)}?" if near else f"The known ones are {', '.join(names)}."
    raise InputError(f"There is no {kind} called {name!r}.", hint)
