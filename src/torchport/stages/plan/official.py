"""Whether an official release works on a target."""

import re
from collections.abc import Iterator

from torchport.catalog import releases
from torchport.catalog.drivers import first_branch_for, is_too_old, last_branch_for
from torchport.catalog.official_cuda import cuda_builds, cuda_on_pypi, gpu_code, serves
from torchport.catalog.releases import facts, holds
from torchport.formats.versions import is_older, matches, minor, numbers
from torchport.model.answers import Plan, Reason
from torchport.model.target import Gpu, Target
from torchport.stages.plan.commands import PYTORCH_DOWNLOADS, install_command, kept_packages
from torchport.stages.plan.surveyed import evidence_for, surveyed_faults


def official_wheels(
    version: str, target: Target, *, cpu_build: bool | None = None, cured: str | None = None
) -> Plan | list[Reason]:
    """The plan to install it, or all that stands in the way. By default, a machine with no GPU gets no CUDA.

    A fault in the step that is `cured` does not count.
    """
    pythons = releases.pythons_of("torch", version, target.arch)
    if not pythons:
        return [Reason("no-wheel", f"there is no official wheel for {target.arch}")]
    if cpu_build is None:
        cpu_build = has_cpu_build(version, target) and not _is_spoiled_on_pypi(version, target)
    faults = [
        each for each in known_faults(version, target, cpu_build=cpu_build) if not cured or cured not in each.message
    ]
    obstacles = []
    tagged = releases.tagged_glibc("torch", version, target)
    if tagged is None:
        span = sorted(pythons, key=numbers)
        obstacles.append(Reason("python-mismatch", f"its wheels are for Python {span[0]} to {span[-1]}"))
    cuda, cuda_obstacles = choose_cuda(version, target)
    obstacles += [
        *glibc_obstacles(version, target, cuda, tagged or min(pythons.values(), key=numbers)),
        *cuda_obstacles,
        *faults,
    ]
    if obstacles:
        return obstacles
    companions = _companions(version, target)
    if isinstance(companions, Reason):
        return [companions]

    local = f"+cu{cuda.replace('.', '')}" if cuda else "+cpu" if cpu_build else ""
    on_pypi = cuda in (None, cuda_on_pypi(version, target.arch)) and not cpu_build
    suffix = "" if on_pypi else local
    requirements = (
        f"torch=={version}{suffix}",
        # Not every CPU build of torchvision has the suffix, and pip prefers one that does.
        *(re.sub("^(torchvision.*)", rf"\1{suffix if cuda else ''}", each) for each in companions),
    )
    indexes = () if on_pypi else (f"{PYTORCH_DOWNLOADS}/whl/{local[1:]}",)
    evidence, was_run = evidence_for(version + suffix, target)
    return Plan(
        action="install",
        torch=version + local,
        cuda=cuda,
        cxx11_abi=any(holds(when, target, version, cuda) for when in facts().cxx11_abi),
        requirements=requirements,
        indexes=indexes,
        command=install_command(target, requirements, indexes),
        evidence=evidence + (". Its GPU code has not been run" if cuda else ""),
        confirmed=was_run and (cuda is None or gpu_code(version, cuda, target.arch).confirmed),
    )


def has_cpu_build(version: str, target: Target) -> bool:
    """On PyTorch's own index, for a machine that has no use for the CUDA in PyPI's wheel."""
    return not target.gpus and any(holds(when, target, version) for when in facts().cpu_builds)


def _is_spoiled_on_pypi(version: str, target: Target) -> bool:
    return any(fault.only_on_pypi and holds(fault.when, target, version) for fault in facts().faults)


def newest_official(target: Target, versions: list[str]) -> str | None:
    """`versions` has the newest first."""
    known = (each for each in versions if each in releases.versions("torch"))
    plans = (official_wheels(each, target) for each in known)
    return next((plan.torch for plan in plans if isinstance(plan, Plan)), None)


def cpu_builds(target: Target, versions: list[str]) -> Iterator[Plan]:
    """For releases whose wheel on PyPI fails. Nobody has shown these to work, so they are the last choice."""
    for version in (each for each in versions if not target.gpus and _is_spoiled_on_pypi(each, target)):
        if isinstance(plan := official_wheels(version, target, cpu_build=True), Plan):
            yield plan


