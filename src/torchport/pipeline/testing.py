"""Running finished wheels."""

from collections.abc import Sequence
from pathlib import Path

from torchport.catalog.recipes import nearest_recipe
from torchport.catalog.targets import kept_by
from torchport.cross.board import Board
from torchport.cross.board_fit import fits, require_fit
from torchport.cross.installation import install, package_of, wheels_in
from torchport.cross.machine import Machine
from torchport.cross.trust import Consent, refused_warning, require_consent
from torchport.events import Listener, Step
from torchport.model.recipe import Recipe
from torchport.model.report import TestReport
from torchport.model.target import Target
from torchport.sources.download import Downloader
from torchport.sources.mirrors import Mirrors
from torchport.stages import verify
from torchport.stages.lock.testbed import make_testbed
from torchport.stages.probe.describe import describe
from torchport.system import host
from torchport.system.cache import Cache


def test(
    folder: Path,
    target: Target,
    cache: Cache,
    mirrors: Mirrors,
    jobs: int | None,
    consent: Consent,
    root: Path | None = None,
) -> TestReport:
    wheels = wheels_in(folder)
    if root is None and _is_for_a_gpu_here(wheels, target):
        if not (warning := refused_warning(cache, wheels, consent, "A GPU can be tested only outside QEMU")):
            return test_on(None, folder, target, jobs, cache.listener)
        cache.listener(Step(f"{warning} Testing without the GPU: add --allow-unisolated to use it"))
    machine = emulated(target, folder, cache, mirrors, consent, root)
    return verify.run_checks(machine, wheels, _recipes_of(wheels), jobs or host.cores(), cache.listener)


def _is_for_a_gpu_here(wheels: Sequence[Path], target: Target) -> bool:
    if not target.gpus or not verify.has_cuda(wheels):
        return False
    here = describe(None, None, None)
    shared = {gpu.capability for gpu in here.gpus} & {gpu.capability for gpu in target.gpus}
    return bool(shared) and fits(here, target, wheels)


def test_on(address: str | None, folder: Path, target: Target, jobs: int | None, listener: Listener) -> TestReport:
    """With no address, on this machine."""
    wheels = wheels_in(folder)
    with Board.connect(address, target, list(kept_by(target))) as board:
        found = board.prepare(wheels)
        require_fit(address, found, target, wheels)
        board.install(wheels, listener)
        # A board may not have the memory for two PyTorches.
        return verify.run_checks_on(board, found, target, wheels, _recipes_of(wheels), jobs or 1, listener)


def _recipes_of(wheels: Sequence[Path]) -> list[Recipe]:
    return [recipe for wheel in wheels if (recipe := nearest_recipe(*package_of(wheel)))]


def run(
    target: Target,
    command: Sequence[str],
    folder: Path | None,
    cache: Cache,
    mirrors: Mirrors,
    consent: Consent,
    root: Path | None = None,
) -> int:
    machine = emulated(target, folder, cache, mirrors, consent, root)
    return machine.run_in(Path.cwd(), command)


def emulated(
    target: Target, folder: Path | None, cache: Cache, mirrors: Mirrors, consent: Consent, root: Path | None
) -> Machine:
    wheels = wheels_in(folder) if folder else []
    machine = Machine.unpack(make_testbed(target, cache, mirrors, root is not None), Downloader(cache, mirrors), root)
    if not machine.isolated:
        require_consent(cache, wheels, consent)
    return install(machine, wheels, cache) if wheels else machine
