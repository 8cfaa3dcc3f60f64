import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import unquote


@dataclass(frozen=True)
class Artifact:
    """One file to download. Its mirror is chosen at download time."""

    origin: Literal["debian", "conda", "pypi", "url"]
    path: str
    """A pool path, `subdir/file`, `project/file`, or upstream's own address."""
    sha256: str
    tried: bool = True
    """False if the hash comes from an index, and nobody has built from this file."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]{64}", self.sha256):
            raise ValueError("sha256 must be 64 hexadecimal digits")
        if self.filename in ("", ".."):
            raise ValueError("path must name a file")

    @property
    def filename(self) -> str:
        return PurePosixPath(unquote(self.path)).name


Artifacts = tuple[Artifact, ...]


@dataclass(frozen=True)
class Link:
    """A file that an index lists."""

    address: str
    filename: str
    sha256: str
    """Empty where the index gives none, as PEP 503 allows."""
