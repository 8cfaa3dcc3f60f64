"""Fetches pinned files into the cache, from the first place that has them."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import requests
from urllib3.util import Retry

from torchport.errors import DownloadError
from torchport.events import Note, Step
from torchport.model.artifact import Artifact
from torchport.sources import apt
from torchport.sources.mirrors import Mirrors, conda_channel, python_index, without_passwords
from torchport.system.cache import Cache
from torchport.system.files import atomic_file, sha256_of

_TIMEOUT_S = (15, 180)


class Downloader:
    def __init__(self, cache: Cache, mirrors: Mirrors) -> None:
        self.cache = cache
        self.mirrors = mirrors
        self._debian: list[str] = []
        self._more_debian = mirrors.debian()
        self._session = requests.Session()
        retries = Retry(total=3, connect=1, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retries))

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
        failures: list[str] = []
        for place in places:
            if self._download(place, failures):
                if not place.tried:
                    self.cache.listener(Note(f"{places[0].filename} is gone. Using {place.path}, which is untried."))
                return place
        raise DownloadError(
            "\n".join([f"Could not download {places[0].filename}:", *failures]),
            "Check the network and run the command again, or name another mirror with --mirror or --archive-mirror.",
        )

    def file(self, *places: Artifact) -> Path:
        """The file, with its hash checked now."""
        place = self.ensure(places)
        if sha256_of(self._path(place)) != place.sha256:
            self.cache.listener(Note(f"The cached {place.filename} has the wrong hash, so it is fetched again."))
            self._path(place).unlink()
            place = self.ensure(places)
        return self._path(place)

    def _download(self, artifact: Artifact, failures: list[str]) -> bool:
        for address in self._addresses(artifact, failures):
            try:
                with atomic_file(self._path(artifact)) as partial:
                    self._save(address, partial, self._apt_proxies() if artifact.origin == "debian" else {})
                    if (found := sha256_of(partial)) != artifact.sha256:
                        raise DownloadError(f"wrong hash: its SHA-256 is {found}, not {artifact.sha256}")
                return True
            except (requests.RequestException, FileNotFoundError, DownloadError) as error:
                failures.append(f"  {without_passwords(address)}: {_reason(error)}")
        return False

    def _addresses(self, artifact: Artifact, failures: list[str]) -> Iterator[str]:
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

    def _index_addresses(self, artifact: Artifact, failures: list[str]) -> list[str]:
        import pypi_simple

        index = python_index()
        try:
            client = pypi_simple.PyPISimple(index, session=self._session)
            page = client.get_project_page(artifact.path.split("/")[0], timeout=_TIMEOUT_S)
        except (requests.RequestException, pypi_simple.NoSuchProjectError, ValueError) as error:
            failures.append(f"  {without_passwords(index)}: {_reason(error)}")
            return []
        found = [package.url for package in page.packages if package.filename == artifact.filename]
        if not found:
            failures.append(f"  {without_passwords(index)}: it does not list that file")
        return found

    @staticmethod
    def _apt_proxies() -> dict[str, str]:
        lines = apt.host_settings(r'Acquire::https?::Proxy "http')
        return {line.split("::")[1].lower(): line.split('"')[1] for line in lines}

    def _save(self, address: str, destination: Path, proxies: dict[str, str]) -> None:
        if address.startswith("file:"):
            shutil.copyfile(url2pathname(urlsplit(address).path), destination)
            return
        # Some servers would otherwise unpack a .tar.gz on the way, which changes its hash.
        headers = {"Accept-Encoding": "identity"}
        with self._session.get(address, stream=True, timeout=_TIMEOUT_S, headers=headers, proxies=proxies) as reply:
            reply.raise_for_status()
            with destination.open("wb") as file:
                file.writelines(reply.iter_content(1 << 20))


def _reason(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate is not trusted"
    if isinstance(error, requests.RequestException):
        return "no connection, or a broken one"
    return error.message if isinstance(error, DownloadError) else "not found"
