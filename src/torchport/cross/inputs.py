"""Pinned files, unpacked once into the cache."""

from pathlib import Path

from torchport.events import Step
from torchport.formats.archives import unpack_deb
from torchport.model.artifact import Artifacts
from torchport.sources import conda
from torchport.sources.download import Downloader
from torchport.system.files import key_of, write_if_changed


def key_of_files(artifacts: Artifacts) -> str:
    return key_of(sorted(artifact.sha256 for artifact in artifacts))


def debian_root(downloader: Downloader, packages: Artifacts) -> Path:
    def fill(root: Path) -> None:
        files = [downloader.file(package) for package in packages]
        if files:
            downloader.cache.listener(Step(f"Unpacking {len(files)} Debian packages"))
        for file in files:
            unpack_deb(file, root)
        # Installing would have gathered these, and Debian 13's pip does not start without them.
        if certificates := sorted(root.glob("usr/share/ca-certificates/*/*.crt")):
            write_if_changed(root / "etc/ssl/certs/ca-certificates.crt", "\n".join(map(Path.read_text, certificates)))

    return downloader.cache.ensure("roots", key_of_files(packages), fill)


def conda_prefix(downloader: Downloader, packages: Artifacts) -> Path:
    cache = downloader.cache

    def fill(prefix: Path) -> None:
        files = [downloader.file(package) for package in packages]
        cache.listener(Step(f"Unpacking {len(files)} conda-forge packages"))
        with cache.lock("conda", "packages"):
            conda.install(cache, files, prefix)

    # A cache that was moved needs them installed again, since they record their own path.
    return cache.ensure("tools", key_of(key_of_files(packages), str(cache.root)), fill)
