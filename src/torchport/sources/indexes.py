"""Reads a package index, and tells one that lacks a project from one that is broken."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests

from torchport.errors import DownloadError, InputError
from torchport.formats.records import from_stored, read_json, read_text
from torchport.model.site import MANIFEST_NAME, Site
from torchport.passwords import without_login
from torchport.sources.web import TIMEOUT_S, cause_of, check_login

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

_MANIFEST_LIMIT_MIB = 8
# Hosts of static files say either of a page that they lack.
_ABSENT = (403, 404, 410)


def index_address(typed: str) -> str:
    """A folder becomes a file: address, and a page's address that of its folder."""
    if os.path.isdir(typed):
        return Path(typed).resolve().as_uri()
    check_login(typed.strip())
    address = re.sub(rf"(?<=/)(index\.html|{re.escape(MANIFEST_NAME)})$", "", typed.strip().partition("#")[0])
    try:
        parts = urlsplit(address)
        usable = parts.hostname if parts.scheme in ("http", "https") else parts.scheme == "file"
    except ValueError:
        usable = False
    if not usable or (address.startswith("file:") and not os.path.isdir(local_path(address))):
        raise InputError(
            f"{without_login(typed.strip())!r} is neither a folder nor the address of an index.",
            "An address starts with http://, https:// or file://.",
        )
    return address


def local_path(address: str) -> Path:
    return Path(url2pathname(urlsplit(address).path))


def site_at(session: requests.Session, index: str) -> Site | None:
    """None if `publish` did not write it."""
    address = f"{index.rstrip('/')}/{MANIFEST_NAME}"
    if address.startswith("file:"):
        path = local_path(address)
        return from_stored(read_json(path), Site, path) if path.exists() else None
    body = bytearray()
    try:
        with session.get(address, stream=True, timeout=TIMEOUT_S) as reply:
            # Other indexes answer an unknown name with a refusal or with a page.
            if reply.status_code in (400, *_ABSENT):
                return None
            reply.raise_for_status()
            for block in reply.iter_content(1 << 16):
                body += block
                if len(body) > _MANIFEST_LIMIT_MIB << 20:
                    break
    except (requests.RequestException, ValueError, DownloadError) as error:
        raise _unreadable(index, *cause_of(error)) from None
    if len(body) > _MANIFEST_LIMIT_MIB << 20:
        raise _unusable(address, f"it is larger than the limit of {_MANIFEST_LIMIT_MIB} MiB")
    if body.lstrip().startswith(b"<") or not body.strip():
        return None
    try:
        return from_stored(json.loads(body), Site, Path(MANIFEST_NAME))
    except (ValueError, RecursionError) as error:
        raise _unusable(address, f"it is not valid JSON: {error}") from None


def files_on(
    session: requests.Session, index: str, project: str, *, required: bool = False
) -> list[DistributionPackage]:
    """With `required`, an index that has no page for the project is taken to be broken."""
    try:
        import pypi_simple
    except ImportError:
        raise InputError(
            "This machine can read only the sites that `torchport publish` writes.",
            "For other indexes, plan on an x86-64 or 64-bit Arm machine.",
        ) from None

    check_login(index)
    address = f"{index.rstrip('/')}/{project}/"
    if address.startswith("file:"):
        folder = local_path(address)
        if (folder / "index.html").exists():
            return pypi_simple.ProjectPage.from_html(project, read_text(folder / "index.html"), address).packages
        if required:
            raise _unreadable(
                index, f"it has no {project}/index.html", "Name the folder that `torchport publish` wrote."
            )
        return []
    try:
        reply = session.get(address, timeout=TIMEOUT_S, headers={"Accept": pypi_simple.ACCEPT_ANY})
        if required or reply.status_code not in _ABSENT:
            reply.raise_for_status()
    except (requests.RequestException, ValueError, DownloadError) as error:
        cause, hint = cause_of(error)
        raise _unreadable(index, f"asked for {project}, {cause}", hint) from None
    if reply.status_code in _ABSENT:
        # A 403 means "no such project" only on an index that shows others, as PyTorch's does.
        if reply.status_code == 403:
            files_on(session, index, "torch", required=True)
        return []
    try:
        page = pypi_simple.ProjectPage.from_response(reply, project)
        is_a_listing = page.repository_version or re.search("Links for|Index of|Directory listing", reply.text)
        if is_a_listing or any(file.project for file in page.packages):
            return page.packages
    except ValueError:
        pass
    raise _unreadable(
        index,
        f"asked for {project}, it sent a page that lists no files, such as a login page",
        "Open the address in a browser. If it wants a login, put your user name and token in ~/.netrc.",
    )


def _unusable(address: str, why: str) -> DownloadError:
    return DownloadError(f"Cannot use {address}: {why}.", "Ask the site's owner to upload it again.")


def _unreadable(index: str, cause: str, hint: str) -> DownloadError:
    return DownloadError(f"Could not read the index {without_login(index)}: {cause}.", hint)
