"""Reads every instruction of a binary, where an emulator would trap only those that it reaches."""

from pathlib import Path

from torchport.cross.toolchain import Toolchain
from torchport.system import process


def newer_instructions(toolchain: Toolchain, binary: Path) -> list[str]:
    """Those that read differently for the newest CPU, since some are old opcodes with another mask."""
    ours, newest = (_listing(toolchain, binary, cpu) for cpu in toolchain.isa.disassemble_as)
    known = set(ours)
    return [" ".join(line.split()) for line in newest if line not in known]


def _listing(toolchain: Toolchain, binary: Path, cpu: str) -> list[str]:
    text = process.output_of([toolchain.tool("llvm-objdump"), "-d", "--no-show-raw-insn", f"--mcpu={cpu}", binary])
    # The linker's stubs have numbers among their instructions.
    sections = [section for section in text.split("Disassembly of section ") if not section.startswith(".plt:")]
    return "".join(sections).splitlines()