def known_faults(
    version: str, target: Target, *, refuse: bool = True, cpu_build: bool = False, sdk: bool = False
) -> Iterator[Reason]:
    """Those that rule the release out, or else the cautions. The survey's come first, then those that others report."""
    yield from surveyed_faults(version + "+cpu" * cpu_build, target, refuse, sdk)
    for fault in facts().faults:
        if fault.refuse == refuse and holds(fault.when, target, version) and not (cpu_build and fault.only_on_pypi):
            yield Reason(fault.code, fault.message, confirmed=fault.confirmed)


def glibc_obstacles(version: str, target: Target, cuda: str | None, stated: str) -> list[Reason]:
    floors = [floor.needs for floor in facts().glibc if holds(floor.when, target, version, cuda)]
    needs = max([stated, *floors], key=numbers)
    if target.has_musl:
        return [Reason("wrong-architecture", "it needs glibc, and the target has musl")]
    return [Reason("glibc-too-old", f"it needs glibc {needs}")] if is_older(target.glibc, needs) else []


def choose_cuda(version: str, target: Target) -> tuple[str | None, list[Reason]]:
    """PyPI's own build if that works, else the newest that does."""
    if not target.gpus:
        return None, []
    builds = cuda_builds(version, target.arch)

    def serves_it(cuda: str, gpu: Gpu) -> bool:
        return serves(version, cuda, target.arch, gpu.capability)

    fitting = [cuda for cuda in builds if all(serves_it(cuda, gpu) for gpu in target.gpus)]
    if not fitting:
        left_out = [gpu for gpu in target.gpus if not any(serves_it(cuda, gpu) for cuda in builds)]
        names = " and ".join(dict.fromkeys(gpu.capability for gpu in left_out or target.gpus))
        return None, [Reason("gpu-unsupported", f"no CUDA build of it has code for compute capability {names}")]
    driven = [cuda for cuda in fitting if not _driver_obstacles(cuda, target)]
    if not driven:
        return None, _driver_obstacles(min(fitting, key=numbers), target)
    return next((cuda for cuda in driven if not glibc_obstacles(version, target, cuda, "0")), driven[0]), []


def _driver_obstacles(cuda: str, target: Target) -> list[Reason]:
    needs = facts().toolkits[cuda].driver
    if is_too_old(target.driver, needs):
        return [Reason("driver-too-old", f"its CUDA {cuda} needs driver {needs}")]
    obstacles = []
    for gpu in target.gpus:
        card, last = f"a GPU of compute capability {gpu.capability}", last_branch_for(gpu.capability)
        if is_too_old(target.driver, first := first_branch_for(gpu.capability)):
            obstacles.append(Reason("driver-too-old", f"{card} needs driver {first}"))
        elif target.driver and is_older(last, target.driver.partition(".")[0]):
            obstacles.append(Reason("gpu-unsupported", f"{card} needs driver {last} or an older one"))
    return obstacles


def _companions(version: str, target: Target) -> list[str] | Reason:
    """torchvision, NumPy, Pillow and torchaudio, each at the newest version that fits."""
    paired = facts().series[minor(version)].torchvision
    vision = paired[min(numbers(version)[2], len(paired) - 1)]
    if not releases.has_wheel("torchvision", vision, target):
        return Reason("torchvision-mismatch", f"its torchvision {vision} has no wheel for this machine")
    requirements = [f"torchvision=={vision}"]
    kept = kept_packages(target)
    for project in ("numpy", "pillow"):
        pins = [pin for pin in facts().pins if pin.requirement.startswith(project) and holds(pin.when, target, version)]
        limits = ",".join(pin.requirement.removeprefix(project) for pin in pins)
        if project in kept:
            has, requirement = kept[project]
            if broken := next((pin for pin in pins if not matches(has, pin.requirement.removeprefix(project))), None):
                return Reason(broken.code, f"{broken.why}, and the system depends on its own {has}")
            requirements.append(requirement)
            continue
        fitting = (each for each in releases.versions(project) if releases.has_wheel(project, each, target))
        chosen = next((each for each in fitting if matches(each, limits)), None)
        requirements.append(f"{project}=={chosen}" if chosen else project + limits)
    # Unpinned, a later `pip install torchaudio` would bring another torch with it, or not load.
    paired = facts().series[minor(version)].torchaudio
    if paired and releases.has_wheel("torchaudio", audio := paired[min(numbers(version)[2], len(paired) - 1)], target):
        requirements.append(f"torchaudio=={audio}")
    return requirements
