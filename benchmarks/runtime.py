"""Counts the instructions that finished wheels execute on the target's CPU, against a baseline.

    python benchmarks/runtime.py BOARD:SYSTEM [--with DIR] [--against DIR] --json

The baseline is the wheels in --against, such as the official ones from `torchport get`. Without that, it is the same
wheels with Debian's OpenBLAS swapped in, which is what a stock build gets.
Everything runs on one thread. Memory is the guest's alone, and is the most that it has held up to a case's end.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchport import TorchportError
from torchport.binary.wheel import wheels_in
from torchport.cli.display import plain_lines, print_table
from torchport.compiling.host_programs import debian_program
from torchport.compiling.toolchain import Toolchain
from torchport.errors import BuildError
from torchport.events import set_listener
from torchport.repositories.debian import DebianIndex
from torchport.repositories.store import Store
from torchport.repositories.unpacked import debian_root
from torchport.resolve.builds.lock import LOCK_NAME, read_lock
from torchport.resolve.builds.stack import stack_for
from torchport.resolve.testbed import make_testbed
from torchport.system import host, process
from torchport.system.cache import Cache
from torchport.target import Target
from torchport.target.naming import load_target
from torchport.testing.installation import install
from torchport.testing.machine import Machine
from torchport.testing.trust import require_consent

GUEST = Path(__file__).resolve().parent / "guest"
# QEMU is told to keep the guest's addresses here, apart from its own.
GUEST_START, GUEST_SIZE = 1 << 36, 1 << 32
SETTINGS = ("OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "PYTHONHASHSEED=0")


@dataclass(frozen=True)
class Counted:
    instructions: int
    peak_mb: int


def read_marks(output: str) -> dict[str, Counted]:
    found = re.findall(r"^@case (\w+)\n\n@mark (\d+) \d+\n.*?^@mark (\d+) (\d+)$", output, re.M | re.S)
    return {name: Counted(int(end) - int(start), int(peak_kb) >> 10) for name, start, end, peak_kb in found}


class Counter:
    """A QEMU that counts the instructions of guest/cases.py."""

    def __init__(self, program: str, clang: Path, store: Store, scratch: Path) -> None:
        # The static QEMU that the tests use takes no plug-ins.
        self._qemu, self._plugin = debian_program(store, ["qemu-user"], program), scratch / "count.so"
        process.output_of([clang, "-O2", "-fuse-ld=lld", "-fPIC", "-shared", GUEST / "count.c", "-o", self._plugin])

    def run(
        self, machine: Machine, settings: Sequence[str] = (), reads: Sequence[Path] = (), *, is_wide: bool = True
    ) -> str:
        # This QEMU is too old to take away half of the VFP registers, which changes no count.
        model = machine.emulation.model.replace(",vfp-d32=off", "")
        command = [
            *(*self._qemu.command, "-cpu", model, "-L", machine.view, "-B", hex(GUEST_START)),
            *(["-R", hex(GUEST_SIZE)] if is_wide else []),
            *("-plugin", f"{self._plugin},guest={GUEST_START:x}-{GUEST_START + GUEST_SIZE:x}"),
            *(word for setting in (*SETTINGS, *settings) for word in ("-E", setting)),
            *(machine.python_home / "bin/python3", GUEST / "cases.py"),
        ]
        finished = machine.run(command, reads=[self._qemu.root, self._plugin, GUEST, *reads])
        if finished.status:
            raise BuildError(f"The cases failed:\n{finished.output[-2000:]}")
        return finished.output


def compile_bytecode(machine: Machine) -> None:
    print("Compiling Python's bytecode, which pip does on a board", file=sys.stderr)
    machine.run(["python3", "-c", "import torch, torchvision; torch.optim.SGD([torch.ones(1)])"])


def debian_blas(target: Target, machine: Machine, toolchain: Toolchain, store: Store, links: Path) -> Path:
    """Fills `links` with Debian's OpenBLAS under the names of ours, and returns the root that holds it."""
    suite = stack_for(target, "torch").debian.suite
    assert suite and machine.installation
    debian = DebianIndex(store)
    packages = debian.resolve(suite, toolchain.isa.debian_architecture, ["libopenblas0-pthread"])
    root = debian_root(store, packages)
    libraries = toolchain.library_folders(root)[0]
    for name in {path.name for path in machine.installation.glob("site/*.libs/libopenblas*")}:
        (links / name).symlink_to(libraries / "openblas-pthread/libopenblas.so.0")
    (links / "libgfortran.so.5").symlink_to(libraries / "libgfortran.so.5")
    return root


