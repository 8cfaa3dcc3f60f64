"""The parts of a plan that need the network."""

import filecmp
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import requests
from packaging.version import Version

from torchport.catalog import releases
from torchport.errors import DownloadError, InputError
from torchport.events import Listener, Note
from torchport.formats.site import build_problems, unknown_needs
from torchport.formats.tags import Problem
from torchport.formats.versions import minor
from torchport.model.answers import Plan, Reason
from torchport.model.artifact import Link
from torchport.model.site import Site, SiteBuild
from torchport.model.target import Target
from torchport.passwords import without_passwords
from torchport.sources.download import Downloader
from torchport.sources.indexes import files_on, index_address, site_at
from torchport.sources.mirrors import Mirrors
from torchport.sources.pip_settings import python_indexes
from torchport.sources.web import new_session
from torchport.sources.wheels import collect, wheels_on
from torchport.stages.plan.commands import (
    PYTORCH_DOWNLOADS,
    install_command,
    kept_packages,
    needs_newer_pip,
    site_command,
    site_requirements,
)
from torchport.stages.plan.official import official_wheels
from torchport.system.cache import Cache
from torchport.system.files import prepare_folder, sha256_of
from torchport.system.outputs import check_replaceable


def published_plans(index: str, target: Target, listener: Listener) -> dict[str, Plan | list[Reason]]:
    """For each version of torch that `index` has: the plan to install it, or what stands in the way."""
    index, session = index_address(index), new_session(listener)
    if (site := site_at(session, index)) is None:
        return dict(_plain_plans(session, index, target))
    plans: dict[str, Plan | list[Reason]] = {}
    for version, (build, problems) in _nearest_builds(site, target).items():
        own_index = f"{index.rstrip('/')}/" + ("" if site.is_index else f"{build.index}/")
        obstacles = [Reason(code, f"the index's nearest build, for {build.target}: {why}") for code, why in problems]
        plans[version] = obstacles or _site_plan(build, own_index, target)
    return plans


def _nearest_builds(site: Site, target: Target) -> dict[str, tuple[SiteBuild, list[Problem]]]:
    keeps_numpy = "numpy" in kept_packages(target)
    judged = [(each, build_problems(each, target, keeps_numpy)) for each in site.builds if "torch" in each.install]

    def merit(pair: tuple[SiteBuild, list[Problem]]) -> tuple[int, ...]:
        build, problems = pair
        alike = (build.target == target.name, build.tests is not None, build.cpu == target.cpu.name)
        return build.needs.arch == target.arch, -len(problems), *alike, len(build.needs.cpu_features)

    # The best comes last and stays. Of equals, that is the last to be published.
    return {Version(pair[0].versions["torch"]).public: pair for pair in sorted(judged, key=merit)}


def _site_plan(build: SiteBuild, index: str, target: Target) -> Plan:
    unknown = unknown_needs(build, target)
    evidence = (
        f"passed {build.tests.passed} checks under {build.tests.ran_on}" if build.tests else "were built, not run"
    )
    return Plan(
        action="install",
        torch=build.versions["torch"],
        cxx11_abi=True,
        requirements=site_requirements(build, target),
        indexes=(index,),
        command=site_command(build, target, index),
        confirmed=build.tests is not None and not unknown,
        advice=(
            f"These wheels were published for {build.target}. They {evidence}.",
            *(f"They need {need}, and the target does not say what it has." for need in unknown),
            f"If the machine has torch {build.versions['torch']} from elsewhere, uninstall it first, or pip keeps it.",
        ),
    )


def _plain_plans(session: requests.Session, index: str, target: Target) -> Iterator[tuple[str, Plan]]:
    """Tags are all that such an index says, and they do not say which GPUs a wheel has code for."""
    fitting = wheels_on(session, index, "torch", target, required=True)
    torches = [] if target.gpus else fitting
    visions = wheels_on(session, index, "torchvision", target) if torches else []
    kept = [each for _, each in kept_packages(target).values()]
    for version, wheel in reversed(torches):
        chosen = {"torch": (version, wheel)}
        if vision := next((each for each in visions if _pairs(version, each[0])), None):
            chosen["torchvision"] = vision
        requirements = [f"{name}=={each}" for name, (each, _) in chosen.items()]
        # pip would take an official wheel of the same version, though that is the one that fails here.
        rivalled = releases.has_wheel("torch", version.public, target)
        exact = [f"{name} @ {_with_hash(file)}" for name, (_, file) in chosen.items()]
        command = install_command(target, [*(exact if rivalled else requirements), *kept], [index])
        evidence = "Only the tags of the index's wheels were checked. `torchport audit` can run them"
        plan = Plan(
            action="install", torch=str(version), indexes=(index,), command=command, evidence=evidence, confirmed=False
        )
        yield version.public, replace(plan, requirements=(*requirements, *kept))


