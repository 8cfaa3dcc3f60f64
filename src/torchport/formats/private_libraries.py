"""Makes a bundled library safe in one process with the system's own copy of it."""

import re
import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection
from elftools.elf.hash import ELFHashTable

from torchport.system.files import sha256_of

_FAMILY, _PRIVATE_FAMILY = "GLIBCXX", "PRIVATE"
_GLOBAL, _UNIQUE = 1, 10


def is_private(name: str) -> bool:
    return bool(re.search(r"-[0-9a-f]{8}\.so", name))


def private_name(name: str, library: Path) -> str:
    """One that never stands in for the system's copy, nor the reverse."""
    return name if is_private(name) else name.replace(".so", f"-{sha256_of(library)[:8]}.so", 1)


def keep_apart(libstdcxx: Path) -> None:
    """Two copies that share part of their locale's state crash in any stream, and a name does not prevent that.

    So its versions get names that only what is linked to it asks for, and no symbol stays unique in the process.
    The CXXABI versions are left, so that both copies may share one record of the exceptions in flight.
    """
    content = bytearray(libstdcxx.read_bytes())
    with libstdcxx.open("rb") as file:
        elf = ELFFile(file)
        definitions, symbols, strings = map(elf.get_section_by_name, (".gnu.version_d", ".dynsym", ".dynstr"))
        assert isinstance(definitions, GNUVerDefSection) and symbols and strings
        place = definitions["sh_offset"]
        for definition, names in definitions.iter_versions():
            if (own := next(iter(names))).name.startswith(_FAMILY):
                name, start = own.name.replace(_FAMILY, _PRIVATE_FAMILY), strings["sh_offset"] + own["vda_name"]
                content[start : start + len(name)] = name.encode()
                struct.pack_into("<I" if elf.little_endian else ">I", content, place + 8, ELFHashTable.elf_hash(name))
            place += definition["vd_next"]
        first_info = symbols["sh_offset"] + (4 if elf.elfclass == 64 else 12)
        for info in range(first_info, symbols["sh_offset"] + symbols["sh_size"], symbols["sh_entsize"]):
            if content[info] >> 4 == _UNIQUE:
                content[info] = _GLOBAL << 4 | content[info] & 15
    libstdcxx.write_bytes(content)
