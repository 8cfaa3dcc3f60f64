"""Reading someone's wheels, then running them."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from torchport.errors import DownloadError, InputError
from torchport.events import Listener, Step
from torchport.model.answers import Audit, Finding
from torchport.model.target import Target
from torchport.sources.mirrors import Mirrors, python_index
from torchport.stages.audit.contents import Package, expand, unpack_package
from torchport.stages.audit.gpus import absent_nvidia_wheels
from torchport.stages.audit.static import check_statically, unscanned
from torchport.stages.audit.verdict import conclude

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
        reading = check_statically(packages, target)
        findings, suspicions = reading.findings, reading.suspicions
        if mirrors is not None and not any(
            each.code in _STOPS_LOADING and each.severity == "error" for each in findings
        ):
            try:
                ran, cleanly = _run(packages, files, Path(scratch), target, mirrors, consent, listener, root)
                result = conclude([*findings, *ran.findings], suspicions, ran_cleanly=cleanly)
                return replace(result, ran_on=ran.ran_on, isolated=ran.isolated, gpus=reading.gpus)
            except (InputError, DownloadError) as error:
                findings.append(Finding("not-checked", "note", packages[0].label, f"it was not run. {error}"))
        return replace(conclude([*findings, *unscanned(packages, target)], suspicions), gpus=reading.gpus)


def faults_in(wheels: Sequence[Path], target: Target, scratch: Path) -> tuple[Finding, ...]:
    """For a build's own wheels. Its tests settle what reading can only suspect."""
    with tempfile.TemporaryDirectory(dir=scratch) as site:
        reading = check_statically([unpack_package(wheel, Path(site), whole=False) for wheel in wheels], target)
    return tuple(each for each in conclude(reading.findings, ()).findings if each.severity != "note")


def _downloaded(
    requirements: Sequence[str], target: Target, unpack: Callable[[Path], Package], listener: Listener
) -> list[Package]:
    from torchport.sources.download import Downloader
    from torchport.sources.wheels import collect
    from torchport.system.cache import Cache

    cache = Cache.open(listener)
    with cache.in_use():
        wheels = collect(requirements, [python_index()], target, Downloader(cache, Mirrors()).file, set())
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


def _run(
    packages: Sequence[Package],
    files: Sequence[Path],
    installation: Path,
    target: Target,
    mirrors: Mirrors,
    consent: bool | Callable[[str], bool],
    listener: Listener,
    root: Path | None,
) -> tuple[Audit, bool]:
    from torchport.system import host

    host.conda_platform()
    from torchport.cross.machine import Machine
    from torchport.cross.trust import require_consent
    from torchport.sources.download import Downloader
    from torchport.stages.audit.dynamic import add_dependencies, run_packages
    from torchport.stages.lock.testbed import make_testbed
    from torchport.system.cache import Cache

    cache = Cache.open(listener)
    with cache.in_use():
        downloader = Downloader(cache, mirrors)
        machine = Machine.unpack(make_testbed(target, cache, mirrors, root is not None), downloader, root)
        if not machine.isolated:
            require_consent(cache, files, consent)
        add_dependencies(packages, installation, target, downloader)
        listener(Step(f"Running under {machine.description}"))
        findings, cleanly = run_packages(replace(machine, installation=installation), packages, target)
    return Audit("runs", tuple(findings), machine.description, machine.isolated), cleanly
