"""Carries out the lock of a build, into a folder."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchport.compat.static import faults_in
from torchport.compiling import compile, preflight
from torchport.compiling.cuda import Acceptance, require_licence
from torchport.compiling.distcc.enlist import HostAddress, enlist
from torchport.compiling.extras.choose import choose_extras
from torchport.compiling.extras.restore import restore_projects
from torchport.compiling.gpu_code import check_gpu_code
from torchport.compiling.instruction_scan import check_all_instructions
from torchport.compiling.run import pending_in, run_preflight
from torchport.compiling.toolchain import Toolchain
from torchport.compiling.wheels import pack_wheels
from torchport.compiling.workspace import Workspace
from torchport.deliver import stand_in
from torchport.deliver.folder import OutputFolder
from torchport.deliver.report import CudaReport, Report
from torchport.deliver.sdk import pack_sdk, try_example
from torchport.errors import InputError
from torchport.events import Note, Step, tell
from torchport.repositories.store import Store
from torchport.resolve.builds.cuda import CudaRelease
from torchport.resolve.builds.estimate import Headway, estimate
from torchport.resolve.builds.lock import Lock, read_lock
from torchport.resolve.builds.locking import make_lock
from torchport.resolve.builds.recipe import Recipe
from torchport.resolve.builds.recipes import torch_requirement
from torchport.resolve.builds.stack import stack_for, stack_for_sdk
from torchport.resolve.plan.choose import make_plan
from torchport.resolve.plan.commands import install_command
from torchport.resolve.testbed import make_testbed
from torchport.system import host
from torchport.system.cache import Cache
from torchport.target import Target
from torchport.target.buildable import python_version
from torchport.testing import checks
from torchport.testing.installation import install
from torchport.testing.machine import Machine
from torchport.testing.suites import CheckResult
from torchport.testing.trust import is_own_wheel


def lock_for(
    target: Target,
    torch: str | None,
    extras: Sequence[str | Path],
    store: Store,
    sdk: bool,
    sdk_only: bool,
    fused_attention: bool,
) -> Lock:
    # Making the lock says what is wrong with the request.
    with contextlib.suppress(InputError):
        if (plan := make_plan(target, torch, sdk=sdk_only)).action in ("install", "adapt"):
            tell(Note(f"The official PyTorch {plan.torch} works there, with no build:\n  {plan.command}"))
    chosen = choose_extras(extras, target, wanted := torch_requirement(torch), store)
    return make_lock(
        target, wanted, store, chosen, wheels=not sdk_only, sdk=sdk or sdk_only, fused_attention=fused_attention
    )


def dry_run(target: Target, torch: str | None, sdk_only: bool, fused_attention: bool, jobs: int | None) -> Report:
    """It reads the cache, and fetches and writes nothing."""
    host.conda_platform()
    stack = (stack_for_sdk if sdk_only else stack_for)(
        target, torch_requirement(torch), fused_attention=fused_attention
    )
    python = stack.debian.python if sdk_only else python_version(target)
    return _as_planned(
        target, stack.recipes, Headway(Cache.location(), stack.instruction_set, python), stack.cuda, jobs
    )


def dry_run_of(lock: Lock, jobs: int | None) -> Report:
    headway = Headway(Cache.location(), lock.instruction_set_name, lock.python.version)
    return _as_planned(
        lock.target, [each.recipe for each in lock.recipes], headway, lock.cuda.release if lock.cuda else None, jobs
    )


def _as_planned(
    target: Target, recipes: Sequence[Recipe], headway: Headway, cuda: CudaRelease | None, jobs: int | None
) -> Report:
    figures = estimate(recipes, jobs, done := headway.of(recipes))
    if cuda:
        disk_mb = figures.disk_mb + 2 * (cuda.download_mb + cuda.disk_mb)
        figures = replace(figures, disk_mb=disk_mb, nvidia_download_mb=cuda.download_mb)
    pending = tuple(each.label for each in recipes if done.get(each.name, 0) < 1)
    return Report(target=target, reached="planned", estimate=figures, to_compile=pending)


def lock_from(path: Path, extras: Sequence[str | Path], store: Store) -> Lock:
    restore_projects(lock := read_lock(path), extras, store)
    return lock


def build(
    locked: Lock,
    out: Path,
    store: Store,
    *,
    jobs: int | None,
    stop_after: str | None,
    hosts: Sequence[HostAddress] = (),
    root: Path | None = None,
    as_typed: str = "TARGET",
    accept_nvidia_licence: Acceptance = False,
    force: bool = False,
) -> Report:
    """Reads only the lock, unless the tests are to run in the user's `root`.

    `stop_after` is "fetched", "preflight" or None. `as_typed` names the target in a command.
    """
    folder = OutputFolder(out, locked, makes_wheels=stop_after is None, force=force)
    workspace = Workspace(locked, store)
    pending = pending_in(workspace)
    estimate = preflight.estimate_for(workspace, pending, jobs)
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
        tell(Note("PyTorch has never been built for this CPU, and may fail. Try --preflight first."))
    for caution in filter(None, (each.recipe.caution for each in pending)):
        tell(Note(caution))
    if locked.cuda:
        if hosts:
            raise InputError("--hosts cannot run nvcc on other machines.", "Build with CUDA on this one alone.")
        tell(Note(preflight.describe_cuda(locked.cuda)))
    if pending and stop_after != "fetched":
        tell(Note(preflight.describe(estimate, resumes=any(map(workspace.is_begun, pending)))))
        preflight.check_disk(store.root, preflight.disk_still_needed(workspace, pending))
    require_licence(locked.cuda, store, accept_nvidia_licence)
    # A cache that is filled for later must serve the lock without the user's root too.
    in_own_root = root is not None and stop_after != "fetched"
    neighbour = None if in_own_root else stand_in.lock_of(locked)
    for each_lock in filter(None, (locked, neighbour)):
        preflight.fetch(each_lock, store, test_system=not in_own_root)
    if stop_after == "fetched":
        return folder.record_progress(report)

    testbed = make_testbed(locked.target, store, own_root=True) if root else locked.testbed
    machine = Machine.unpack(testbed, store, root)
    if hosts and pending:
        job_mb = max(each.recipe.cost.job_mb for each in pending)
        workspace.farm = enlist(hosts, Toolchain.unpack(locked, store), store, job_mb)
    slots = estimate.jobs + (workspace.farm.slots if workspace.farm else 0)
    clock = compile.Clock(pending, slots)
    if pending or stop_after:
        canaries = run_preflight(workspace, machine, pending, estimate.jobs, clock)
        report = replace(report, reached="preflight", isolated=machine.isolated, tests=canaries)
        if stop_after:
            return folder.record_progress(report)

    for each in pending:
        compile.compile_recipe(workspace, each, estimate.jobs, clock)
    wheels, sdk = pack_wheels(workspace), pack_sdk(workspace)
    delivered, archives = (folder.deliver(each, partial(is_own_wheel, store)) for each in (wheels, sdk))
    tell(Step("Auditing what was built"))
    report = replace(
        report,
        reached="built",
        packages=tuple(compile.receipt_of(workspace, each.recipe.name) for each in locked.recipes),
        wheels=tuple(wheels.values()),
        sdk=next(iter(sdk.values()), None),
        findings=faults_in([*delivered, *archives], locked.target, store.scratch()),
        tests=None,
    )
    folder.record_progress(report)

    others = [*check_all_instructions(workspace), *(each for sdk in archives for each in try_example(sdk, store))]
    if neighbour is None:
        results = [*check_gpu_code(workspace), *_check(machine, delivered, workspace, estimate.jobs), *others]
        tests = checks.summarise(machine, results)
        return folder.record(replace(report, reached="tested", isolated=machine.isolated, tests=tests))

    tell(Note(f"Building the bindings again for Python {neighbour.python.version}, to test with."))
    beside = Workspace(neighbour, store)
    beside.farm = workspace.farm
    clock = compile.Clock(pending_in(beside), slots)
    for each in pending_in(beside):
        compile.compile_recipe(beside, each, estimate.jobs, clock)
    tested = list(pack_wheels(beside))
    tests = checks.summarise(machine, [*_check(machine, tested, beside, estimate.jobs), *others])
    not_run = stand_in.describe(locked, delivered, tested, tests, out, as_typed)
    return folder.record(replace(report, isolated=machine.isolated, not_run=not_run))


def _check(machine: Machine, wheels: Sequence[Path], workspace: Workspace, jobs: int) -> Iterable[CheckResult]:
    if not workspace.lock.install:
        return checks.run_canaries(machine)
    recipes = [each.recipe for each in workspace.lock.recipes]
    machine = install(machine, wheels, workspace.store)
    return checks.run_checks(machine, wheels, recipes, jobs).checks
