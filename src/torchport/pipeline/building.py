"""Building wheels and SDKs."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchport.cross.cuda import Acceptance, require_licence
from torchport.cross.helpers.enlist import Candidate, enlist
from torchport.cross.installation import install
from torchport.cross.machine import Machine
from torchport.cross.toolchain import Toolchain
from torchport.cross.trust import is_own_wheel
from torchport.cross.workspace import Workspace
from torchport.errors import BuildError, InputError
from torchport.events import Listener, Note, Step
from torchport.model.batches import BatchFindings
from torchport.model.lock import Lock, LockedRecipe
from torchport.model.report import CheckResult, CudaReport, Report, TestReport
from torchport.model.target import Target
from torchport.pipeline.auditing import faults_in
from torchport.sources.download import Downloader
from torchport.stages import compile, fetch, preflight, stand_in, verify
from torchport.stages.batches import check_batches
from torchport.stages.gpu_code import check_gpu_code
from torchport.stages.lock.testbed import make_testbed
from torchport.stages.output import OutputFolder
from torchport.stages.pack.sdk import pack_sdk
from torchport.stages.pack.wheels import pack_wheels
from torchport.stages.plan.choose import make_plan
from torchport.stages.plan.commands import install_command
from torchport.stages.try_sdk import try_example


def mention_official_wheel(target: Target, torch: str | None, listener: Listener, sdk: bool = False) -> None:
    # Making the lock says what is wrong with the request.
    with contextlib.suppress(InputError):
        if (plan := make_plan(target, torch, sdk=sdk)).action == "install":
            listener(Note(f"The official PyTorch {plan.torch} works there, with no build:\n  {plan.command}"))


def build(
    locked: Lock,
    out: Path,
    downloader: Downloader,
    *,
    jobs: int | None,
    stop_after: str | None,
    helpers: Sequence[Candidate] = (),
    root: Path | None = None,
    as_typed: str = "TARGET",
    accept_nvidia_licence: Acceptance = False,
    force: bool = False,
) -> Report:
    """Reads only the lock, unless the tests are to run in the user's `root`.

    `stop_after` is "fetched", "preflight" or None. `as_typed` names the target in a command.
    """
    folder = OutputFolder(out, locked, makes_wheels=stop_after is None, force=force)
    workspace, cache = Workspace(locked, downloader), downloader.cache
    pending = _pending(workspace)
    estimate = preflight.with_nvidias_share(preflight.estimate(pending, jobs), workspace)
    compiled_out = {each.recipe.name: each.recipe.compiled_out for each in locked.recipes if each.recipe.compiled_out}
    # No pip is too old for these wheels' tags.
    command = install_command(replace(locked.target, pip=None), locked.install, folder=out.resolve().name)
    report = Report(
        target=locked.target,
        reached="fetched",
        install=locked.install,
        command=command if locked.install else None,
        estimate=estimate,
        compiled_out=compiled_out,
        cuda=CudaReport(cuda.release.version, cuda.release.cudnn, cuda.gpus) if (cuda := locked.cuda) else None,
    )

    if locked.instruction_set.trial and not stop_after:
        cache.listener(Note("PyTorch has never been built for this CPU, and may fail. Try --preflight first."))
    for caution in filter(None, (each.recipe.caution for each in pending)):
        cache.listener(Note(caution))
    if locked.cuda:
        if helpers:
            raise InputError("--hosts cannot run nvcc on other machines.", "Build with CUDA on this one alone.")
        cache.listener(Note(preflight.describe_cuda(locked.cuda)))
    if pending and stop_after != "fetched":
        cache.listener(Note(preflight.describe(estimate, resumes=any(map(workspace.is_begun, pending)))))
        preflight.check_disk(cache.root, preflight.disk_still_needed(workspace, pending))
    require_licence(locked.cuda, downloader, accept_nvidia_licence)
    neighbour = stand_in.lock_of(locked)
    for each_lock in filter(None, (locked, neighbour)):
        fetch.fetch(each_lock, downloader)
    if stop_after == "fetched":
        return folder.record_progress(report)

    testbed = make_testbed(locked.target, cache, downloader.mirrors, own_root=True) if root else locked.testbed
    machine = Machine.unpack(testbed, downloader, root)
    if helpers and pending:
        job_mb = max(each.recipe.cost.job_mb for each in pending)
        workspace.farm = enlist(helpers, Toolchain.unpack(locked, downloader), downloader, job_mb)
    slots = estimate.jobs + (workspace.farm.slots if workspace.farm else 0)
    clock = compile.Clock(pending, slots, cache.listener)
    if pending or stop_after:
        canaries = _preflight(workspace, machine, pending, estimate.jobs, clock)
        report = replace(report, reached="preflight", isolated=machine.isolated, tests=canaries)
        if stop_after:
            return folder.record_progress(report)

    for each in pending:
        compile.compile_recipe(workspace, each, estimate.jobs, clock)
    wheels, sdk = pack_wheels(workspace), pack_sdk(workspace)
    delivered, archives = (folder.deliver(each, partial(is_own_wheel, cache)) for each in (wheels, sdk))
    cache.listener(Step("Auditing what was built"))
    report = replace(
        report,
        reached="built",
        packages=tuple(compile.receipt_of(workspace, each.recipe.name) for each in locked.recipes),
        wheels=tuple(wheels.values()),
        sdk=next(iter(sdk.values()), None),
        findings=faults_in([*delivered, *archives], locked.target, cache.scratch()),
        tests=None,
    )
    folder.record_progress(report)

    example = [check for archive in archives for check in try_example(archive, downloader)]
    if neighbour is None or root:
        checks = [*check_gpu_code(workspace), *_check(machine, delivered, workspace, estimate.jobs), *example]
        tests = verify.summarise(machine, checks)
        return folder.record(replace(report, reached="tested", isolated=machine.isolated, tests=tests))

    cache.listener(Note(f"Building the bindings again for Python {neighbour.python.version}, to test with."))
    beside = Workspace(neighbour, downloader)
    beside.farm = workspace.farm
    clock = compile.Clock(_pending(beside), slots, cache.listener)
    for each in _pending(beside):
        compile.compile_recipe(beside, each, estimate.jobs, clock)
    tested = list(pack_wheels(beside))
    tests = verify.summarise(machine, [*_check(machine, tested, beside, estimate.jobs), *example])
    not_run = stand_in.describe(locked, delivered, tested, tests, out, as_typed)
    return folder.record(replace(report, isolated=machine.isolated, not_run=not_run))


def _pending(workspace: Workspace) -> list[LockedRecipe]:
    return [each for each in workspace.lock.recipes if not workspace.is_built(each.recipe.name)]


def _check(machine: Machine, wheels: Sequence[Path], workspace: Workspace, jobs: int) -> Iterable[CheckResult]:
    if not workspace.lock.install:
        return verify.run_canaries(machine)
    recipes = [each.recipe for each in workspace.lock.recipes]
    machine = install(machine, wheels, workspace.cache)
    return verify.run_checks(machine, wheels, recipes, jobs, workspace.cache.listener).checks


def _preflight(
    workspace: Workspace, machine: Machine, pending: Sequence[LockedRecipe], jobs: int, clock: compile.Clock
) -> TestReport:
    toolchain = Toolchain.unpack(workspace.lock, workspace.downloader)
    checks = _required([*verify.run_canaries(machine), preflight.try_toolchain(toolchain, machine)])
    compiled: list[Path] = []
    for each in pending:
        if each.recipe.fragile:
            for need in workspace.needed_by(each):
                compile.compile_recipe(workspace, need, jobs, clock)
                compiled += {path.resolve() for path in workspace.prefix(need.recipe.name).glob("lib/*.so*")}
            compiled += compile.try_fragile_files(workspace, each, jobs)
    return verify.summarise(machine, [*checks, *_required(list(preflight.read_instructions(toolchain, compiled)))])


def _required(checks: list[CheckResult]) -> list[CheckResult]:
    for check in checks:
        if check.outcome == "failed":
            raise BuildError(f"{check.name} failed: {check.detail}", "Wheels could not be trusted, so none are built.")
    return checks


def batches(
    locked: Lock, files: Sequence[str] | None, downloader: Downloader, jobs: int | None, accept: Acceptance
) -> BatchFindings:
    require_licence(locked.cuda, downloader, accept)
    main = replace(locked.main, recipe=locked.main.recipe.as_checked)
    recipes = tuple(main if each is locked.main else each for each in locked.recipes)
    workspace = Workspace(replace(locked, recipes=recipes), downloader)
    jobs = preflight.estimate([main], jobs).jobs
    for need in workspace.needed_by(main):
        compile.compile_recipe(workspace, need, jobs, compile.Clock([need], jobs, downloader.cache.listener))
    return check_batches(workspace, main, files, jobs)
