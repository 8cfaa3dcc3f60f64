"""The parts of a plan that need the network."""

import tempfile
from dataclasses import replace
from pathlib import Path

from torchport.errors import InputError
from torchport.events import Listener
from torchport.model.answers import Plan
from torchport.model.artifact import Artifact
from torchport.model.target import Target
from torchport.sources.download import Downloader
from torchport.sources.mirrors import Mirrors, python_index
from torchport.sources.wheels import collect, wheels_on
from torchport.stages.plan.commands import install_command, kept_packages, needs_newer_pip
from torchport.system.cache import Cache
from torchport.system.files import prepare_folder, sha256_of


def published_plans(index: str, target: Target) -> dict[str, Plan]:
    """For each version of torch that `index` has for the target."""
    plans = {}
    # Nothing says which GPUs such a wheel has code for.
    for version, _ in wheels_on(index, "torch", target) if not target.gpus else ():
        vision = ["torchvision"] if wheels_on(index, "torchvision", target) else []
        requirements = (f"torch=={version}", *vision, *(each for _, each in kept_packages(target).values()))
        command = install_command(target, requirements, [index])
        plans[version.public] = Plan(
            action="install", torch=str(version), requirements=requirements, indexes=(index,), command=command
        )
    return plans


def download(plan: Plan, target: Target, folder: Path, listener: Listener) -> Plan:
    if plan.action != "install" or not plan.requirements:
        raise InputError(f"The plan is to {plan.action}, with no wheels to download.", "Plan again without --download.")
    if plan.plug_in:
        raise InputError(
            f"The plug-in {plan.plug_in} is on no index, so --download cannot save it.",
            "Plan again without --download, or for a target with no GPU to save PyTorch's own wheels.",
        )
    prepare_folder(folder)
    wanted = [*plan.requirements, *(["pip"] if needs_newer_pip(target) else [])]
    with tempfile.TemporaryDirectory(dir=folder, prefix=".torchport-") as scratch:
        downloader = Downloader(Cache(Path(scratch), listener), Mirrors())

        def fetch(wheel: Artifact) -> Path:
            saved = folder / wheel.filename
            if not saved.is_file() or sha256_of(saved) != wheel.sha256:
                downloader.file(wheel).replace(saved)
            return saved

        wheels = collect(wanted, [python_index(), *plan.indexes], target, fetch, set(kept_packages(target)))
    command = install_command(target, plan.requirements, folder=folder.resolve().name)
    return replace(plan, command=command, downloaded=tuple(sorted(wheel.name for wheel in wheels)))
