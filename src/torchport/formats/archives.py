"""Unpacks source archives and Debian packages, never outside the given folder."""

import contextlib
import os
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import arpy

from torchport.errors import DownloadError, InputError

if sys.version_info >= (3, 12):
    import tarfile
else:
    # Debian 12's Python has no extraction filters.
    from backports import tarfile


def unpack(archive: Path, folder: Path) -> None:
    if archive.suffix in (".whl", ".zip"):
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter=_skipping_escapes)


def unpack_deb(package: Path, root: Path) -> None:
    with _deb_contents(package) as tar:
        tar.extractall(root, filter=_rooted)


def file_names_in_deb(package: Path) -> set[str]:
    with _deb_contents(package) as tar:
        return {os.path.basename(member.name) for member in tar}


@contextlib.contextmanager
def _deb_contents(package: Path) -> Iterator[tarfile.TarFile]:
    try:
        with arpy.Archive(str(package)) as archive:
            name = next(name for name in archive.namelist() if name.startswith(b"data.tar"))
            with tarfile.open(fileobj=archive.open(name), mode="r|*") as tar:
                yield tar
    except (arpy.ArchiveFormatError, tarfile.TarError, StopIteration) as error:
        raise DownloadError(f"{package.name} is not a Debian package: {error}", "Try another mirror.") from None


def _rooted(member: tarfile.TarInfo, root: str) -> tarfile.TarInfo | None:
    """An absolute link means a path in this root, not on the host."""
    if member.issym() and member.linkname.startswith("/"):
        parent = os.path.dirname(os.path.normpath("/" + member.name))
        member = member.replace(linkname=os.path.relpath(member.linkname, parent), deep=False)
    return _skipping_escapes(member, root)


def _skipping_escapes(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except tarfile.FilterError:
        return None


def check_limits(archive: Path, count: int, size: int, *, root: bool = False) -> None:
    """A CUDA libtorch has about 12,000 files and 6 GiB. A whole system may have more."""
    most_files, most_gib = (2_000_000, 256) if root else (100_000, 16)
    if count > most_files or size > most_gib << 30:
        raise InputError(
            f"{archive} is past the limit of {most_files:,} files and {most_gib} GiB unpacked.",
            "Check that it is the right file.",
        )
