"""Unpacks source archives and Debian packages, never outside the given folder."""

import os
import tarfile
import zipfile
from pathlib import Path

from torchport.errors import DownloadError
from torchport.system import process


def unpack(archive: Path, folder: Path) -> None:
    if archive.suffix in (".whl", ".zip"):
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter=_skipping_escapes)


def unpack_deb(package: Path, root: Path) -> None:
    import arpy

    try:
        with arpy.Archive(str(package)) as archive:
            name = next(name for name in archive.namelist() if name.startswith(b"data.tar"))
            if name.endswith(b".zst"):
                # Only Ubuntu's own packages, so dpkg is there. tarfile cannot read them before Python 3.14.
                process.output_of(["dpkg-deb", "-x", package, root])
                return
            with tarfile.open(fileobj=archive.open(name), mode="r|*") as tar:
                tar.extractall(root, filter=_rooted)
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
