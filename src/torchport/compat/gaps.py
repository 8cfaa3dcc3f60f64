"""Whether something fits a target. `audit`, `plan`, `get` and `explain` all ask `gaps`, so they cannot disagree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from torchport.binary.fatbin import GpuImages
from torchport.compat.findings import Code
from torchport.system.versions import is_older, matches, minor, numbers, runs_on_gpu
from torchport.target import Gpu, Target, catalog
from torchport.target.buildable import debian_port_of, triple_of
from torchport.target.gpus import (
    branch_for_ptx,
    driver_for_cuda,
    first_branch_for,
    is_too_old,
    last_branch_for,
)
from torchport.target.libraries import has_64_bit_time, is_on_the_system
from torchport.target.markers import full_python

_LEGACY = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
_PLATFORM = re.compile(r"(?:linux|manylinux\d+|(?:many|musl)linux_\d+_\d+)_(\w+)")
# The first GLIBCXX of the libstdc++ that brought each CXXABI.
_CXXABI = {"1.3.8": 20, "1.3.9": 21, "1.3.10": 22, "1.3.11": 23, "1.3.12": 26, "1.3.13": 29, "1.3.14": 31, "1.3.15": 33}
# The same for each version of libgcc_s, by the first part of its number.
_LIBGCC = {7: 23, 11: 29, 12: 30, 13: 31, 14: 33, 16: 35}
_NO_EXECUTABLE_STACK_FROM = "2.41"


@dataclass(frozen=True, kw_only=True)
class Needs:
    """Measured from a binary, read from a wheel's name and metadata, or recorded for a release or a site."""

    tags: frozenset[Tag] = frozenset()
    """Any one of them will do."""
    arch: str | None = None
    arm_port: str | None = None
    armv7: bool = False
    cpu_features: tuple[str, ...] = ()
    glibc: str | None = None
    libstdcxx: str | None = None
    cxxabi: str | None = None
    libgcc: str | None = None
    libraries: tuple[str, ...] = ()
    largest_page: int | None = None
    executable_stack: bool = False
    time_32_calls: tuple[str, ...] = ()
    """The functions of Python's to which it passes a time_t of 32 bits."""
    python: str = ""
    """A specifier, as is `numpy`."""
    numpy: str = ""
    extension_suffix: str | None = None
    cuda: str | None = None
    gpu_code: GpuImages | None = None


@dataclass(frozen=True)
class Gap:
    code: Code
    message: str
    needs: str = ""
    """The version, feature or library that the target lacks, or the GPU that is not served."""


def gaps(needs: Needs, target: Target) -> list[Gap]:
    """What the target leaves unknown is no gap. Of the tags, the nearest counts."""
    by_tag = [[*_python_tag(tag, target), *_platform_tag(tag.platform, target)] for tag in sorted(needs.tags, key=str)]
    nearest = min(by_tag, key=len, default=[])
    if other_machine := list(_machine(needs, target)):
        return nearest or other_machine
    return [*nearest, *_system(needs, target), *_python(needs, target), *_gpus(needs, target)]


def glibc_of(platform: str) -> str | None:
    if found := re.match(r"manylinux_(\d+)_(\d+)_", platform):
        return f"{found[1]}.{found[2]}"
    return _LEGACY.get(platform.partition("_")[0])


def _python_tag(tag: Tag, target: Target) -> Iterator[Gap]:
    if target.python is None:
        return
    has, found = numbers(minor(target.python)), re.fullmatch(r"(cp|py)(\d)(\d*)", tag.interpreter)
    if found is None or tag.abi.endswith("t"):
        yield Gap(
            "python-mismatch", f"it is for {tag.interpreter}-{tag.abi}, and the target has CPython {target.python}"
        )
        return
    wanted = (int(found[2]), int(found[3] or 0))
    if wanted != has and not ((found[1] == "py" or tag.abi == "abi3") and wanted[0] == has[0] and wanted <= has):
        version = f"{wanted[0]}.{wanted[1]}"
        yield Gap("python-mismatch", f"it is for Python {version}, and the target has {target.python}", version)


