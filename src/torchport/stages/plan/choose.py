"""Walks the releases from the newest down."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from torchport.catalog import data, releases
from torchport.catalog.buildable import debian_with_python, instruction_set_for, python_version
from torchport.catalog.cpus import runs_64_bit
from torchport.catalog.recipes import recipe_versions, resolve_stack, torch_requirement
from torchport.catalog.releases import facts, holds
from torchport.catalog.targets import complete, with_python
from torchport.errors import InputError
from torchport.formats.versions import is_older, matches, numbers
from torchport.model.answers import GpuVerdict, Plan, Reason
from torchport.model.releases import PlugIn
from torchport.model.target import Target
from torchport.stages.plan.commands import PYTORCH_DOWNLOADS
from torchport.stages.plan.libtorch import IN_THE_WHEEL, official_libtorch
from torchport.stages.plan.official import known_faults, official_wheels, serves
from torchport.stages.plan.plug_ins import plug_in_for, plug_in_plan


def make_plan(
    target: Target,
    torch: str | None = None,
    *,
    sdk: bool = False,
    as_typed: str = "TARGET",
    published: Mapping[str, Plan | list[Reason]] | None = None,
) -> Plan:
    """`as_typed` names the target in a build command. `published` are the plans of an index, by version."""
    if not sdk:
        python_version(target)
    wanted = Requirement(torch_requirement(torch)).specifier
    known = {*releases.versions("torch"), *recipe_versions("torch"), *(published or ())}
    versions = sorted((each for each in known if each in wanted), key=numbers, reverse=True)
    if not versions:
        span = releases.versions("torch")
        raise InputError(f"There is no PyTorch {torch}.", f"torchport knows the releases from {span[-1]} to {span[0]}.")
    plan = _newest(target, versions, sdk, as_typed, published or {})
    if published is not None:
        plan = _beside_index(plan, [each for version in versions if isinstance(each := published.get(version), Plan)])
    from_index = any(isinstance(each, Plan) and each.command == plan.command for each in (published or {}).values())
    plug_in = plug_in_for(target, versions) if plan.action == "impossible" and not sdk else None
    if plug_in and isinstance(found := plug_in_plan(plug_in, target), Plan):
        plan = replace(found, reasons=tuple(each for each in plan.reasons if is_older(found.torch, each.torch or "0")))
    if plan.action == "impossible":
        stacks = (each for each in _elsewhere(target) if torch is None or each.torch in versions)
        plan = replace(next(stacks, plan), reasons=plan.reasons)
    used = replace(target, gpus=()) if plan.plug_in else target
    faults = known_faults(plan.torch.partition("+")[0], used, refuse=False) if plan.torch else ()
    # Byte order is a matter of the source. The other faults are those of the official binaries.
    official = plan.action == "install" and not from_index
    cautions = tuple(fault for fault in faults if official or fault.code == "byte-order")
    system_confirmed = target.system is None or data.systems()[target.system].confirmed
    return replace(
        plan,
        reasons=plan.reasons + cautions,
        instructions=IN_THE_WHEEL if sdk and from_index else plan.instructions,
        advice=(
            *plan.advice,
            *(_beside_plug_in(plug_in, target) if plug_in else ()),
            *_advice(plan, used, sdk, versions),
        ),
        gpus=tuple(
            GpuVerdict(gpu.capability, gpu.name, _is_served(gpu.capability, plan, target, versions))
            for gpu in target.gpus
        ),
        confirmed=plan.confirmed and system_confirmed and all(caution.confirmed for caution in cautions),
        data_date=releases.index_date(),
        target=target,
    )


def _newest(
    target: Target, versions: list[str], sdk: bool, as_typed: str, published: Mapping[str, Plan | list[Reason]]
) -> Plan:
    reasons: list[Reason] = []
    for version in versions:
        found: Plan | list[Reason] = [Reason("no-wheel", "it is not an official release")]
        if version in releases.versions("torch"):
            found = official_libtorch(version, target) if sdk else official_wheels(version, target)
        if isinstance(found, list):
            offered = published.get(version, [])
            obstacles = found if isinstance(offered, Plan) else found + offered
            found = offered if isinstance(offered, Plan) else _build(version, target, sdk, as_typed)
            reasons += [
                replace(reason, torch=version) for reason in (*obstacles, *(found if isinstance(found, list) else ()))
            ]
        if isinstance(found, Plan):
            return replace(found, reasons=tuple(reasons))
    return Plan(action="impossible", reasons=tuple(reasons))


def _beside_index(plan: Plan, fitting: list[Plan]) -> Plan:
    """`fitting` are the index's plans, the newest first. Even an older one is preferred to a build."""
    if not fitting:
        return replace(plan, advice=(*plan.advice, "The index has no torch that fits."))
    best = fitting[0]
    if plan.action == "build":
        newer = f"A build would give torch {plan.torch}: {plan.command}"
        return replace(best, reasons=plan.reasons, advice=(*best.advice, newer))
    if is_older(best.torch, plan.torch or "0"):
        older = f"The index has torch {best.torch}, which fits too: add --torch {Version(best.torch or '0').public}."
        return replace(plan, advice=(*plan.advice, older))
    return plan


