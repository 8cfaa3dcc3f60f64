"""What an ELF file asks of the dynamic loader."""

from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile


@dataclass(frozen=True)
class Dynamic:
    soname: str | None
    needed: tuple[str, ...]


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def read_dynamic(path: Path) -> Dynamic:
    with path.open("rb") as file:
        segments = [each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment)]
        tags = [vars(tag) for segment in segments for tag in segment.iter_tags()]
    return Dynamic(
        soname=next((tag["soname"] for tag in tags if "soname" in tag), None),
        needed=tuple(tag["needed"] for tag in tags if "needed" in tag),
    )
