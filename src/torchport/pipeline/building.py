"""Building wheels."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchport.cross.helpers.enlist import Candidate, enlist
from torchport.cross.installation import install
from torchport.cross.machine import Machine
from torchport.cross.toolchain import Toolchain
from torchport.cross.workspace import Workspace
from torchport.errors import BuildError, InputError
from torchport.events import Listener, Note
from torchport.model.batches import BatchFindings
from torchport.model.lock import Lock, LockedRecipe
from torchport.model.report import Report, TestReport
from torchport.model.target import Target
from torchport.sources.download import Downloader
from torchport.sources.mirrors import Mirrors
from torchport.stages import compile, fetch, output, pack, preflight, verify
from torchport.stages.batches import check_batches
from torchport.stages.lock.build import make_lock
from torchport.stages.plan.choose import make_plan
from torchport.system.cache import Cache
from torchport.system.files import prepare_folder


def mention_official_wheel(target: Target, torch: str | None, listener: Listener) -> None:
    # Making the lock says what is wrong with the request.
    with contextlib.suppress(InputError):
        if (plan := make_plan(target, torch)).action == "install":
            listener(Note(f"The official PyTorch {plan.torch} works there, with no build:\n  {plan.command}"))


def build(
    locked: Lock,
    out: Path,
    downloader: Downloader,
    *,
    jobs: int | None,
    stop_after: str | None,
    helpers: Sequence[Candidate] = (),
) -> Report:
    """Reads only the lock. `stop_after` is "fetched", "preflight" or None."""
    prepare_folder(out)
    workspace = Workspace(locked, downloader)
    pending = [each for each in locked.recipes if not workspace.is_built(each.recipe.name)]
    estimate = preflight.estimate(pending, jobs)
    compiled_out = {each.recipe.name: each.recipe.compiled_out for each in locked.recipes if each.recipe.compiled_out}
    report = Report(
        target=locked.target,
        reached="fetched",
        install=locked.install,
        estimate=estimate,
        compiled_out=compiled_out,
    )

    fetch.fetch(locked, downloader)
    if stop_after == "fetched":
        return output.write(out, locked, report)

    machine = Machine.unpack(locked.testbed, downloader)
    if helpers and pending:
        job_mb = max(each.recipe.cost.job_mb for each in pending)
        workspace.farm = enlist(helpers, Toolchain.unpack(locked, downloader), downloader, job_mb)
    slots = estimate.jobs + (workspace.farm.slots if workspace.farm else 0)
    clock = compile.Clock(pending, slots, downloader.cache.listener)
    if pending or stop_after:
        preflight.check_disk(downloader.cache.root, preflight.disk_still_needed(workspace, pending))
        if pending:
            downloader.cache.listener(Note(preflight.describe(estimate)))
        canaries = _preflight(workspace, machine, pending, estimate.jobs, clock)
        report = replace(report, reached="preflight", isolated=machine.isolated, tests=canaries)
        if stop_after:
            return output.write(out, locked, report)

    for each in pending:
        compile.compile_recipe(workspace, each, estimate.jobs, clock)
    wheels = pack.pack_wheels(workspace)
    pack.deliver(wheels, out)
    receipts = tuple(compile.receipt_of(workspace, each.recipe.name) for each in locked.recipes)
    report = replace(report, reached="built", packages=receipts, wheels=tuple(wheels.values()), tests=None)
    output.write(out, locked, report)

    delivered = [out.absolute() / wheel.file for wheel in report.wheels]
    machine = install(machine, delivered, downloader.cache)
    recipes = [each.recipe for each in locked.recipes]
    tests = verify.run_checks(machine, delivered, recipes, estimate.jobs, downloader.cache.listener)
    return output.write(out, locked, replace(report, reached="tested", isolated=machine.isolated, tests=tests))


def _preflight(
    workspace: Workspace, machine: Machine, pending: Sequence[LockedRecipe], jobs: int, clock: compile.Clock
) -> TestReport:
    toolchain = Toolchain.unpack(workspace.lock, workspace.downloader)
    canaries = verify.summarise(machine, [*verify.run_canaries(machine), preflight.try_toolchain(toolchain, machine)])
    for check in canaries.checks:
        if check.outcome == "failed":
            raise BuildError(f"{check.name} failed: {check.detail}", "Wheels could not be trusted, so none are built.")
    for each in pending:
        if each.recipe.fragile:
            for need in workspace.needed_by(each):
                compile.compile_recipe(workspace, need, jobs, clock)
            compile.try_fragile_files(workspace, each, jobs)
    return canaries


def batches(
    target: Target, wanted: str, files: Sequence[str] | None, cache: Cache, mirrors: Mirrors, jobs: int | None
) -> BatchFindings:
    workspace = Workspace(make_lock(target, wanted, cache, mirrors), Downloader(cache, mirrors))
    main = workspace.lock.recipe_named(workspace.lock.install[0])
    jobs = preflight.estimate([main], jobs).jobs
    for need in workspace.needed_by(main):
        compile.compile_recipe(workspace, need, jobs, compile.Clock([need], jobs, cache.listener))
    return check_batches(workspace, main, files, jobs)
