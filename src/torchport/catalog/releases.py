"""What is known about official releases."""

import functools
import json
from typing import Any

from torchport.catalog import data
from torchport.formats.versions import is_older, matches, minor, numbers
from torchport.model.releases import Facts, When
from torchport.model.target import Target


@functools.cache
def facts() -> Facts:
    return data.load("releases", Facts)


@functools.cache
def _index() -> Any:
    return json.loads((data.DATA / "index.json").read_text())


def index_date() -> str:
    return str(_index()["date"])


def versions(project: str) -> list[str]:
    """The newest first."""
    return [each for each in _index()[project] if project != "torch" or minor(each) in facts().series]


def pythons_of(project: str, version: str, arch: str | None) -> dict[str, str]:
    """The glibc that each Python's wheel is tagged with."""
    by_glibc = _index()[project].get(version, {}).get(arch, {})
    return {python: glibc for glibc, pythons in by_glibc.items() for python in pythons.split()}


def tagged_glibc(project: str, version: str, target: Target) -> str | None:
    """None if there is no wheel for the target's architecture and Python."""
    has = numbers(minor(target.python or ""))
    for python, glibc in pythons_of(project, version, target.arch).items():
        if numbers(python) == has or (python.endswith("+") and numbers(python) <= has):
            return glibc
    return None


def has_wheel(project: str, version: str, target: Target) -> bool:
    glibc = tagged_glibc(project, version, target)
    return glibc is not None and not is_older(target.glibc, glibc)


def holds(when: When, target: Target, torch: str | None = None, cuda: str | None = None) -> bool:
    return (
        (not when.arch or target.arch in when.arch.split())
        and when.system in ("", target.system)
        and (not when.lacks or target.lacks(when.lacks))
        and when.page_size in (0, target.page_size)
        and (not when.gpu_below or any(is_older(gpu.capability, when.gpu_below) for gpu in target.gpus))
        and matches(torch, when.torch)
        and matches(cuda, when.cuda)
        and matches(target.python, when.python)
        and matches(target.glibc, when.glibc)
    )
