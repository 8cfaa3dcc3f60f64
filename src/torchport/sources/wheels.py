"""Finds a target's wheels on a package index. pip cannot: it judges dependencies by the machine that it runs on."""

import email
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import pypi_simple
import requests
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchport.errors import DownloadError
from torchport.formats.tags import tag_problems
from torchport.formats.versions import matches, minor
from torchport.model.artifact import Artifact
from torchport.model.target import Target
from torchport.sources.mirrors import without_passwords


def wheels_on(index: str, project: str, target: Target) -> list[tuple[Version, Artifact]]:
    """Those that fit the target, the newest first."""
    try:
        with pypi_simple.PyPISimple(index) as client:
            files = client.get_project_page(project, timeout=120).packages
    except pypi_simple.NoSuchProjectError:
        return []
    except (requests.RequestException, ValueError) as error:
        if isinstance(error, requests.HTTPError) and error.response is not None and error.response.status_code == 403:
            return []  # PyTorch's index says this of a project that it lacks.
        raise DownloadError(
            f"Could not read the index {without_passwords(index)}.", "Check the network and the address."
        ) from None
    found = []
    for file in files:
        try:
            _, version, build, tags = parse_wheel_filename(file.filename)
            fits = not tag_problems(tags, target) and matches(_full_python(target), file.requires_python or "")
        except (InvalidWheelFilename, InvalidSpecifier):
            continue
        if fits and not file.is_yanked and not version.is_prerelease and "sha256" in file.digests:
            found.append((version, build, Artifact("url", file.url, file.digests["sha256"])))
    return [(version, artifact) for version, _, artifact in sorted(found, key=lambda each: each[:2], reverse=True)]


def collect(
    requirements: Sequence[str],
    indexes: Sequence[str],
    target: Target,
    fetch: Callable[[Artifact], Path],
    skip: set[str],
) -> list[Path]:
    """The newest wheel that meets every limit seen so far, for each requirement and all that they need."""
    limits: dict[str, SpecifierSet] = {}
    chosen: dict[str, tuple[Version, Path]] = {}
    seen: set[tuple[Path, str]] = set()
    pending = [Requirement(text) for text in requirements]
    while pending:
        requirement = pending.pop(0)
        name = canonicalize_name(requirement.name)
        if name in skip:
            continue
        limits[name] = limits.get(name, SpecifierSet()) & requirement.specifier
        if name not in chosen or chosen[name][0] not in limits[name]:
            offers = (
                offer for index in indexes for offer in wheels_on(index, name, target) if offer[0] in limits[name]
            )
            if (offer := next(offers, None)) is None:
                raise DownloadError(
                    f"No index has a wheel of {name}{limits[name]} for the target.", "Try another --torch."
                )
            chosen[name] = (offer[0], fetch(offer[1]))
        for extra in ("", *requirement.extras):
            if (chosen[name][1], extra) not in seen:
                seen.add((chosen[name][1], extra))
                pending += _dependencies(chosen[name][1], target, extra)
    return [path for _, path in chosen.values()]


def _dependencies(wheel: Path, target: Target, extra: str) -> list[Requirement]:
    with zipfile.ZipFile(wheel) as archive:
        name = min((name for name in archive.namelist() if name.endswith(".dist-info/METADATA")), key=len)
        declared = map(Requirement, email.message_from_bytes(archive.read(name)).get_all("Requires-Dist", []))
    environment = {
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "platform_machine": target.arch or "",
        "python_version": minor(target.python or ""),
        "python_full_version": _full_python(target),
        "extra": extra,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }
    return [each for each in declared if each.marker is None or each.marker.evaluate(environment)]


def _full_python(target: Target) -> str:
    """With no patch number, take a late one, as systems have."""
    python = target.python or ""
    return python if python.count(".") == 2 else f"{python}.9"
