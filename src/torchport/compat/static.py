"""Every check that runs nothing."""

from __future__ import annotations

import fnmatch
import tempfile
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchport.binary.elf import is_elf
from torchport.compat.binaries import Binary, read_binary
from torchport.compat.contents import Package, unpack_package
from torchport.compat.findings import Finding, GpuVerdict, Severity, conclude
from torchport.compat.gaps import Needs, gaps
from torchport.compat.gpus import check_gpus
from torchport.compat.instructions import patterns
from torchport.compat.usage import findings_by_use, off_the_run_path, used_binaries
from torchport.system.versions import is_older
from torchport.target import Target
from torchport.target.completion import kept_by
from torchport.target.libraries import command_for, is_on_the_system

# Libraries that come with a declared dependency, by the start of that dependency's name.
_SUPPLIED_BY = {
    "torch": ("libtorch*", "libc10*", "libshm.so", "libcaffe2*", "libcudart*", "libgomp-*"),
    "nvidia": ("libcu*", "libnv*", "libnccl*"),
    "cuda": ("libcu*", "libnv*", "libnccl*"),
}


@dataclass(frozen=True)
class Reading:
    findings: list[Finding]
    suspicions: list[Finding]
    """Only a run can settle these."""
    gpus: tuple[GpuVerdict, ...]


Binaries = dict[str, list[Binary]]
"""By the label of their package."""


def read_binaries(packages: Sequence[Package], target: Target) -> Binaries:
    return {
        package.label: [
            read_binary(f"{package.label}/{name}", path, target) for name, path in package.files.items() if is_elf(path)
        ]
        for package in packages
    }


def check_statically(
    packages: Sequence[Package], binaries: Binaries, target: Target, loaded: Container[str] | None = None
) -> Reading:
    """`loaded` has the real paths of what a clean import loaded, if there was one."""
    native = [binary for each in binaries.values() for binary in each if not binary.is_foreign]
    present = {name for each in binaries.values() for binary in each for name in binary.names}
    present |= {Path(link).name for package in packages for link in package.links}
    findings = []
    for package in packages:
        own = binaries[package.label]
        stated = Needs(tags=package.tags, python=package.metadata.requires_python)
        findings += [Finding(gap.code, "error", package.label, gap.message) for gap in gaps(stated, target)]
        findings += _missing_libraries(package, own, present, target, loaded)
        findings += [*_versions_that_go_together(package, packages), *_byte_order(package, target)]
        findings += [*_numpy(package, target), *findings_by_use(package, own, loaded)]
        # A run shows whether they are found, and the system may have its own.
        if loaded is None and package.name:
            findings += off_the_run_path(package, own, lambda name: is_on_the_system(name, target))
    about_gpus, gpus = check_gpus(packages, binaries, target)
    suspicions = [finding for binary in native for finding in binary.suspicions]
    return Reading([*findings, *_abi(native), *about_gpus], suspicions, gpus)


def unscanned(packages: Sequence[Package], target: Target) -> list[Finding]:
    """For an audit that ran nothing."""
    if patterns(target.arch) and target.cpu.features:
        return []
    why = f"{target.arch} code is not scanned" if target.cpu.features else "the target's CPU is unknown"
    compiled = [package.label for package in packages if any(map(is_elf, package.files.values()))]
    return [Finding("not-checked", "note", label, f"instructions were not checked: {why}") for label in compiled]


def comes_with_a_dependency(library: str, package: Package) -> bool:
    declared = [requirement.name.lower() for requirement in package.requirements()]
    supplied = (names for start, names in _SUPPLIED_BY.items() if any(each.startswith(start) for each in declared))
    return any(fnmatch.fnmatchcase(library, each) for names in supplied for each in names)


def _missing_libraries(
    package: Package, binaries: list[Binary], present: set[str], target: Target, loaded: Container[str] | None
) -> Iterator[Finding]:
    def missed_by(these: list[Binary]) -> set[str]:
        absent = gaps(Needs(libraries=tuple({name for binary in these for name in binary.needed} - present)), target)
        return {gap.needs for gap in absent if not comes_with_a_dependency(gap.needs, package)}

    def finding(missing: set[str], severity: Severity, who: str) -> Finding:
        lacks = "the target lacks" if target.libraries else "a bare system lacks"
        command = command_for(missing, target)
        message = f"{who} needs {', '.join(sorted(missing))}, which it does not bundle and {lacks}"
        return Finding("missing-library", severity, package.label, f"{message}. Try: {command}" if command else message)

    if everything := missed_by(binaries):
        if essential := missed_by(used_binaries(package, binaries, loaded)):
            yield finding(essential, "error", "it")
        if optional := everything - essential:
            yield finding(optional, "note", "a part that importing does not load")


def _numpy(package: Package, target: Target) -> Iterator[Finding]:
    """pip replaces a NumPy that a requirement excludes, which breaks a system that depends on its own."""
    kept = "numpy" in kept_by(target)
    outcome = "the system depends on it, and pip would replace it" if kept else "pip will replace it"
    for wanted in (each for each in package.requirements_on(target) if each.name.lower() == "numpy"):
        for gap in gaps(Needs(numpy=str(wanted.specifier)), target)[:1]:
            yield Finding(gap.code, "error" if kept else "note", package.label, f"{gap.message}: {outcome}")


def _versions_that_go_together(package: Package, packages: Sequence[Package]) -> Iterator[Finding]:
    for requirement in package.requirements() if package.name in ("torchvision", "torchaudio") else ():
        for torch in (each for each in packages if each.name == requirement.name == "torch"):
            if not requirement.specifier.contains(torch.version or "", prereleases=True):
                message = f"it was built for {requirement}, not for the torch {torch.version} beside it"
                yield Finding("torchvision-mismatch", "error", package.label, message)


def _byte_order(package: Package, target: Target) -> Iterator[Finding]:
    if "torch/version.py" in package.files and target.byte_order == "big" and is_older(package.version, "2.1"):
        message = "before 2.1, torch.load silently gives wrong values for files that were written on x86"
        yield Finding("byte-order", "warning", package.label, message)


def _abi(binaries: list[Binary]) -> Iterator[Finding]:
    known = sorted(
        (each for each in binaries if each.cxx11_abi is not None), key=lambda each: "libc10.so" not in each.names
    )
    for binary in known[:1]:
        flag = f"-D_GLIBCXX_USE_CXX11_ABI={int(bool(binary.cxx11_abi))}"
        yield Finding("cxx-abi", "note", binary.file, f"C++ that links against it must be compiled with {flag}")
        for other in known:
            if other.cxx11_abi != binary.cxx11_abi:
                yield Finding("cxx-abi", "error", other.file, f"it has another C++ string ABI than {binary.file}")


def faults_in(wheels: Sequence[Path], target: Target, scratch: Path) -> tuple[Finding, ...]:
    """For a build's own wheels. Its tests settle what reading can only suspect."""
    with tempfile.TemporaryDirectory(dir=scratch) as site:
        packages = [unpack_package(wheel, Path(site), whole=False) for wheel in wheels]
        reading = check_statically(packages, read_binaries(packages, target), target)
    return tuple(each for each in conclude(reading.findings, ()).findings if each.severity != "note")
