"""Reading someone's wheels, then running them."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchport.errors import DownloadError, InputError
from torchport.events import Listener, Step
from torchport.model.answers import Audit, Finding
from torchport.model.target import Target
from torchport.sources.mirrors import Mirrors
from torchport.sources.pip_settings import python_indexes
from torchport.stages.audit.contents import Package, expand, unpack_package
from torchport.stages.audit.gpus import absent_nvidia_wheels
from torchport.stages.audit.static import Binaries, check_statically, read_binaries, unscanned
from torchport.stages.audit.verdict import conclude

if TYPE_CHECKING:
    from torchport.cross.machine import Machine
    from torchport.sources.download import Downloader
    from torchport.stages.audit.dynamic import Outcome

_FINDS_NUMPY = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('numpy'))"
# With any of these, nothing would load, so a run could show nothing more.
_STOPS_LOADING = ("wrong-architecture", "python-mismatch")


def audit(
    paths: Sequence[Path],
    target: Target,
    mirrors: Mirrors | None,
    consent: bool | Callable[[str], bool],
    listener: Listener,
    root: Path | None = None,
    accept_nvidia_licence: bool = False,
) -> Audit:
    """Without `mirrors` it runs nothing."""
    files = expand(paths)
    if root is not None:
        _check_root(root, target, listener)
    with tempfile.TemporaryDirectory(prefix="torchport-") as scratch:

        def unpack(file: Path) -> Package:
            listener(Step(f"Reading {file.name}"))
            return unpack_package(file, Path(scratch, "site"), whole=mirrors is not None)

        packages = [unpack(file) for file in files]
        if accept_nvidia_licence and (absent := absent_nvidia_wheels(packages, target)):
            packages += _downloaded([str(each) for each in absent], target, unpack, listener)
        binaries = read_binaries(packages, target)
        reading = check_statically(packages, binaries, target)
        findings = reading.findings
        if mirrors is not None and not any(
            each.code in _STOPS_LOADING and each.severity == "error" for each in findings
        ):
            try:
                with _emulated(target, mirrors, listener, root, files, consent) as (machine, downloader):
                    machine = replace(machine, installation=Path(scratch))
                    ran = _run(machine, downloader, packages, binaries, target, accept_nvidia_licence)
            except (InputError, DownloadError) as error:
                findings.append(Finding("not-checked", "warning", packages[0].label, f"it was not run. {error}"))
            else:
                reading = check_statically(packages, binaries, target, ran.loaded)
                result = conclude([*reading.findings, *ran.findings], reading.suspicions, ran_cleanly=ran.is_clean)
                return replace(result, ran_on=machine.description, isolated=machine.isolated, gpus=reading.gpus)
        return replace(conclude([*findings, *unscanned(packages, target)], reading.suspicions), gpus=reading.gpus)


def faults_in(wheels: Sequence[Path], target: Target, scratch: Path) -> tuple[Finding, ...]:
    """For a build's own wheels. Its tests settle what reading can only suspect."""
    with tempfile.TemporaryDirectory(dir=scratch) as site:
        packages = [unpack_package(wheel, Path(site), whole=False) for wheel in wheels]
        reading = check_statically(packages, read_binaries(packages, target), target)
    return tuple(each for each in conclude(reading.findings, ()).findings if each.severity != "note")


def _downloaded(
    requirements: Sequence[str], target: Target, unpack: Callable[[Path], Package], listener: Listener
) -> list[Package]:
    from torchport.sources.download import Downloader
    from torchport.sources.wheels import collect
    from torchport.system.cache import Cache

    cache = Cache.open(listener)
    with cache.in_use():
        wheels = collect(requirements, python_indexes(), target, Downloader(cache, Mirrors()))
        return [unpack(wheel) for wheel in wheels]


def _check_root(root: Path, target: Target, listener: Listener) -> None:
    """A root that does not fit is bad input. Other reasons not to run are only a note."""
    from torchport.system import host

    host.conda_platform()
    from torchport.cross.own_root import unpack_root
    from torchport.stages.lock.testbed import userland_of
    from torchport.system.cache import Cache

    cache = Cache.open(listener)
    with cache.in_use():
        unpack_root(root, userland_of(target), cache)


@contextlib.contextmanager
def _emulated(
    target: Target,
    mirrors: Mirrors,
    listener: Listener,
    root: Path | None,
    files: Sequence[Path],
    consent: bool | Callable[[str], bool],
) -> Iterator[tuple[Machine, Downloader]]:
    from torchport.system import host

    host.conda_platform()
    from torchport.cross.machine import Machine
    from torchport.cross.trust import require_consent
    from torchport.sources.download import Downloader
    from torchport.stages.lock.testbed import make_testbed
    from torchport.system.cache import Cache

    cache = Cache.open(listener)
    with cache.in_use():
        downloader = Downloader(cache, mirrors)
        machine = Machine.unpack(make_testbed(target, cache, mirrors, root is not None), downloader, root)
        if not machine.isolated:
            require_consent(cache, files, consent)
        yield machine, downloader


def _run(
    machine: Machine,
    downloader: Downloader,
    packages: Sequence[Package],
    binaries: Binaries,
    target: Target,
    accept_nvidia_licence: bool,
) -> Outcome:
    from torchport.cross.machine import Machine
    from torchport.stages.audit.dependencies import add_dependencies
    from torchport.stages.audit.dynamic import Run
    from torchport.stages.lock.testbed import make_testbed

    assert machine.installation
    site, cache = machine.installation / "site", downloader.cache
    (machine.installation / "bytecode").mkdir()
    has_numpy = "numpy" in machine.keeps or (
        machine.own_root is not None and machine.run(["python3", "-I", "-c", _FINDS_NUMPY]).status == 0
    )
    dependencies = add_dependencies(
        packages,
        binaries,
        site,
        target,
        machine.emulation,
        downloader,
        has_numpy=has_numpy,
        accept_nvidia_licence=accept_nvidia_licence,
    )
    if dependencies.wants_debians_numpy and machine.own_root is None:
        testbed = make_testbed(target, cache, downloader.mirrors, with_debians=("numpy",))
        if not testbed.python:
            machine = replace(Machine.unpack(testbed, downloader), installation=machine.installation)
            del dependencies.absent["numpy"]
    cache.listener(Step(f"Running under {machine.description}"))
    return Run(machine, packages, binaries, dependencies, target).outcome()
