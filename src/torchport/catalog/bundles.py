"""What a program in a bundle sees of a target."""

from dataclasses import replace

from torchport.catalog import data
from torchport.catalog.buildable import debians_for
from torchport.formats.versions import is_older
from torchport.model.machine import System
from torchport.model.target import Target

# Its loader can start a program under another name, which is how Python comes to know the launcher as itself.
_OLDEST_GLIBC = "2.33"


def insides_of(target: Target) -> list[Target]:
    """The target with each Python that a bundle can bring, the oldest first."""
    return [_inside(target, debian) for debian in debians_for(target)]


def debians_of(inside: Target) -> tuple[System, System]:
    """The one that supplies the Python, and the one that supplies the C library."""
    debians = debians_for(inside)
    python = next(each for each in debians if each.python == inside.python)
    return python, next(each for each in debians if each.glibc == inside.glibc)


def kernel_of(target: Target) -> str | None:
    return target.kernel or (data.systems()[target.system].kernel if target.system else None)


def _inside(target: Target, debian: System) -> Target:
    # The system's own modules for user names and its GPU driver are loaded too, so never less than it has.
    floors = (_OLDEST_GLIBC, debian.glibc, target.glibc or "0")
    debians = debians_for(target)
    c = next((each for each in debians if not any(is_older(each.glibc, floor) for floor in floors)), debians[-1])
    bare = replace(target, interpreter=None, venv=None, externally_managed=None, pip=None, numpy=None)
    return replace(bare, python=debian.python, glibc=c.glibc, libstdcxx=c.libstdcxx)
