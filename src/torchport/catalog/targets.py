"""From what the user typed to a target."""

import os
import re
from dataclasses import replace
from pathlib import Path

from torchport.catalog import data
from torchport.errors import InputError
from torchport.formats.records import from_stored, read_toml
from torchport.model.machine import Emulation
from torchport.model.target import Cpu, Target


def load_target(spec: str | Path, *, python: str | None = None, arch: str | None = None) -> Target:
    """`spec` is BOARD:SYSTEM or the path of a target file."""
    path = Path(spec)
    if os.path.isfile(path) or path.suffix.lower() == ".toml":
        target = from_stored(_with_lower_keys(read_toml(path), path), Target, path)
    elif str(spec).count(":") == 1:
        board, system = str(spec).split(":")
        target = Target(board=board, system=system)
    else:
        board = data.known_name("target file or board", str(spec), data.boards())
        raise InputError(
            f"{board} needs a system too.", f"Write {board}:SYSTEM, with one of {', '.join(data.systems())}."
        )
    return complete(replace(target, python=python or target.python, arch=arch or target.arch))


def _with_lower_keys(table: dict[str, object], path: Path, depth: int = 2) -> dict[str, object]:
    lowered: dict[str, object] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise InputError(f"{path} gives `{key.lower()}` twice.", "Remove one of them.")
        lowered[key.lower()] = _with_lower_keys(value, path, depth - 1) if depth and isinstance(value, dict) else value
    return lowered


def complete(target: Target) -> Target:
    """Fills in what the catalog knows about the target's board, CPU and system."""
    if target.cores is not None and not 1 <= target.cores <= 1024:
        raise InputError(f"A target cannot have {target.cores} cores.", "Give 1 to 1024, or leave `cores` out.")
    if target.board is not None:
        name = data.known_name("board", target.board, data.boards())
        board = data.boards()[name]
        cpu = replace(target.cpu, name=target.cpu.name or board.cpu)
        target = replace(target, board=name, cpu=cpu, cores=target.cores or board.cores)
    if target.system is not None:
        name = data.known_name("system", target.system, data.systems())
        system = data.systems()[name]
        target = replace(
            target,
            system=name,
            glibc=target.glibc or system.glibc,
            libstdcxx=target.libstdcxx or system.libstdcxx,
            python=target.python or system.python,
        )
    for key in ("python", "glibc", "libstdcxx"):
        value = getattr(target, key)
        if value is not None and not re.fullmatch(r"\d+(\.\d+){1,2}", value, re.ASCII):
            raise InputError(f"{value!r} is not a version of {key}.", 'Write numbers and dots, as in "3.10".')
    return _with_architecture(target)


def _with_architecture(target: Target) -> Target:
    name = target.cpu.name.strip().lower() if target.cpu.name else None
    arch = target.arch.strip().lower() if target.arch else None
    model = data.cpus().get(name or "")
    if model is None:
        if arch is None:
            raise InputError("The target has no architecture.", "Give it a `board`, or an `arch` such as armv7l.")
        return replace(target, arch=arch)
    offered = data.systems()[target.system].architectures if target.system else model.modes
    possible = [mode for mode in model.modes if mode in offered]
    if not possible:
        raise InputError(f"{target.system} does not exist for a {name}.", "Pick another system.")
    if arch is not None and arch not in possible:
        raise InputError(f"{target.name} does not run {arch}.", f"It runs {' and '.join(possible)}.")
    arch = arch or possible[0]
    features = tuple(feature.lower() for feature in target.cpu.features or ())
    return replace(target, arch=arch, cpu=Cpu(name, features or model.modes[arch].features))


def emulation_of(cpu_name: str, arch: str, cores: int) -> Emulation:
    model = data.cpus()[cpu_name]
    mode = model.modes[arch]
    assert mode.qemu
    lines = {"Features": " ".join(mode.features), **model.cpuinfo}
    block = "".join(f"{key}\t: {value}\n" for key, value in lines.items())
    canaries = data.canaries(arch)
    return Emulation(
        model=mode.qemu,
        cpuinfo="".join(f"processor\t: {core}\n{block}\n" for core in range(cores)),
        cores=cores,
        has={feature: code for feature, code in canaries.items() if feature in mode.features},
        lacks={feature: code for feature, code in canaries.items() if feature not in mode.features},
    )
