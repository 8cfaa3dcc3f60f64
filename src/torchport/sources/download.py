"""Fetches pinned files into the cache, from the first place that has them."""

import functools
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import requests

from torchport.errors import DownloadError
from torchport.events import Note, Step
from torchport.model.artifact import Artifact, Link
from torchport.sources import apt
from torchport.sources.indexes import files_on, local_path
from torchport.sources.mirrors import Mirrors, conda_channel
from torchport.sources.pip_settings import python_indexes
from torchport.sources.web import TIMEOUT_S, cause_of, new_session
from torchport.system.cache import Cache
from torchport.system.files import atomic_file, sha256_of

_FAILURES = (requests.RequestException, FileNotFoundError, DownloadError)
Failures = list[tuple[str, str]]
"""For each place that was tried: what happened there, and the next step."""


class Downloader:
    def __init__(self, cache: Cache, mirrors: Mirrors) -> None:
        self.cache = cache
        self.mirrors = mirrors
        self._debian: list[str] = []
        self._more_debian = mirrors.debian()

    @functools.cached_property
    def session(self) -> requests.Session:
        return new_session(self.cache.listener)

    def _path(self, artifact: Artifact) -> Path:
        return self.cache.root / "downloads" / artifact.sha256[:32] / artifact.filename

    def has(self, artifact: Artifact) -> bool:
        return self._path(artifact).exists()

    def ensure(self, places: Sequence[Artifact]) -> Artifact:
        """Has one of `places` in the cache, and says which."""
        for place in places:
            if self.has(place):
                return place
        self.cache.listener(Step(f"Downloading {places[0].filename}"))
        failures: Failures = []
        for place in places:
            if self._download(place, failures):
                if not place.tried:
                    self.cache.listener(Note(f"{places[0].filename} is gone. Using {place.path}, which is untried."))
                return place
        mirrors = ["Or name another mirror with --mirror or --archive-mirror."] * (places[0].origin == "debian")
        raise DownloadError(
            "\n".join([f"Could not download {places[0].filename}:", *(f"  {what}" for what, _ in failures)]),
            " ".join([failures[0][1], *mirrors]),
        )

    def linked(self, link: Link) -> Path:
        """A wheel that has no hash is fetched every time, since nothing says that it is the same."""
        if re.fullmatch("[0-9a-f]{64}", link.sha256):
            return self.file(Artifact("url", link.address, link.sha256))
        self.cache.listener(Step(f"Downloading {link.filename}, for which the index gives no hash"))
        with tempfile.TemporaryDirectory(dir=self.cache.scratch()) as scratch:
            try:
                self._save(link.address, fetched := Path(scratch, "wheel"), {})
                if not zipfile.is_zipfile(fetched):
                    raise DownloadError("it is cut off, or is no wheel", "The server may have sent a login page.")
            except _FAILURES as error:
                cause, hint = cause_of(error)
                raise DownloadError(f"Could not download {link.address}: {cause}.", hint) from None
            path = self._path(Artifact("url", link.filename, sha256_of(fetched)))
            path.parent.mkdir(parents=True, exist_ok=True)
            return fetched.replace(path)

    def file(self, *places: Artifact) -> Path:
        """The file, with its hash checked now."""
        place = self.ensure(places)
        if sha256_of(self._path(place)) != place.sha256:
            self.cache.listener(Note(f"The cached {place.filename} has the wrong hash, so it is fetched again."))
            self._path(place).unlink()
            place = self.ensure(places)
        return self._path(place)

    def _download(self, artifact: Artifact, failures: Failures) -> bool:
        for address in self._addresses(artifact, failures):
            try:
                with atomic_file(self._path(artifact)) as partial:
                    self._save(address, partial, self._apt_proxies() if artifact.origin == "debian" else {})
                    if (found := sha256_of(partial)) != artifact.sha256:
                        raise DownloadError(f"wrong hash: its SHA-256 is {found}, not {artifact.sha256}")
                return True
            except _FAILURES as error:
                cause, hint = cause_of(error)
                failures.append((f"{address}: {cause}", hint))
        return False

    def _addresses(self, artifact: Artifact, failures: Failures) -> Iterator[str]:
        path = quote(artifact.path, safe="/+~")
        if artifact.origin == "debian":
            yield from (f"{mirror}/{path}" for mirror in self._debian)
            for mirror in self._more_debian:
                self._debian.append(mirror)
                yield f"{mirror}/{path}"
        elif artifact.origin == "conda":
            yield f"{conda_channel()}/{path}"
        elif artifact.origin == "pypi":
            yield from self._index_addresses(artifact, failures)
        else:
            yield artifact.path

    def _index_addresses(self, artifact: Artifact, failures: Failures) -> Iterator[str]:
        for index in python_indexes():
            try:
                files = files_on(self.session, index, artifact.path.split("/")[0])
            except DownloadError as error:
                failures.append((error.message, error.hint))
                continue
            if not (found := [file.url for file in files if file.filename == artifact.filename]):
                failures.append((f"{index}: it does not list that file", "Check pip's `index-url`."))
            yield from found

    @staticmethod
    def _apt_proxies() -> dict[str, str]:
        lines = apt.host_settings(r'Acquire::https?::Proxy "http')
        return {line.split("::")[1].lower(): line.split('"')[1] for line in lines}

    def _save(self, address: str, destination: Path, proxies: dict[str, str]) -> None:
        if address.startswith("file:"):
            shutil.copyfile(local_path(address), destination)
            return
        # Some servers would otherwise unpack a .tar.gz on the way, which changes its hash.
        headers = {"Accept-Encoding": "identity"}
        with self.session.get(address, stream=True, timeout=TIMEOUT_S, headers=headers, proxies=proxies) as reply:
            reply.raise_for_status()
            with destination.open("wb") as file:
                file.writelines(reply.iter_content(1 << 20))
