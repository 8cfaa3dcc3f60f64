"""Unpacks what is to be audited into one folder, as pip would lay it out."""

import contextlib
import email
import email.message
import functools
import gzip
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag

from torchport.errors import InputError
from torchport.formats.archives import check_limits
from torchport.formats.elf import is_elf
from torchport.formats.requirements import applies
from torchport.formats.tags import parts_of_name
from torchport.model.target import Target
from torchport.system.files import files_under

_ELF = b"\x7fELF"
_ALWAYS_READ = (".dist-info/METADATA", ".dist-info/WHEEL", ".py")
# pip installs what is in these beside the rest.
_DATA_FOLDER = re.compile(r"^[^/]+\.data/(platlib|purelib)/")


@dataclass(frozen=True)
class Package:
    """A wheel, an archive or a folder, unpacked."""

    label: str
    files: dict[str, Path]
    links: frozenset[str] = frozenset()
    name: str | None = None
    version: str | None = None
    tags: frozenset[Tag] = frozenset()
    requires: tuple[str, ...] = ()
    requires_python: str = ""

    def mentions(self, word: str) -> bool:
        """In its Python code."""
        return (
            re.search(rb"%s(?<!\w%s)(?!\w)" % ((re.escape(word).encode(errors="replace"),) * 2), self._code) is not None
        )

    @functools.cached_property
    def _code(self) -> bytes:
        sources = (path for name, path in self.files.items() if name.endswith(".py"))
        return b"\n".join(path.read_bytes() for path in sources if path.stat().st_size < 1 << 22)

    def requirements(self) -> Iterator[Requirement]:
        for text in self.requires:
            try:
                yield Requirement(text)
            except InvalidRequirement:
                continue

    def requirements_on(self, target: Target) -> Iterator[Requirement]:
        for wanted in self.requirements():
            # A marker may ask what the target does not say.
            with contextlib.suppress(ValueError):
                if applies(wanted, target):
                    yield wanted


def expand(paths: Sequence[Path]) -> list[Path]:
    """A folder of wheels stands for those wheels, and one with only SDKs for those."""
    found = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no {path}.", "Check the path.")
        inside = sorted(path.glob("*.whl")) or sorted(path.glob("libtorch*.tar.gz"))
        found += inside or [path]
    return found


def unpack_package(path: Path, site: Path, *, whole: bool) -> Package:
    """Unless `whole`, only what the static checks read."""
    files: dict[str, Path] = {}
    links: set[str] = set()
    try:
        for name, source in _members(path):
            name = _DATA_FOLDER.sub("", name) if path.suffix.lower() == ".whl" else name
            parts = PurePosixPath(name).parts
            if source is None:
                links.add(name)
            elif parts and parts[0] != "/" and ".." not in parts:
                start = source.read(4)
                if whole or start == _ELF or name.endswith(_ALWAYS_READ):
                    files[name] = destination = site.joinpath(*parts)
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    with destination.open("wb") as copy:
                        copy.write(start)
                        shutil.copyfileobj(source, copy, 1 << 20)
            else:
                raise InputError(
                    f"{path} has a member, {name}, that would land outside its folder.", "Do not install it."
                )
    except _CORRUPT as error:
        raise InputError(
            f"{path} is cut off or corrupt: {str(error).splitlines()[0]}.", "Download or copy it again."
        ) from None
    return _described(path, files, frozenset(links))


_CORRUPT = (
    *(zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, NotImplementedError, RuntimeError),
    *(FileExistsError, NotADirectoryError, IsADirectoryError, gzip.BadGzipFile),
)


def _members(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Links come with no content, and are never made or followed."""
    if path.is_dir() or is_elf(path):
        files = files_under(path) if path.is_dir() else [path]
        check_limits(path, len(files), sum(file.lstat().st_size for file in files))
        for file in files:
            name = os.path.relpath(file, path if path.is_dir() else path.parent)
            if file.is_symlink() and file != path:
                yield name, None
            elif file.is_file():
                with file.open("rb") as source:
                    yield name, source
    elif _starts_with(path, b"PK"):
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            check_limits(path, len(entries), sum(entry.file_size for entry in entries))
            for entry in entries:
                with archive.open(entry) as source:
                    yield entry.filename, None if stat.S_ISLNK(entry.external_attr >> 16) else source
    elif path.suffix.lower() != ".whl" and (tarfile.is_tarfile(path) or ".tar" in path.suffixes):
        with tarfile.open(path) as tar:
            size = 0
            for count, member in enumerate(tar, 1):
                check_limits(path, count, size := size + member.size)
                if not member.isdir():
                    yield member.name, tar.extractfile(member) if member.isfile() else None
    else:
        raise InputError(f"{path} is not a wheel, a zip or tar archive, or a library.", "It may be a saved error page.")


def _starts_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _described(path: Path, files: dict[str, Path], links: frozenset[str]) -> Package:
    def headers(ending: str) -> email.message.Message | None:
        found = [file for name, file in files.items() if re.fullmatch(rf"[^/]+\.dist-info/{ending}", name)]
        if len(found) != 1:
            return None
        with found[0].open("rb") as file:
            return email.message_from_bytes(file.read(1 << 20))

    metadata, wheel = headers("METADATA"), headers("WHEEL")
    if path.suffix.lower() != ".whl" or path.is_dir():
        if not any(map(is_elf, files.values())):
            raise InputError(f"{path} holds no wheel and no Linux library.", "Name wheels, a libtorch or their folder.")
        return Package(path.name, files, links)
    if metadata is None or wheel is None:
        raise InputError(
            f"{path} is a zip archive, but no wheel: it has no .dist-info folder.", "Check where it came from."
        )
    name, version, tags = parts_of_name(path.name)
    requires = tuple(map(str, metadata.get_all("Requires-Dist", [])))
    return Package(path.name, files, links, name, version, tags, requires, str(metadata.get("Requires-Python", "")))
