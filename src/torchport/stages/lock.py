"""From a target and a request to a lock."""

from packaging.requirements import Requirement
from packaging.version import Version

from torchport.catalog import data
from torchport.catalog.recipes import resolve_stack
from torchport.catalog.targets import emulation_of
from torchport.errors import InputError
from torchport.model.lock import Lock, LockedRecipe, TargetPython, Testbed
from torchport.model.machine import Suite, System
from torchport.model.recipe import Recipe
from torchport.model.target import Target
from torchport.sources import conda
from torchport.sources.debian import DebianIndex
from torchport.sources.mirrors import Mirrors
from torchport.system import host
from torchport.system.cache import Cache


def make_lock(target: Target, wanted: str, cache: Cache, mirrors: Mirrors) -> Lock:
    """`wanted` is a requirement, such as `torch` or `torch==X.Y.*`."""
    isa_name = _instruction_set_name(target)
    isa = data.instruction_sets()[isa_name]
    python = _python_version(target)
    recipes, wheels = resolve_stack(wanted, python, isa_name)
    main = next(recipe for recipe in recipes if recipe.name == Requirement(wanted).name)
    oldest = data.systems()[isa.sysroot_system]
    _check_libraries(target, oldest)
    sysroot_suite, test_suite = _suite(oldest), _test_suite(target, python)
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
    isa, platform = data.instruction_sets()[_instruction_set_name(target)], data.platform()
    emulator_suite = _suite(data.systems()[platform.emulator_system])
    assert target.cpu.name
    return Testbed(
        qemu=isa.qemu,
        emulation=emulation_of(target.cpu.name, isa.arch, target.cores or 2),
        root=debian.resolve(_test_suite(target, _python_version(target)), isa.debian_architecture, platform.test_root),
        emulator=debian.resolve(emulator_suite, host.debian_architecture(), platform.emulator, alone=True),
        sandbox=conda.resolve(cache, host.conda_platform(), platform.sandbox),
    )


def _instruction_set_name(target: Target) -> str:
    model = data.cpus().get(target.cpu.name or "")
    mode = model.modes.get(target.arch or "") if model else None
    if mode is None or mode.instruction_set is None:
        possible = [name for name, cpu in data.cpus().items() if any(m.instruction_set for m in cpu.modes.values())]
        raise InputError(
            f"torchport cannot build for the CPU {target.cpu.name or '(not named)'} as {target.arch}.",
            f"It builds for {', '.join(possible)}.",
        )
    isa = data.instruction_sets()[mode.instruction_set]
    if lacking := [feature for feature in isa.needs if feature not in (target.cpu.features or mode.features)]:
        raise InputError(
            f"The target's CPU lacks {', '.join(lacking)}, which every {mode.instruction_set} build uses.",
            "Check `cpu.features` in the target file.",
        )
    return mode.instruction_set


def _python_version(target: Target) -> str:
    if target.python is None:
        raise InputError("The target names no Python.", "Give it a `system`, or use --python.")
    return ".".join(target.python.split(".")[:2])


def _check_libraries(target: Target, oldest: System) -> None:
    for name, has, needs in (
        ("glibc", target.glibc, oldest.glibc),
        ("GLIBCXX", target.libstdcxx, oldest.libstdcxx),
    ):
        if has is not None and Version(has) < Version(needs):
            raise InputError(
                f"The target has {name} {has}, and builds for its CPU need {needs}.",
                f"Move it to {oldest.title} or a system as new.",
            )


def _suite(system: System) -> Suite:
    assert system.suite
    return system.suite


def _test_suite(target: Target, python: str) -> Suite:
    """The Debian that has the target's Python."""
    debians = [each for each in data.systems().values() if each.suite and target.arch in each.architectures]
    for system in debians:
        if system.python == python:
            return _suite(system)
    raise InputError(
        f"torchport has no Python {python} for {target.arch} to build against.",
        f"It has {', '.join(system.python for system in debians)}.",
    )
