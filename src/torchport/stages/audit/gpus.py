"""Whether each of the target's GPUs, with its driver, can run the GPU code."""

import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchport.catalog.drivers import branch_for_ptx, first_branch_for, is_too_old, last_branch_for
from torchport.catalog.releases import facts
from torchport.formats.fatbin import GpuImages
from torchport.formats.versions import is_older, numbers, runs_on_gpu
from torchport.model.answers import Code, Finding, GpuVerdict, Severity
from torchport.model.target import Gpu, Target
from torchport.stages.audit.binaries import Binary
from torchport.stages.audit.contents import Package


def check_gpus(
    packages: Sequence[Package], binaries: Mapping[str, Sequence[Binary]], target: Target
) -> tuple[list[Finding], tuple[GpuVerdict, ...]]:
    """`binaries` has those of each package, by its label."""
    for_all = [finding for each in packages for finding in _toolkit(each, binaries[each.label], target)]
    holders = [(each.file, each.gpu_images) for group in binaries.values() for each in group if each.gpu_images]
    findings, verdicts = list(for_all), []
    for gpu in target.gpus:
        own = list(_unknown_to_driver(holders[0][0], gpu, target)) if holders else []
        for file, images in holders:
            if problem := _problem(images, gpu, target):
                own.append(Finding(problem[0], _severity_in(file), file, problem[1]))
        findings += own
        supported = bool(holders) and all(finding.severity == "note" for finding in (*own, *for_all))
        verdicts.append(GpuVerdict(gpu.capability, gpu.name, supported))
    if absent := absent_nvidia_wheels(packages, target):
        names = ", ".join(dict.fromkeys(each.name for each in absent))
        advice = "Give those wheels too, or add --accept-nvidia-licence to download them"
        findings.append(Finding("not-checked", "note", packages[0].label, f"it requires {names}. {advice}"))
    return findings, tuple(verdicts)


def absent_nvidia_wheels(packages: Sequence[Package], target: Target) -> list[Requirement]:
    """Those that pip would add for the target's GPUs. Another version may hold other code, so it does not count."""
    given = [(canonicalize_name(each.name), each.version or "") for each in packages if each.name]
    absent = []
    for wanted in (each for package in packages if target.gpus for each in package.requirements_on(target)):
        name = canonicalize_name(wanted.name)
        present = any(each == name and wanted.specifier.contains(version, prereleases=True) for each, version in given)
        if name.startswith(("nvidia-", "cuda-toolkit")) and not present:
            absent.append(wanted)
    return absent


def _severity_in(file: str) -> Severity:
    if re.search(r"lib(torch|caffe2)|/_C\.", file):
        return "error"
    # NVIDIA's libraries serve only some operators, and these two only what newer GPUs alone can do.
    return "note" if re.search("libcusparseLt|nvshmem", file) else "warning"


def _problem(images: GpuImages, gpu: Gpu, target: Target) -> tuple[Code, str] | None:
    if runs_on_gpu(gpu.capability, images.machine_code):
        return None
    branches = [branch_for_ptx(version) for each, version in images.ptx if runs_on_gpu(gpu.capability, (), [each])]
    if not branches:
        return "gpu-unsupported", f"it has no code for compute capability {gpu.capability}, only for {images}"
    needs, last = min(branches, key=numbers), last_branch_for(gpu.capability)
    only_ptx = f"for compute capability {gpu.capability} it has only PTX, which needs driver {needs}"
    if is_too_old(last, needs):
        return "gpu-unsupported", f"{only_ptx}, and that GPU's drivers end at {last}"
    if is_too_old(target.driver, needs):
        return "driver-too-old", f"{only_ptx}, and the target has {target.driver}"
    return None


def _unknown_to_driver(file: str, gpu: Gpu, target: Target) -> Iterator[Finding]:
    if is_too_old(target.driver, first := first_branch_for(gpu.capability)):
        message = f"driver {target.driver} is older than compute capability {gpu.capability}: install {first} or later"
        yield Finding("driver-too-old", "error", file, message)
    if target.driver and is_older(last := last_branch_for(gpu.capability), target.driver.partition(".")[0]):
        message = f"driver {target.driver} does not serve compute capability {gpu.capability}: install driver {last}"
        yield Finding("gpu-unsupported", "error", file, message)


def _toolkit(package: Package, binaries: Sequence[Binary], target: Target) -> Iterator[Finding]:
    cuda = cuda_of(package, binaries)
    if target.gpus and cuda is None and "torch/version.py" in package.files:
        yield Finding("gpu-unsupported", "note", package.label, "it has no CUDA, so it will use the CPU alone")
    # A major version alone needs at least what its first release does.
    toolkit = cuda and (facts().toolkits.get(cuda) or facts().toolkits.get(f"{cuda}.0"))
    if toolkit and is_too_old(target.driver, toolkit.driver):
        message = f"its CUDA {cuda} needs driver {toolkit.driver}, and the target has {target.driver}"
        yield Finding("driver-too-old", "error", package.label, message)


def cuda_of(package: Package, binaries: Sequence[Binary]) -> str | None:
    """A libtorch or an extension shows it only by the run-time library that it needs."""
    if path := package.files.get("torch/version.py"):
        with path.open(errors="replace") as file:
            stated = re.search(r"^cuda\b.*=\s*['\"](\d+\.\d+)", file.read(1 << 16), re.M)
        return stated[1] if stated else None
    needed = " ".join(name for binary in binaries for name in binary.needed)
    # Every CUDA 11 calls its library 11.0.
    linked = re.search(r"libcudart[\w.-]*?\.so\.(\d+(\.[1-9]\d*)?)", needed)
    return linked[1] if linked else None