def _with_hash(link: Link) -> str:
    return f"{link.address}#sha256={link.sha256}" if link.sha256 else link.address


def without_logins(plan: Plan) -> Plan:
    """A plan is pasted into issues and scripts."""
    indexes = tuple(map(without_passwords, plan.indexes))
    if indexes == plan.indexes:
        return plan
    advice = "The command leaves out your login for the index. pip asks for it, or reads it from ~/.netrc."
    return replace(plan, indexes=indexes, command=without_passwords(plan.command or ""), advice=(*plan.advice, advice))


def _pairs(torch: Version, vision: Version) -> bool:
    series = releases.facts().series.get(minor(torch.public))
    return series is None or vision.public == series.torchvision[min(torch.micro, len(series.torchvision) - 1)]


def download(plan: Plan, target: Target, folder: Path, listener: Listener, force: bool) -> Plan:
    if plan.action != "install" or not plan.requirements:
        raise InputError(f"The plan is to {plan.action}, with no wheels to download.", "Plan again without --download.")
    if plan.plug_in:
        raise InputError(
            f"The plug-in {plan.plug_in} is on no index, so --download cannot save it.",
            "Plan again without --download, or for a target with no GPU to save PyTorch's own wheels.",
        )
    prepare_folder(folder)
    own = [index for index in plan.indexes if not index.startswith(PYTORCH_DOWNLOADS)]
    kept = set(kept_packages(target))
    with tempfile.TemporaryDirectory(dir=folder, prefix=".torchport-") as scratch:
        downloader = Downloader(Cache(Path(scratch), listener), Mirrors())
        site = site_at(downloader.session, own[0]) if own else None

        def fetch(wheel: Link) -> Path:
            saved = folder / wheel.filename
            if not saved.is_file() or sha256_of(saved) != wheel.sha256:
                fetched = downloader.linked(wheel)
                check_replaceable(saved, "the same wheel", lambda old: filecmp.cmp(old, fetched, False), force=force)
                fetched.replace(saved)
            return saved

        if site:
            wheels = [fetch(wheel) for wheel in _site_wheels(site, plan, target, kept)]
            # Any pip reads their tags.
            target = replace(target, pip=None)
        else:
            plan = _within_reach(plan, target, downloader)
            wanted = [*plan.requirements, *(["pip"] if needs_newer_pip(target) else [])]
            # PyPI comes last, since its torchvision does not load beside another build of torch.
            indexes = [*plan.indexes, *python_indexes()]
            wheels = collect(wanted, indexes, target, downloader, skip=kept.__contains__, fetch=fetch)
    command = install_command(target, plan.requirements, folder=folder.resolve().name)
    return replace(plan, command=command, downloaded=tuple(sorted(wheel.name for wheel in wheels)))


def _within_reach(plan: Plan, target: Target, downloader: Downloader) -> Plan:
    """PyPI's wheels if PyTorch's CPU index cannot be read, and no torchaudio if no index has it."""
    release, _, local = (plan.torch or "").partition("+")
    if local == "cpu" and plan.indexes[0].startswith(PYTORCH_DOWNLOADS):
        try:
            files_on(downloader.session, plan.indexes[0], "torch", required=True)
        except DownloadError as error:
            if not isinstance(larger := official_wheels(release, target, cpu_build=False), Plan):
                raise
            downloader.cache.listener(Note(f"{error.message} Taking PyPI's wheels, which bring gigabytes of CUDA."))
            plan = replace(plan, torch=release, requirements=larger.requirements, indexes=(), evidence=larger.evidence)
    audio = [each for each in plan.requirements if each.startswith("torchaudio==")]
    indexes = [*plan.indexes, *python_indexes()] if audio else []
    offers = (version for index in indexes for version, _ in wheels_on(downloader.session, index, "torchaudio", target))
    if not audio or any(f"torchaudio=={version.public}" in audio for version in offers):
        return plan
    downloader.cache.listener(Note(f"No index has {audio[0]}, so it is left out."))
    return replace(plan, requirements=tuple(each for each in plan.requirements if each not in audio))


def _site_wheels(site: Site, plan: Plan, target: Target, kept: set[str]) -> list[Link]:
    """Exactly those that were tested together."""
    nearest = _nearest_builds(site, target).get(Version(plan.torch or "0").public)
    if nearest is None or nearest[1]:
        raise DownloadError("The site's two manifests disagree.", "If it is being uploaded, try again in a while.")
    wanted = (wheel for wheel in nearest[0].wheels if wheel.project not in kept)
    return [Link(plan.indexes[0] + quote(wheel.path), Path(wheel.path).name, wheel.sha256) for wheel in wanted]
