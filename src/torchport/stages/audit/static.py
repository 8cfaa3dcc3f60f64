"""Every check that runs nothing."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchport.catalog import data
from torchport.formats.elf import is_elf
from torchport.formats.tags import tag_problems
from torchport.formats.versions import is_older
from torchport.model.answers import Finding, GpuVerdict
from torchport.model.target import Target
from torchport.stages.audit.binaries import Binary, read_binary
from torchport.stages.audit.contents import Package
from torchport.stages.audit.gpus import check_gpus
from torchport.stages.audit.instructions import patterns

# Libraries that come with a declared dependency, by the start of that dependency's name.
_SUPPLIED_BY = {
    "torch": ("libtorch*", "libc10*", "libshm.so", "libcaffe2*", "libcudart*", "libgomp-*"),
    "nvidia": ("libcu*", "libnv*", "libnccl*"),
    "cuda": ("libcu*", "libnv*", "libnccl*"),
}
_ALSO_ON_ANY_SYSTEM = ("libcuda.so.1", "libresolv.so.2", "libnsl.so.1", "libmvec.so.1", "libanl.so.1")


@dataclass(frozen=True)
class Reading:
    findings: list[Finding]
    suspicions: list[Finding]
    """Only a run can settle these."""
    gpus: tuple[GpuVerdict, ...]


def check_statically(packages: Sequence[Package], target: Target) -> Reading:
    binaries = {
        package.label: [
            read_binary(f"{package.label}/{name}", path, target) for name, path in package.files.items() if is_elf(path)
        ]
        for package in packages
    }
    everything = [binary for each in binaries.values() for binary in each]
    present = {name for binary in everything for name in binary.names}
    present |= {Path(link).name for package in packages for link in package.links}
    findings = []
    for package in packages:
        if package.tags:
            findings += [Finding(code, "error", package.label, why) for code, why in tag_problems(package.tags, target)]
        findings += _missing_libraries(package, binaries[package.label], present, target)
        findings += [*_versions_that_go_together(package, packages), *_byte_order(package, target)]
    findings += [*(finding for binary in everything for finding in binary.findings), *_abi(everything)]
    about_gpus, gpus = check_gpus(packages, binaries, target)
    return Reading([*findings, *about_gpus], [finding for binary in everything for finding in binary.suspicions], gpus)


def unscanned(packages: Sequence[Package], target: Target) -> list[Finding]:
    """For an audit that ran nothing."""
    if patterns(target.arch) and target.cpu.features:
        return []
    why = f"{target.arch} code is not scanned" if target.cpu.features else "the target's CPU is unknown"
    return [Finding("not-checked", "note", packages[0].label, f"instructions were not checked: {why}")]


def _missing_libraries(
    package: Package, binaries: list[Binary], present: set[str], target: Target
) -> Iterator[Finding]:
    declared = [requirement.name.lower() for requirement in package.requirements()]
    supplied = [
        each for start, names in _SUPPLIED_BY.items() if any(n.startswith(start) for n in declared) for each in names
    ]
    supplied += [*data.platform().system_libraries, *_ALSO_ON_ANY_SYSTEM]
    needed = {name for binary in binaries for name in binary.needed} - present - set(target.libraries or ())
    if missing := sorted(name for name in needed if not any(fnmatch.fnmatchcase(name, each) for each in supplied)):
        lacks = "the target lacks" if target.libraries else "a bare system lacks"
        command = data.install_command(missing, target.system)
        message = f"it needs {', '.join(missing)}, which it does not bundle and {lacks}"
        yield Finding("missing-library", "error", package.label, f"{message}. Try: {command}" if command else message)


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
