"""Which part of a wheel's tags keeps it off a target."""

import re
from collections.abc import Iterable

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torchport.errors import InputError
from torchport.formats.versions import is_older, minor, numbers
from torchport.model.answers import Code
from torchport.model.target import Target

Problem = tuple[Code, str]
_LEGACY = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
_PLATFORM = re.compile(r"(?:linux|manylinux\d+|(?:many|musl)linux_\d+_\d+)_(\w+)")
ARCH_SPELLINGS = {"arm64": "aarch64", "amd64": "x86_64", "armhf": "armv7l", "armv7": "armv7l", "ppc64el": "ppc64le"}


def parts_of_name(file_name: str) -> tuple[str, str, frozenset[Tag]]:
    """A wheel's package, version and tags."""
    try:
        name, version, _, tags = parse_wheel_filename(file_name)
    except InvalidWheelFilename:
        raise InputError(
            f"{file_name} is not the name of a wheel, so pip refuses it.", "Give it back its name, or move it away."
        ) from None
    return name, str(version), tags


def glibc_of(platform: str) -> str | None:
    if found := re.match(r"manylinux_(\d+)_(\d+)_", platform):
        return f"{found[1]}.{found[2]}"
    return _LEGACY.get(platform.partition("_")[0])


def tag_problems(tags: Iterable[Tag], target: Target) -> list[Problem]:
    """Those of the tag that comes nearest. What the target leaves unknown is no problem."""
    candidates = [
        [*_python_problems(tag, target), *_platform_problems(tag.platform, target)] for tag in sorted(tags, key=str)
    ]
    return min(candidates, key=len)


def _python_problems(tag: Tag, target: Target) -> list[Problem]:
    if target.python is None:
        return []
    has = numbers(minor(target.python))
    found = re.fullmatch(r"(cp|py)(\d)(\d*)", tag.interpreter)
    if found is None or tag.abi.endswith("t"):
        return [
            ("python-mismatch", f"it is for {tag.interpreter}-{tag.abi}, and the target has CPython {target.python}")
        ]
    wanted = (int(found[2]), int(found[3] or 0))
    any_later = found[1] == "py" or tag.abi == "abi3"
    if wanted == has or (any_later and wanted[0] == has[0] and wanted <= has):
        return []
    return [("python-mismatch", f"it is for Python {wanted[0]}.{wanted[1]}, and the target has {target.python}")]


def _platform_problems(platform: str, target: Target) -> list[Problem]:
    if platform == "any":
        return []
    found = _PLATFORM.fullmatch(platform)
    libc, other = ("musl", "many") if target.has_musl else ("glibc", "musl")
    if found is None or platform.startswith(other):
        return [("wrong-architecture", f"it is for {platform}, not for Linux with {libc}")] if target.arch else []
    if right := ARCH_SPELLINGS.get(found[1]):
        return [("wrong-architecture", f"{platform} is not a tag that pip knows: it should end in {right}")]
    problems: list[Problem] = []
    if target.arch not in (None, found[1]):
        problems.append(("wrong-architecture", f"it is for {found[1]}, and the target's userland is {target.arch}"))
    if (glibc := glibc_of(platform)) and is_older(target.glibc, glibc):
        problems.append(("glibc-too-old", f"its tag needs glibc {glibc}, and the target has {target.glibc}"))
    return problems
