"""Making a bundle."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from torchport.cross.installation import package_of, packages_in
from torchport.errors import DownloadError
from torchport.events import Note, Step
from torchport.model.answers import Finding, Plan
from torchport.model.bundle import Bundle
from torchport.model.report import PackedWheel
from torchport.model.target import Target
from torchport.pipeline.auditing import faults_in
from torchport.sources.download import Downloader
from torchport.sources.pip_settings import python_indexes
from torchport.sources.wheels import collect, wheels_on
from torchport.stages.bundle import fit
from torchport.stages.bundle.assemble import assemble
from torchport.stages.bundle.runtime import oldest_kernel
from torchport.stages.lock.runtime import make_runtime
from torchport.stages.plan.bundles import build_to_bundle, newest_inside
from torchport.stages.plan.choose import versions_meant_by
from torchport.stages.plan.official import has_cpu_build, known_faults, official_wheels
from torchport.stages.plan.unknowns import at_its_poorest
from torchport.system.files import sha256_of


def bundle(
    target: Target, torch: str | None, python: str | None, folder: Path | None, archive: Path, downloader: Downloader
) -> Bundle:
    """Of the wheels in `folder`, or else of official ones."""
    cache, insides = downloader.cache, fit.possible_insides(at_its_poorest(target), python)
    if folder:
        given, inside = fit.own_wheels(folder, insides)
        cache.listener(Step("Auditing the wheels"))
        plan, findings = Plan(action="install"), faults_in(given, inside, cache.scratch())
    else:
        release, inside = _newest_release(target, insides, versions_meant_by(torch))
        given, plan = [], _official_plan(release, inside, downloader)
        cautions = known_faults(release, inside, refuse=False)
        findings = tuple(Finding(each.code, "warning", "torch", each.message) for each in cautions)
    runtime = make_runtime(inside, cache, downloader.mirrors)
    kernel = oldest_kernel(runtime, downloader)
    findings += fit.kernel_findings(target, kernel, runtime.glibc)
    fit.require_no_error(findings)
    # PyTorch's index comes first, since PyPI's torchvision does not load beside another build of torch.
    indexes = [*plan.indexes, *python_indexes()]
    wanted = [each for each in plan.requirements if not each.startswith("torchaudio")]
    wheels = collect([*wanted, "pip"], indexes, inside, downloader, given=given)
    version = packages_in(wheels)["torch"]
    made = Bundle(
        target=target,
        folder=f"torch-{Version(version).public}",
        torch=version,
        cuda=plan.cuda,
        oldest_kernel=kernel,
        runtime=runtime,
        wheels=tuple(PackedWheel(wheel.name, sha256_of(wheel)) for wheel in sorted(wheels, key=package_of)),
        findings=findings,
    )
    assemble(made, wheels, downloader, archive)
    return made


def _newest_release(target: Target, insides: Sequence[Target], versions: list[str]) -> tuple[str, Target]:
    if found := newest_inside(insides, versions):
        return found[0].partition("+")[0], found[1]
    build = build_to_bundle(target, versions)
    raise fit.NoBundle(
        f"No official wheel works on {target.name}, even with a bundle's Python and C library.",
        f"Run `{build.command}`, and add --with dist." if build else "`torchport plan` says why, and what would work.",
    )


def _official_plan(release: str, inside: Target, downloader: Downloader) -> Plan:
    plan, smaller = (official_wheels(release, inside, cpu_build=each) for each in (False, True))
    if not isinstance(plan, Plan):
        assert isinstance(smaller, Plan)
        return smaller
    if not has_cpu_build(release, inside) or not isinstance(smaller, Plan):
        return plan
    with contextlib.suppress(DownloadError):
        offers = wheels_on(downloader.session, smaller.indexes[0], "torch", inside)
        if any(str(version) == smaller.torch for version, _ in offers):
            return smaller
    downloader.cache.listener(
        Note(f"PyTorch's own index did not supply {smaller.torch}. PyPI's wheel brings gigabytes of CUDA.")
    )
    return plan
