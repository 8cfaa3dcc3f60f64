"""What an ELF file asks of the machine and of the dynamic loader."""

import bisect
import functools
import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from torchport.system.files import search, sha256_of

DAMAGED = (
    ELFError,
    ConstructError,
    struct.error,
    ValueError,
    IndexError,
    OverflowError,
    AssertionError,
    MemoryError,
    OSError,
)
_EXECUTABLE = 4
_ARM_PORTS = {0x200: "armel", 0x400: "armhf"}
_MAPPING_SYMBOL = re.compile(rb"\$([atxd])[\0.]")
_FUNCTION = 2
_SYMBOL_BLOCK = 48 << 14


@dataclass(frozen=True)
class Symbol:
    name: str
    start: int
    size: int


class Headers(ELFFile):
    """Without the hash tables, which nothing here reads and which pyelftools parses whenever it meets them."""

    def _make_gnu_hash_section(self, section_header: Any, name: str) -> Any:
        return Section(section_header, name, self)

    _make_elf_hash_section = _make_gnu_hash_section


class Elf:
    """Tables are read as bytes, since pyelftools takes seconds over PyTorch's symbols."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._elf = Headers(file)
        self._order = "<" if self._elf.little_endian else ">"
        self._all_sections: list[Any] = list(self._elf.iter_sections())
        self._sections: dict[str, Any] = {section.name: section for section in self._all_sections}
        segments = [each.header for each in self._elf.iter_segments()]
        self._loads = [each for each in segments if each["p_type"] == "PT_LOAD"]
        self._flags = {each["p_type"]: each["p_flags"] for each in segments}
        self.bits: int = self._elf.elfclass
        self.byte_order = "little" if self._elf.little_endian else "big"
        self.machine: int = struct.unpack(self._order + "H", self.read(18, 2))[0]
        self.is_loadable = self._elf["e_type"] in ("ET_DYN", "ET_EXEC")
        self.arm_port = _ARM_PORTS.get(self._elf["e_flags"] & 0x600) if self._elf["e_machine"] == "EM_ARM" else None
        """How 32-bit Arm code passes floats, if it says."""

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(min(size, self._elf.stream_len))

    def span(self, name: str) -> range:
        """Where a section lies in the file."""
        found = self._sections.get(name)
        return range(found["sh_offset"], found["sh_offset"] + found["sh_size"]) if found is not None else range(0)

    def section(self, name: str) -> bytes:
        span = self.span(name)
        return self.read(span.start, span.stop - span.start)

    def search(self, section: str, pattern: bytes) -> re.Match[bytes] | None:
        return search(self._file, pattern, self.span(section))

    def dynamic(self, attribute: str) -> list[str]:
        """`attribute` is "needed", "soname", "rpath" or "runpath"."""
        tags = self._sections[".dynamic"].iter_tags() if ".dynamic" in self._sections else ()
        return [getattr(tag, attribute) for tag in tags if hasattr(tag, attribute)]

    def loader(self) -> str | None:
        """Only a program that is linked dynamically has one."""
        return _string(self.section(".interp"), 0) or None

    def wants_an_executable_stack(self) -> bool:
        """A library that does not say gets one on the older architectures."""
        if "PT_GNU_STACK" in self._flags:
            return bool(self._flags["PT_GNU_STACK"] & 1)
        return "PT_DYNAMIC" in self._flags and self._elf["e_machine"] in ("EM_386", "EM_X86_64", "EM_ARM", "EM_S390")

    def arm_architecture(self) -> int:
        """The newest of any of its objects, in the numbering of Arm's build attributes."""
        if ".ARM.attributes" not in self._sections:
            return 0
        parts = self._sections[".ARM.attributes"].iter_subsections("aeabi")
        tags = {tag.tag: tag.value for part in parts for each in part.subsubsections for tag in each.attributes}
        return int(tags.get("TAG_CPU_ARCH", 0))

    def is_entered_in_thumb(self) -> bool:
        exported = (
            value for _, info, section, value, _ in self.symbols(".dynsym") if section and info & 15 == _FUNCTION
        )
        return any(
            each & 1 for each in itertools.chain([self._elf["e_entry"]], self.section(".init_array")[::4], exported)
        )

    def mapping_symbols(self) -> list[tuple[int, str]]:
        """Where the assembler began Arm (a), Thumb (t) or aarch64 (x) code, or data (d). Stripping removes them."""
        names = self.span(".strtab").start
        start_of = functools.cache(lambda name: self.read(names + name, 3))
        return sorted(
            (value, found[1].decode())
            for name, info, section, value, size in self.symbols(".symtab")
            if not info
            and not size
            and (found := _MAPPING_SYMBOL.match(start_of(name)))
            # Sections that are not loaded, such as a debugger's, have marks too, at addresses that mean nothing.
            and self.is_code_section(section)
        )

    def oldest_kernel(self) -> str | None:
        """The C library and the programs linked against it state one."""
        note = self.section(".note.ABI-tag")
        return "{}.{}".format(*struct.unpack_from(self._order + "II", note, 20)) if note else None

    def needed_versions(self) -> list[str]:
        """Of the system's libraries. A private copy comes with what needs it."""
        needs = self._sections[".gnu.version_r"].iter_versions() if ".gnu.version_r" in self._sections else ()
        return [version.name for library, versions in needs if not is_private(library.name) for version in versions]

    def fits_pages_of(self, size: int) -> bool:
        return all(load.p_align >= size and (load.p_vaddr - load.p_offset) % size == 0 for load in self._loads)

    def largest_page(self) -> int:
        return next((size for size in (1 << 16, 1 << 14, 1 << 12) if self.fits_pages_of(size)), 1)

    def address_of(self, offset: int) -> int:
        load = next((each for each in self._loads if each.p_offset <= offset < each.p_offset + each.p_filesz), None)
        return int(offset - load.p_offset + load.p_vaddr) if load else offset

    def offset_of(self, address: int) -> int:
        load = next((each for each in self._loads if each.p_vaddr <= address < each.p_vaddr + each.p_filesz), None)
        return int(address - load.p_vaddr + load.p_offset) if load else address

    def end_in_memory(self) -> int:
        return int(max(each.p_vaddr + each.p_memsz for each in self._loads))

    def is_code_section(self, number: int) -> bool:
        return number < len(self._all_sections) and bool(self._all_sections[number]["sh_flags"] & _EXECUTABLE)

    def code_around(self, address: int) -> range:
        """The addresses of the section of code that holds it."""
        code = (each for each in self._all_sections if each["sh_flags"] & _EXECUTABLE)
        spans = (range(each["sh_addr"], each["sh_addr"] + each["sh_size"]) for each in code)
        return next((each for each in spans if address in each), range(address, address + 4))

    def gaps_before_the_code(self) -> Iterator[range]:
        """Stretches of the first segment that neither a header nor a section uses."""
        header, first = self._elf.header, self._loads[0]
        used = [(0, header["e_ehsize"]), (header["e_phoff"], header["e_phnum"] * header["e_phentsize"])]
        used += [(each["sh_offset"], each["sh_size"]) for each in self._all_sections if each["sh_type"] != "SHT_NOBITS"]
        code = min(each["sh_offset"] for each in self._all_sections if each["sh_flags"] & _EXECUTABLE)
        end, limit = 0, min(code, first.p_offset + first.p_filesz)
        for start, size in sorted(used):
            if end < min(start, limit):
                yield range(end, min(start, limit))
            end = max(end, start + size)

    def code(self, block_size: int) -> Iterator[tuple[int, bytes]]:
        """Blocks, each with its offset in the file."""
        for section in self._sections.values():
            if section["sh_flags"] & _EXECUTABLE and section["sh_type"] == "SHT_PROGBITS":
                start, end = section["sh_offset"], section["sh_offset"] + section["sh_size"]
                for offset in range(start, end, block_size):
                    if not (block := self.read(offset, min(block_size, end - offset))):
                        break
                    yield offset, block

    def undefined_symbols(self) -> list[str]:
        strings = self.section(".dynstr")
        return [_string(strings, name) for name, _, section, _, _ in self.symbols(".dynsym") if name and not section]

    def functions_at(self, addresses: list[int]) -> list[Symbol | None]:
        """For each address, the function that holds it, unless that was stripped."""
        table, names = (".symtab", ".strtab") if ".symtab" in self._sections else (".dynsym", ".dynstr")
        thumb = self._elf["e_machine"] == "EM_ARM"
        wanted, found = sorted(set(addresses)), dict[int, Symbol]()
        for name, info, _, value, size in self.symbols(table):
            if info & 15 == _FUNCTION and size:
                start = value & ~thumb
                for address in wanted[bisect.bisect_left(wanted, start) : bisect.bisect_left(wanted, start + size)]:
                    found[address] = Symbol(
                        _string(self.read(self.span(names).start + name, 1024) + b"\0", 0), start, size
                    )
        return [found.get(address) for address in addresses]

    def symbols(self, table: str) -> Iterator[tuple[int, int, int, int, int]]:
        """Each one's name, info, section, value and size."""
        span = self.span(table)
        for start in range(span.start, min(span.stop, self._elf.stream_len), _SYMBOL_BLOCK):
            block = self.read(start, min(_SYMBOL_BLOCK, span.stop - start))
            if self.bits == 64:
                yield from struct.iter_unpack(self._order + "IBxHQQ", block)
            else:
                for name, value, size, info, section in struct.iter_unpack(self._order + "IIIBxH", block):
                    yield name, info, section, value, size


def _string(table: bytes, start: int) -> str:
    return table[start : table.find(b"\0", start)].decode(errors="replace")


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_by(path: Path) -> list[str]:
    with path.open("rb") as file:
        return Elf(file).dynamic("needed")


def is_private(name: str) -> bool:
    return bool(re.search(r"-[0-9a-f]{8}\.so", name))


def private_name(name: str, library: Path) -> str:
    """One that never stands in for the system's copy, nor the reverse."""
    return name if is_private(name) else name.replace(".so", f"-{sha256_of(library)[:8]}.so", 1)
