"""From a target and a request to a lock."""

from packaging.requirements import Requirement

from torchport.catalog import data
from torchport.catalog.buildable import debian_with_python, debians_for, instruction_set_for, python_version
from torchport.catalog.cpus import emulation_of, nearest
from torchport.catalog.recipes import resolve_stack
from torchport.errors import InputError
from torchport.formats.versions import is_older
from torchport.model.artifact import Artifacts
from torchport.model.lock import Lock, LockedRecipe, TargetPython, Testbed
from torchport.model.machine import Suite, System
from torchport.model.recipe import Recipe
from torchport.model.target import Target
from torchport.sources import conda
from torchport.sources.debian import DebianIndex
from torchport.sources.mirrors import Mirrors
from torchport.system import host
from torchport.system.cache import Cache

_MOST_CORES = 4


def make_lock(target: Target, wanted: str, cache: Cache, mirrors: Mirrors) -> Lock:
    """`wanted` is a requirement, such as `torch` or `torch==X.Y.*`."""
    isa_name = instruction_set_for(target)
    isa = data.instruction_sets()[isa_name]
    python = python_version(target)
    recipes, wheels = resolve_stack(wanted, python, isa_name)
    main = next(recipe for recipe in recipes if recipe.name == Requirement(wanted).name)
    oldest = data.systems()[isa.sysroot_system]
    sysroot_suite, test_suite = _suite(oldest), _suite(debian_with_python(target))
    platform, machine, arch = data.platform(), host.conda_platform(), isa.debian_architecture

    with DebianIndex(cache, mirrors) as debian:
        sysroot = debian.resolve(sysroot_suite, arch, [name.format(gcc=isa.gcc) for name in platform.sysroot])

        def locked(recipe: Recipe) -> LockedRecipe:
            system = debian.resolve(sysroot_suite, arch, recipe.system_needs)
            beyond_sysroot = tuple(package for package in system if package not in sysroot)
            return LockedRecipe(recipe, conda.resolve(cache, machine, recipe.host_needs), beyond_sysroot)

        header_packages = [name.format(python=python) for name in platform.python_headers]
        return Lock(
            target=target,
            install=(main.name, *(Requirement(text).name for text in main.companions)),
            host=machine,
            instruction_set_name=isa_name,
            instruction_set=isa,
            baseline=emulation_of(isa.baseline_cpu, isa.arch, 1),
            python=TargetPython(
                version=python,
                extension_suffix=f".cpython-{python.replace('.', '')}-{isa.triple}.so",
                headers=debian.resolve(test_suite, arch, header_packages, alone=True),
            ),
            system_libraries=platform.system_libraries,
            tools=conda.resolve(cache, machine, [spec.format(host=machine) for spec in platform.tools]),
            sysroot=sysroot,
            testbed=_testbed(target, cache, debian),
            recipes=tuple(map(locked, recipes)),
            wheels=wheels,
        )


def make_testbed(target: Target, cache: Cache, mirrors: Mirrors) -> Testbed:
    with DebianIndex(cache, mirrors) as debian:
        return _testbed(target, cache, debian)


def _testbed(target: Target, cache: Cache, debian: DebianIndex) -> Testbed:
    assert target.arch
    architecture, platform = data.architectures()[target.arch], data.platform()
    model = data.cpus().get(target.cpu.name or "")
    cpu = target.cpu.name if model and target.arch in model.modes else nearest(target.cpu, target.arch)
    if cpu is None or architecture.qemu is None or architecture.debian is None:
        raise InputError(
            f"torchport cannot emulate the CPU {target.cpu.name or '(not named)'} as {target.arch}.",
            "Give the target a `board`, or probe the machine itself.",
        )
    python, debians = python_version(target), debians_for(target.arch)
    conda_python: Artifacts = ()
    if architecture.conda and all(system.python != python for system in debians):
        system = next((each for each in debians if not is_older(each.glibc, target.glibc or "0")), debians[-1])
        conda_python = conda.resolve(cache, architecture.conda, [f"python {python}.*", "pip"])
    else:
        system = debian_with_python(target)
    emulator_suite = _suite(data.systems()[platform.emulator_system])
    return Testbed(
        qemu=architecture.qemu,
        emulation=emulation_of(cpu, target.arch, min(target.cores or 2, _MOST_CORES)),
        root=debian.resolve(_suite(system), architecture.debian, platform.test_root),
        python=conda_python,
        emulator=debian.resolve(emulator_suite, host.debian_architecture(), platform.emulator, alone=True),
        sandbox=conda.resolve(cache, host.conda_platform(), platform.sandbox),
    )


def _suite(system: System) -> Suite:
    assert system.suite
    return system.suite
