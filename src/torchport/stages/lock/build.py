"""Pins what a build compiles, and what it compiles with."""

from packaging.requirements import Requirement

from torchport.catalog import data
from torchport.catalog.buildable import debian_with_python, instruction_set_for, python_version, suite_of
from torchport.catalog.cpus import emulation_of
from torchport.catalog.recipes import resolve_stack
from torchport.model.lock import Lock, LockedRecipe, TargetPython
from torchport.model.recipe import Recipe
from torchport.model.target import Target
from torchport.sources import conda
from torchport.sources.debian import DebianIndex
from torchport.sources.mirrors import Mirrors
from torchport.stages.lock.testbed import testbed_for
from torchport.system import host
from torchport.system.cache import Cache


def make_lock(target: Target, wanted: str, cache: Cache, mirrors: Mirrors) -> Lock:
    """`wanted` is a requirement, such as `torch` or `torch==X.Y.*`."""
    isa_name = instruction_set_for(target)
    isa = data.instruction_sets()[isa_name]
    python = python_version(target)
    recipes, wheels = resolve_stack(wanted, python, isa_name)
    main = next(recipe for recipe in recipes if recipe.name == Requirement(wanted).name)
    oldest = data.systems()[isa.sysroot_system]
    sysroot_suite, test_suite = suite_of(oldest), suite_of(debian_with_python(target))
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
            testbed=testbed_for(target, cache, debian),
            recipes=tuple(map(locked, recipes)),
            wheels=wheels,
        )
