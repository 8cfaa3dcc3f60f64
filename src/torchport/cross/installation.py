"""Installs a folder of wheels with the target's own pip."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from torchport.cross.emulator import write_launcher
from torchport.cross.machine import PAYLOADS, Machine, emulator_fault
from torchport.errors import BuildError, InputError, TorchportError, disk_full
from torchport.events import Step
from torchport.formats.elf import is_elf
from torchport.formats.tags import parts_of_name
from torchport.system.cache import Cache
from torchport.system.files import key_of, sha256_of


class InstallError(TorchportError):
    """The target's pip refused the wheels."""

    exit_status = 1


def refusal(pip_output: str) -> InstallError:
    return InstallError(
        "The target's pip refused the wheels:\n" + "\n".join(pip_output.splitlines()[-6:]),
        "They may be for another machine or Python, or a dependency may be missing from the folder.",
    )


def wheels_in(folder: Path) -> list[Path]:
    wheels = sorted(folder.absolute().glob("*.whl"))
    if not wheels:
        raise InputError(f"There are no wheels in {folder}.", "Name the folder that `torchport build` wrote.")
    for wheel in wheels:
        package_of(wheel)
        if not zipfile.is_zipfile(wheel):
            raise InputError(f"{wheel} is cut off, or is no wheel.", "Build or copy it again.")
    return wheels


def package_of(wheel: Path) -> tuple[str, str]:
    name, version, _ = parts_of_name(wheel.name)
    return name, version


def packages_in(wheels: Sequence[Path]) -> dict[str, str]:
    """Of several versions in a folder, pip takes the newest."""
    return dict(sorted(map(package_of, wheels), key=lambda package: Version(package[1])))


def install(machine: Machine, wheels: Sequence[Path], cache: Cache) -> Machine:
    """The machine with `wheels` installed. They all lie in one folder."""

    def fill(installation: Path) -> None:
        cache.listener(Step(f"Installing {len(wheels)} wheels with the target's pip"))
        (installation / "bytecode").mkdir()
        # A folder of links, so that pip sees these wheels and no others.
        links = installation / "wheels"
        links.mkdir()
        for wheel in wheels:
            (links / wheel.name).symlink_to(wheel.resolve())
        # pip runs none of the wheels' code, so all installations can share its bytecode, which is slow to make.
        bytecode = machine.view / "pip-bytecode"
        bytecode.mkdir(exist_ok=True)
        finished = machine.run(
            ["python3", PAYLOADS / "install_wheels.py", installation, *packages_in(wheels)],
            env={"TMPDIR": str(installation), "PYTHONPYCACHEPREFIX": str(bytecode)},
            reads=[wheel.resolve() for wheel in wheels],
            writes=[installation, bytecode],
            watch_for_stalls=True,
        )
        if fault := emulator_fault(finished, finished.output):
            raise BuildError(
                f"The emulator failed while pip ran: {fault}.", "The wheels are not at fault. Run it again."
            )
        if "No space left on device" in finished.output:
            raise disk_full(installation)
        if finished.status:
            raise refusal(finished.output)
        _add_launchers(machine, installation / "site")

    key = key_of(machine.view.name, [(wheel.name, sha256_of(wheel)) for wheel in wheels])
    return replace(machine, installation=cache.ensure("installations", key, fill))


def _add_launchers(machine: Machine, site: Path) -> None:
    """For the programs that packages start by path."""
    for program in [path for path in site.glob("*/bin/*") if is_elf(path)]:
        write_launcher(program, machine.qemu, program.rename(program.with_name(f".{program.name}")))
