"""Reads every instruction of a binary, where an emulator would trap only those that it reaches."""

from pathlib import Path

from torchport.cross.toolchain import Toolchain
from torchport.system import process


def newer_instructions(toolchain: Toolchain, binary: Path) -> list[str]:
    """Those that read differently for the newest CPU, since some are old opcodes with another mask."""
    assert toolchain.isa.disassemble_as
    ours, newest = (
        process.output_of([toolchain.tool("llvm-objdump"), "-d", "--no-show-raw-insn", f"--mcpu={cpu}", binary])
        for cpu in toolchain.isa.disassemble_as
    )
    known = set(ours.splitlines())
    return [" ".join(line.split()) for line in newest.splitlines() if line not in known]
