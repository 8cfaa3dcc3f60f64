"""Pins the emulated machine that tests run on."""

from torchport.catalog import data
from torchport.catalog.buildable import debian_with_python, debians_for, python_version, suite_of
from torchport.catalog.cpus import emulation_of, nearest
from torchport.errors import InputError
from torchport.formats.versions import is_older
from torchport.model.artifact import Artifacts
from torchport.model.target import Target
from torchport.model.testbed import Testbed
from torchport.sources import conda
from torchport.sources.debian import DebianIndex
from torchport.sources.mirrors import Mirrors
from torchport.system import host
from torchport.system.cache import Cache

_MOST_CORES = 4


def make_testbed(target: Target, cache: Cache, mirrors: Mirrors) -> Testbed:
    with DebianIndex(cache, mirrors) as debian:
        return testbed_for(target, cache, debian)


def testbed_for(target: Target, cache: Cache, debian: DebianIndex) -> Testbed:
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
    emulator_suite = suite_of(data.systems()[platform.emulator_system])
    return Testbed(
        qemu=architecture.qemu,
        emulation=emulation_of(cpu, target.arch, min(target.cores or 2, _MOST_CORES)),
        root=debian.resolve(suite_of(system), architecture.debian, platform.test_root),
        python=conda_python,
        emulator=debian.resolve(emulator_suite, host.debian_architecture(), platform.emulator, alone=True),
        sandbox=conda.resolve(cache, host.conda_platform(), platform.sandbox),
    )