def _platform_tag(platform: str, target: Target) -> Iterator[Gap]:
    if platform == "any":
        return
    found = _PLATFORM.fullmatch(platform)
    libc, other = ("musl", "many") if target.has_musl else ("glibc", "musl")
    if found is None or platform.startswith(other):
        yield from (
            [Gap("wrong-architecture", f"it is for {platform}, not for Linux with {libc}")] if target.arch else ()
        )
    elif right := catalog.ARCH_SPELLINGS.get(found[1]):
        yield Gap("wrong-architecture", f"{platform} is not a tag that pip knows: it should end in {right}")
    else:
        if target.arch not in (None, found[1]):
            yield Gap(
                "wrong-architecture", f"it is for {found[1]}, and the target's userland is {target.arch}", found[1]
            )
        if (glibc := glibc_of(platform)) and is_older(target.glibc, glibc):
            yield Gap("glibc-too-old", f"its tag needs glibc {glibc}, and the target has {target.glibc}", glibc)


def _machine(needs: Needs, target: Target) -> Iterator[Gap]:
    if needs.arch is None or target.arch is None:
        return
    kinds = {name: (each.elf, each.bits, each.byte_order) for name, each in catalog.architectures().items()}
    if kinds.get(needs.arch) != kinds[target.arch]:
        advice = "`torchport plan`, with --sdk for libtorch, finds the right one"
        message = f"it is compiled for {needs.arch}, and the target is {target.arch}. {advice}"
        yield Gap("wrong-architecture", message, needs.arch)
    elif needs.arm_port not in (None, port := debian_port_of(target)):
        yield Gap("wrong-architecture", f"it passes floats as {needs.arm_port} does, and the target is {port}")
    elif needs.armv7 and target.arch == "armv6l":
        yield Gap("illegal-instruction", "it is compiled for ARMv7, and the target's CPU is an ARMv6", "armv7")


def _system(needs: Needs, target: Target) -> Iterator[Gap]:
    for feature in filter(target.lacks, needs.cpu_features):
        yield Gap("illegal-instruction", f"it uses `{feature}`, which the target's CPU lacks", feature)
    if needs.glibc and target.has_musl:
        yield Gap("wrong-architecture", "it is linked with glibc, and the target has musl")
    if needs.glibc and is_older(target.glibc, needs.glibc):
        yield Gap("glibc-too-old", f"it needs glibc {needs.glibc}, and the target has {target.glibc}", needs.glibc)
    if needs.libstdcxx and is_older(target.libstdcxx, needs.libstdcxx):
        message = f"it needs GLIBCXX_{needs.libstdcxx}, and the target has {target.libstdcxx}"
        yield Gap("libstdcxx-too-old", message, needs.libstdcxx)
    elif needs.cxxabi in _CXXABI and is_older(target.libstdcxx, first := f"3.4.{_CXXABI[needs.cxxabi]}"):
        yield Gap("libstdcxx-too-old", f"it needs CXXABI_{needs.cxxabi}, which the target's libstdc++ lacks", first)
    if needs.libgcc and is_older(target.libstdcxx, f"3.4.{_LIBGCC.get(numbers(needs.libgcc)[0], 0)}"):
        yield Gap("libstdcxx-too-old", f"it needs GCC_{needs.libgcc}, which the target's libgcc_s lacks", "libgcc")
    for library in (each for each in needs.libraries if not is_on_the_system(each, target)):
        yield Gap("missing-library", f"it needs {library}", library)
    if needs.largest_page and needs.largest_page < (size := target.page_size or 4096):
        yield Gap("page-size", f"its segments are not aligned for pages of {size >> 10} KiB")
    if needs.executable_stack and target.glibc and not is_older(target.glibc, _NO_EXECUTABLE_STACK_FROM):
        message = f"it asks for an executable stack, which glibc {target.glibc} refuses to a library that Python loads"
        yield Gap("load-failure", message, "executable stack")


