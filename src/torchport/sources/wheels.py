"""Finds a target's wheels on a package index. pip cannot: it judges dependencies by the machine that it runs on."""

import email
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import requests
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchport.errors import DownloadError
from torchport.formats.requirements import applies, full_python
from torchport.formats.tags import tag_problems
from torchport.formats.versions import matches
from torchport.model.artifact import Link
from torchport.model.target import Target
from torchport.sources.download import Downloader
from torchport.sources.indexes import files_on


class NoWheel(DownloadError):
    """The indexes answered, and have none for the target."""

    def __init__(self, project: str, limits: SpecifierSet) -> None:
        message = f"No index has a wheel of {project}{limits} for the target."
        super().__init__(message, "Check pip's `index-url`, or try another --torch.")
        self.project = project


def wheels_on(
    session: requests.Session, index: str, project: str, target: Target, *, required: bool = False
) -> list[tuple[Version, Link]]:
    """Those that fit the target, the newest first."""
    found = []
    for file in files_on(session, index, project, required=required):
        try:
            _, version, build, tags = parse_wheel_filename(file.filename)
            fits = not tag_problems(tags, target) and matches(full_python(target), file.requires_python or "")
        except (InvalidWheelFilename, InvalidSpecifier):
            continue
        if fits and not file.is_yanked and not version.is_prerelease:
            found.append((version, build, Link(file.url, file.filename, file.digests.get("sha256", "").lower())))
    return [(version, link) for version, _, link in sorted(found, key=lambda each: each[:2], reverse=True)]


def collect(
    requirements: Sequence[str],
    indexes: Sequence[str],
    target: Target,
    downloader: Downloader,
    *,
    skip: Callable[[str], bool] = lambda _: False,
    given: Sequence[Path] = (),
    fetch: Callable[[Link], Path] | None = None,
) -> list[Path]:
    """The newest wheel that meets every limit seen so far, for each requirement and all that they need.

    The wheels that are `given` are required as they are.
    """
    limits: dict[str, SpecifierSet] = {}
    chosen = {name: (version, path) for path in given for name, version, _, _ in [parse_wheel_filename(path.name)]}
    seen: set[tuple[Path, str]] = set()
    pinned = [f"{name}=={version}" for name, (version, _) in chosen.items()]
    pending = [Requirement(text) for text in (*pinned, *requirements)]
    while pending:
        requirement = pending.pop(0)
        name = canonicalize_name(requirement.name)
        if skip(name):
            continue
        limits[name] = limits.get(name, SpecifierSet()) & requirement.specifier
        if name not in chosen or chosen[name][0] not in limits[name]:
            offers = (
                offer
                for index in indexes
                for offer in wheels_on(downloader.session, index, name, target)
                if offer[0] in limits[name]
            )
            if (offer := next(offers, None)) is None:
                raise NoWheel(name, limits[name])
            chosen[name] = (offer[0], (fetch or downloader.linked)(offer[1]))
        for extra in ("", *requirement.extras):
            if (chosen[name][1], extra) not in seen:
                seen.add((chosen[name][1], extra))
                pending += _dependencies(chosen[name][1], target, extra)
    return [path for _, path in chosen.values()]


def _dependencies(wheel: Path, target: Target, extra: str) -> list[Requirement]:
    with zipfile.ZipFile(wheel) as archive:
        name = min((name for name in archive.namelist() if name.endswith(".dist-info/METADATA")), key=len)
        declared = map(Requirement, email.message_from_bytes(archive.read(name)).get_all("Requires-Dist", []))
    return [each for each in declared if applies(each, target, extra)]