def installed(machine: Machine, folder: Path, store: Store) -> Machine:
    wheels = wheels_in(folder)
    if not machine.isolated:
        require_consent(store, wheels, False)
    machine = install(machine, wheels, store)
    compile_bytecode(machine)
    return machine


def measure(target: Target, options: argparse.Namespace, store: Store, scratch: Path) -> list[dict[str, Counted]]:
    """The cases with our wheels, and then with the baseline if there is one."""
    toolchain = Toolchain.unpack(read_lock(options.folder / LOCK_NAME), store)
    testbed = make_testbed(target, store)
    empty = Machine.unpack(testbed, store)
    ours = installed(empty, options.folder, store)
    sides: list[tuple[Machine, Path | None]] = [(ours, None)]
    (links := scratch / "debian").mkdir()
    if options.against:
        sides.append((installed(empty, options.against, store), None))
    elif not options.no_baseline:
        sides.append((ours, debian_blas(target, ours, toolchain, store, links)))
    counter = Counter(testbed.qemu, toolchain.tool("clang"), store, scratch)

    def count(side: tuple[Machine, Path | None]) -> dict[str, Counted]:
        machine, debian = side
        settings, reads = ([f"LD_LIBRARY_PATH={links}"], [debian, links]) if debian else ([], [])
        output = counter.run(machine, settings, reads, is_wide=toolchain.isa.pointer_size > 4)
        loaded = re.findall(r"^@blas (.*)", output, re.M)
        assert ours.installation
        wanted = (debian or ours.installation).name
        # Other people's wheels may have any BLAS.
        if machine is ours and not (loaded and all(wanted in path for path in loaded)):
            whose = "Debian's" if debian else "the wheels' own"
            raise BuildError(f"A run should have loaded {whose} OpenBLAS, but it loaded {loaded or 'none'}.")
        cases = read_marks(output)
        loading, rest = cases["load_libtorch"], cases["import_torch"]
        return cases | {"import_torch": Counted(loading.instructions + rest.instructions, rest.peak_mb)}

    print("Counting", file=sys.stderr)
    return list(process.in_parallel(count, sides, host.cores()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", metavar="TARGET")
    parser.add_argument("--with", dest="folder", type=Path, default=Path("dist"), metavar="DIR", help="default: dist")
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument("--against", type=Path, metavar="DIR", help="other wheels to take as the baseline")
    baseline.add_argument("--no-baseline", action="store_true", help="count only these wheels, in half the time")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    try:
        set_listener(plain_lines())
        cache = Cache.open()
        with cache.in_use(), tempfile.TemporaryDirectory(dir=cache.scratch()) as scratch:
            ours, *baselines = measure(load_target(options.target), options, Store(cache.root), Path(scratch))
    except TorchportError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    cases: dict[str, dict[str, float]] = {name: dict(vars(counted)) for name, counted in ours.items()}
    for name, theirs in (baselines[0] if baselines else {}).items():
        cases[name] |= {
            "baseline_instructions": theirs.instructions,
            "ratio": round(cases[name]["instructions"] / theirs.instructions, 3),
            "baseline_peak_mb": theirs.peak_mb,
        }
    if options.json:
        print(json.dumps(cases, indent=1))
    else:
        heading = ["case", *next(iter(cases.values()))]
        print_table([heading, *([name, *(f"{each:,}" for each in case.values())] for name, case in cases.items())])
    return 0


if __name__ == "__main__":
    sys.exit(main())