def _python(needs: Needs, target: Target) -> Iterator[Gap]:
    try:
        if target.python and not matches(full_python(target), needs.python):
            message = f"it requires Python {needs.python}, and the target has {target.python}"
            yield Gap("python-mismatch", message, needs.python)
    except InvalidSpecifier:
        pass  # As pip does.
    if needs.time_32_calls and has_64_bit_time(target):
        message = f"it passes a 32-bit time_t to {needs.time_32_calls[0]}, and the target's Python has a 64-bit one"
        yield Gap("word-size", message)
    if target.python and needs.extension_suffix:
        version = minor(target.python).replace(".", "") + ("m" if is_older(target.python, "3.8") else "")
        if needs.extension_suffix != (looked_for := f".cpython-{version}-{triple_of(target)}.so"):
            same_python = needs.extension_suffix.startswith(f".cpython-{version}-")
            message = f"the target's Python looks for the suffix {looked_for}, so it will not find this module"
            yield Gap("extension-suffix" if same_python else "python-mismatch", message)
    for limit in SpecifierSet(needs.numpy) if target.numpy and needs.numpy else ():
        if not matches(target.numpy, str(limit)):
            code: Code = "numpy-too-new" if limit.operator.startswith("<") else "numpy-too-old"
            yield Gap(code, f"it needs numpy{limit}, and the target has {target.numpy}", str(limit))


def _gpus(needs: Needs, target: Target) -> Iterator[Gap]:
    if needs.cuda and is_too_old(target.driver, driver := driver_for_cuda(needs.cuda)):
        yield Gap(
            "driver-too-old", f"its CUDA {needs.cuda} needs driver {driver}, and the target has {target.driver}", driver
        )
    for gpu in target.gpus if needs.gpu_code else ():
        assert needs.gpu_code
        yield from _code_for(gpu, needs.gpu_code, target.driver)
        if is_too_old(target.driver, first := first_branch_for(gpu.capability)):
            message = f"driver {target.driver} is older than GPUs of compute capability {gpu.capability}"
            yield Gap("driver-too-old", f"{message}: install {first} or later", first)
        if target.driver and is_older(last := last_branch_for(gpu.capability), target.driver.partition(".")[0]):
            message = (
                f"driver {target.driver} does not serve compute capability {gpu.capability}: install driver {last}"
            )
            yield Gap("gpu-unsupported", message, last or "")


def _code_for(gpu: Gpu, images: GpuImages, driver: str | None) -> Iterator[Gap]:
    if runs_on_gpu(gpu.capability, images.machine_code):
        return
    branches = [branch_for_ptx(version) for each, version in images.ptx if runs_on_gpu(gpu.capability, (), [each])]
    needs, last = min(branches, key=numbers, default=""), last_branch_for(gpu.capability)
    only_ptx = f"for compute capability {gpu.capability} it has only PTX, which needs driver {needs}"
    if not branches:
        message = f"it has no code for compute capability {gpu.capability}, only for {images}"
        yield Gap("gpu-unsupported", message, gpu.capability)
    elif is_too_old(last, needs):
        yield Gap("gpu-unsupported", f"{only_ptx}, and that GPU's drivers end at {last}", gpu.capability)
    elif is_too_old(driver, needs):
        yield Gap("driver-too-old", f"{only_ptx}, and the target has {driver}", gpu.capability)


def lacks_version(version: str, target: Target) -> bool:
    """Of a symbol, such as GLIBC_2.28."""
    family, _, number = version.rpartition("_")
    field = {"GLIBC": "glibc", "GLIBCXX": "libstdcxx", "CXXABI": "cxxabi", "GCC": "libgcc"}.get(family)
    stated: dict[str, Any] = {field: number} if field and number[:1].isdigit() else {}
    return any(_system(Needs(**stated), target))
