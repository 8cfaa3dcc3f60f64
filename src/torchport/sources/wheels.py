"""Finds a target's wheels on a package index. pip cannot: it judges dependencies by the machine that it runs on."""

from __future__ import annotations

import email
import json
import os
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchport.errors import DownloadError, InputError
from torchport.formats.records import from_stored, read_json, read_text
from torchport.formats.requirements import applies, full_python
from torchport.formats.tags import tag_problems
from torchport.formats.versions import matches
from torchport.model.artifact import Artifact
from torchport.model.site import MANIFEST_NAME, Site
from torchport.model.target import Target
from torchport.sources.mirrors import without_passwords

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

_MANIFEST_LIMIT_MIB = 8


def index_address(typed: str) -> str:
    """A folder becomes a file: address, and a page's address that of its folder."""
    if os.path.isdir(typed):
        return Path(typed).resolve().as_uri()
    address = re.sub(rf"(?<=/)(index\.html|{re.escape(MANIFEST_NAME)})$", "", typed.strip().partition("#")[0])
    try:
        parts = urlsplit(address)
        usable = parts.hostname if parts.scheme in ("http", "https") else parts.scheme == "file"
    except ValueError:
        usable = False
    if not usable or (address.startswith("file:") and not os.path.isdir(_local_path(address))):
        raise InputError(
            f"{without_passwords(typed)!r} is neither a folder nor the address of an index.",
            "An address starts with http://, https:// or file://.",
        )
    return address


def site_at(index: str) -> Site | None:
    """None if `publish` did not write it."""
    address = f"{index.rstrip('/')}/{MANIFEST_NAME}"
    if address.startswith("file:"):
        path = _local_path(address)
        return from_stored(read_json(path), Site, path) if path.exists() else None
    try:
        with requests.get(address, stream=True, timeout=(15, 120)) as reply:
            # Other indexes answer an unknown name with a refusal or with a page.
            if 400 <= reply.status_code < 500:
                return None
            reply.raise_for_status()
            body = bytearray()
            for block in reply.iter_content(1 << 16):
                body += block
                if len(body) > _MANIFEST_LIMIT_MIB << 20:
                    raise _unusable(address, f"it is larger than the limit of {_MANIFEST_LIMIT_MIB} MiB")
    except (requests.RequestException, ValueError):
        raise _unreadable(index) from None
    if body.lstrip().startswith(b"<") or not body.strip():
        return None
    try:
        return from_stored(json.loads(body), Site, Path(MANIFEST_NAME))
    except (ValueError, RecursionError) as error:
        raise _unusable(address, f"it is not valid JSON: {error}") from None


def _unusable(address: str, why: str) -> DownloadError:
    return DownloadError(f"Cannot use {without_passwords(address)}: {why}.", "Ask the site's owner to upload it again.")


def _local_path(address: str) -> Path:
    return Path(url2pathname(urlsplit(address).path))


def _unreadable(index: str) -> DownloadError:
    return DownloadError(f"Could not read the index {without_passwords(index)}.", "Check the network and the address.")


def _files_on(index: str, project: str) -> list[DistributionPackage]:
    try:
        import pypi_simple
    except ImportError:
        raise InputError(
            "This machine can read only the sites that `torchport publish` writes.",
            "For other indexes, plan on an x86-64 or 64-bit Arm machine.",
        ) from None

    try:
        if index.startswith("file:"):
            address = f"{index.rstrip('/')}/{project}/"
            page = _local_path(address) / "index.html"
            return (
                pypi_simple.ProjectPage.from_html(project, read_text(page), address).packages if page.exists() else []
            )
        with pypi_simple.PyPISimple(index) as client:
            return client.get_project_page(project, timeout=120).packages
    except pypi_simple.NoSuchProjectError:
        return []
    except (requests.RequestException, ValueError) as error:
        if isinstance(error, requests.HTTPError) and error.response is not None and error.response.status_code == 403:
            return []  # PyTorch's index says this of a project that it lacks.
        raise _unreadable(index) from None


def wheels_on(index: str, project: str, target: Target) -> list[tuple[Version, Artifact]]:
    """Those that fit the target, the newest first."""
    found = []
    for file in _files_on(index, project):
        try:
            _, version, build, tags = parse_wheel_filename(file.filename)
            fits = not tag_problems(tags, target) and matches(full_python(target), file.requires_python or "")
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
    given: Sequence[Path] = (),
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
    return [each for each in declared if applies(each, target, extra)]