def _build(version: str, target: Target, sdk: bool, as_typed: str) -> Plan | list[Reason]:
    if version not in recipe_versions("torch"):
        return []
    try:
        isa = instruction_set_for(target)
        debian_with_python(target)
        recipes, _ = resolve_stack(f"torch=={version}", python_version(target), isa)
    except InputError as error:
        return [Reason("no-wheel", error.message.rstrip("."))]
    shown = {recipe.name: f"{recipe.name}=={recipe.version}" for recipe in recipes}
    return Plan(
        action="build",
        torch=version,
        cxx11_abi=True,
        requirements=tuple(shown[name] for name in ("torch", "torchvision", "numpy", "pillow") if name in shown),
        command=f"torchport build {as_typed} --torch {version} --out dist",
        instructions=IN_THE_WHEEL if sdk else None,
    )


def _elsewhere(target: Target) -> Iterator[Plan]:
    capabilities = shlex.quote(";".join(sorted({gpu.capability for gpu in target.gpus})))
    for stack in facts().elsewhere:
        if holds(stack.when, target) and bool(stack.cuda) == bool(target.gpus):
            yield Plan(
                action="manual",
                torch=stack.torch,
                cuda=stack.cuda,
                requirements=(f"torch=={stack.torch}", *stack.requirements),
                instructions=stack.how.format(gpus=capabilities),
                confirmed=stack.confirmed,
            )


def _is_served(capability: str, plan: Plan, target: Target, versions: list[str]) -> bool:
    """By the plan's official wheel or, without one, by any official wheel that the machine could otherwise use."""
    if plan.action == "install" and plan.torch and plan.cuda:
        return target.arch != "x86_64" or serves(plan.torch.partition("+")[0], plan.cuda, capability)
    alone = replace(target, gpus=tuple(gpu for gpu in target.gpus if gpu.capability == capability))
    return _official(alone, versions) is not None


def _official(target: Target, versions: list[str]) -> str | None:
    known = (each for each in versions if each in releases.versions("torch"))
    return next((plan.torch for each in known if isinstance(plan := official_wheels(each, target), Plan)), None)


def _beside_plug_in(plug_in: PlugIn, target: Target) -> Iterator[str]:
    """The other way to use the GPU: CUDA by hand, or the plug-in that this system cannot install."""
    if isinstance(obstacles := plug_in_plan(plug_in, target), list):
        why = ", and ".join(reason.message for reason in obstacles)
        yield f"The plug-in {plug_in.name} would run torch {plug_in.torch} on this GPU, but {why}."
    elif stack := next(_elsewhere(target), None):
        yield f"The alternative is torch {stack.torch} with CUDA {stack.cuda}. {stack.instructions}."


def _advice(plan: Plan, target: Target, sdk: bool, versions: list[str]) -> Iterator[str]:
    """Changes to the machine that would give more than the plan, the likeliest cure first."""

    def better(changed: Target) -> str | None:
        found = _official(changed, versions)
        return found if found and (plan.action != "install" or is_older(plan.torch, found)) else None

    if target.bits == 32 and runs_64_bit(target.cpu):
        wide = Target(arch="x86_64" if target.arch == "i686" else "aarch64", cpu=replace(target.cpu, features=None))
        gives = better(complete(replace(wide, python=target.python, glibc=target.glibc)))
        yield "This CPU can run a 64-bit system, which has official wheels" + (
            f": torch {gives}, with no build." if gives else "."
        )
    if "hypervisor" in (target.cpu.features or ()) and target.lacks("avx"):
        yield "This virtual machine hides the CPU's AVX. Set its CPU type to `host` before you try anything else."
    system = data.systems()[target.system] if target.system else None
    for python in reversed(system.other_pythons) if system and not sdk else ():
        if is_older(target.python, python) and (gives := better(with_python(target, python))):
            assert system
            yield f"{system.title} also has Python {python}, for torch {gives}: plan again with --python {python}."
            break
    if target.driver and (gives := better(replace(target, driver=None))):
        yield f"With a newer NVIDIA driver, if this GPU has one, torch {gives} would work."
    if target.gpus and plan.action != "install" and (gives := better(replace(target, gpus=()))):
        yield f"On the CPU alone, the official torch {gives} works."
    for stack in _elsewhere(target):
        if (
            stack.instructions != plan.instructions
            and plan.action != "manual"
            and is_older(plan.torch or "0", stack.torch or "0")
        ):
            yield f"torch {stack.torch} can be had elsewhere. {stack.instructions}" + (
                "." if stack.confirmed else " (unconfirmed)."
            )
            break
    if plan.action == "install" and not sdk and not target.gpus and not plan.indexes and _brings_cuda(plan, target):
        yield f"This wheel brings gigabytes of CUDA. To go without, add --extra-index-url {PYTORCH_DOWNLOADS}/whl/cpu."


def _brings_cuda(plan: Plan, target: Target) -> bool:
    return target.arch == "x86_64" or matches(plan.torch, facts().arm_server_cuda.torch)
