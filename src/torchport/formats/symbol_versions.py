"""Makes a library offer a linker, or ask a loader for, only what an older system had."""

import struct
from collections.abc import Mapping
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection
from elftools.elf.sections import SymbolTableSection

from torchport.formats.versions import is_older, numbers

_NOT_DEFAULT = 0x8000


def is_too_new(version: str, limits: Mapping[str, str]) -> bool:
    """`limits` has, say, "2.28" for GLIBC."""
    family, _, number = version.rpartition("_")
    return family in limits and number[:1].isdigit() and is_older(limits[family], number)


def hide_newer_symbols(library: Path, limits: Mapping[str, str]) -> None:
    """A linker binds a name to its default version, which becomes the newest within `limits`, or none.

    Only that mark changes, so the library still runs.
    """
    with library.open("r+b") as file:
        elf = ELFFile(file)
        definitions, table, symbols = map(elf.get_section_by_name, (".gnu.version_d", ".gnu.version", ".dynsym"))
        if not isinstance(definitions, GNUVerDefSection):
            return
        assert table and isinstance(symbols, SymbolTableSection)
        names = {version["vd_ndx"]: next(iter(words)).name for version, words in definitions.iter_versions()}
        layout = f"{'<' if elf.little_endian else '>'}{symbols.num_symbols()}H"
        marks = list(struct.unpack(layout, table.data()))
        rows_by_name: dict[str, list[int]] = {}
        for row, symbol in enumerate(symbols.iter_symbols()):
            if marks[row] & ~_NOT_DEFAULT in names:
                rows_by_name.setdefault(symbol.name, []).append(row)
        for rows in rows_by_name.values():
            allowed = [row for row in rows if not is_too_new(names[marks[row] & ~_NOT_DEFAULT], limits)]
            for row in set(rows).difference(allowed):
                was_default, marks[row] = not marks[row] & _NOT_DEFAULT, marks[row] | _NOT_DEFAULT
                if was_default and allowed:
                    # A library defines its versions from the oldest to the newest.
                    marks[max(allowed, key=marks.__getitem__)] &= ~_NOT_DEFAULT
        file.seek(table["sh_offset"])
        file.write(struct.pack(layout, *marks))


def ask_for_older_maths(library: Path) -> None:
    """libm's version 2.29 has only exp, log, pow and their kin, which its first version has too."""
    with library.open("r+b") as file:
        elf = ELFFile(file)
        if not isinstance(needs := elf.get_section_by_name(".gnu.version_r"), GNUVerNeedSection):
            return
        start = needs["sh_offset"]
        for need, versions in [(need, list(versions)) for need, versions in needs.iter_versions()]:
            first = min(versions, key=lambda version: numbers(version.name.partition("_")[2]))
            place = start + need["vn_aux"]
            for version in versions:
                if (need.name, version.name) == ("libm.so.6", "GLIBC_2.29"):
                    fields = first["vna_hash"], version["vna_flags"], version["vna_other"], first["vna_name"]
                    file.seek(place)
                    file.write(struct.pack(f"{'<' if elf.little_endian else '>'}IHHI", *fields))
                place += version["vna_next"]
            start += need["vn_next"]
