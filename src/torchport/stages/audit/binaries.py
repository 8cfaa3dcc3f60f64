"""What can be told from each ELF file alone."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from torchport.catalog import data
from torchport.catalog.buildable import triple_of
from torchport.errors import InputError
from torchport.formats.elf import DAMAGED, Elf
from torchport.formats.fatbin import GpuImages, gpu_images
from torchport.formats.versions import is_older, minor, numbers
from torchport.model.answers import Code, Finding, Severity
from torchport.model.target import Target
from torchport.stages.audit.instructions import lacking_instructions

# The first GLIBCXX of the libstdc++ that brought each CXXABI.
_CXXABI = {"1.3.8": 20, "1.3.9": 21, "1.3.10": 22, "1.3.11": 23, "1.3.12": 26, "1.3.13": 29, "1.3.14": 31, "1.3.15": 33}
_TORCH_SYMBOL = rb"\0_ZNK?(?:3c10|2at|5torch)[^\0]{0,300}?"
# The counting of references to tensors. The linker keeps one file's copy of it, which every operator then shares.
_SHARED_CODE = re.compile(r"_ZNK?(3c1013intrusive_ptr|St6vectorIN2at6Tensor)")
Said = tuple[Code, Severity, str]


@dataclass(eq=False)
class Binary:
    file: str
    path: Path
    names: list[str] = field(default_factory=list)
    needed: list[str] = field(default_factory=list)
    run_path: list[str] = field(default_factory=list)
    is_module: bool = False
    """An extension module, for any Python."""
    is_foreign: bool = False
    """For another architecture or another Python."""
    uses_numpy: bool = False
    cxx11_abi: bool | None = None
    gpu_images: GpuImages | None = None
    findings: list[Finding] = field(default_factory=list)
    suspicions: list[Finding] = field(default_factory=list)
    """Warnings that a clean run turns into notes."""


def read_binary(file: str, path: Path, target: Target) -> Binary:
    try:
        with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return _read(file, path, Elf(stream), content, target)
    except DAMAGED as error:
        raise InputError(f"{file} is a damaged ELF file: {error}.", "Download or build it again.") from None


def _read(file: str, path: Path, elf: Elf, content: mmap.mmap, target: Target) -> Binary:
    binary = Binary(file, path, [Path(file).name])
    if not elf.is_loadable or elf.machine in _GPU_MACHINES:
        return binary
    stem, _, suffix = path.name.partition(".")
    exports_init = suffix == "so" and f"\0PyInit_{stem}\0".encode(errors="replace") in elf.section(".dynstr")
    binary.is_module = exports_init or bool(re.fullmatch(r"(cpython-[\w-]+|abi3)\.so", suffix))
    said = list(_machine(elf, target))
    if not said:
        binary.names += elf.dynamic("soname")
        binary.needed = elf.dynamic("needed")
        binary.run_path = [part for each in elf.dynamic("runpath") or elf.dynamic("rpath") for part in each.split(":")]
        binary.cxx11_abi = _cxx11_abi(elf)
        binary.gpu_images = gpu_images(elf, content) if target.gpus else None
        said += [*_versions(elf, target), *_loading(file, elf, binary.needed, target)]
        if "torch_python" in file or re.search(r"torch/_C\.", file):
            said += _numpy(content, target)
        if binary.is_module or "torch_python" in file:
            binary.uses_numpy = re.search(rb"numpy\._?core\._?multiarray", elf.section(".rodata")) is not None
            said += _oldest_numpy(elf, target)
        for finding, lasting in _instructions(elf, target):
            (binary.findings if lasting else binary.suspicions).append(
                Finding(finding[0], finding[1], file, finding[2])
            )
    binary.is_foreign = any(
        code in ("wrong-architecture", "python-mismatch", "extension-suffix") for code, _, _ in said
    )
    # Wheels carry test programs and tools that importing never touches.
    spare = bool(re.search(r"(^|/)(bin|test)/", file)) and ".so" not in Path(file).name
    binary.findings += [Finding(code, "note" if spare else severity, file, message) for code, severity, message in said]
    if spare:
        binary.needed, binary.suspicions, binary.gpu_images = [], [], None
        binary.findings = [finding for finding in binary.findings if finding.severity == "note"]
    return binary


_GPU_MACHINES = (190, 224)


def _machine(elf: Elf, target: Target) -> Iterator[Said]:
    kinds = {name: (each.elf, each.bits, each.byte_order) for name, each in data.architectures().items()}
    has = (elf.machine, elf.bits, elf.byte_order)
    if has != kinds[target.arch or ""]:
        name = next(
            (name for name, kind in kinds.items() if kind == has), f"{elf.byte_order}-endian machine {elf.machine}"
        )
        advice = "`torchport plan`, with --sdk for libtorch, finds the right one"
        yield "wrong-architecture", "error", f"it is compiled for {name}, and the target is {target.arch}. {advice}"
    elif elf.arm_port not in (None, port := "armhf" if triple_of(target).endswith("hf") else "armel"):
        yield "wrong-architecture", "error", f"it passes floats as {elf.arm_port} does, and the target is {port}"


def _versions(elf: Elf, target: Target) -> Iterator[Said]:
    needed = elf.needed_versions()

    def newest(prefix: str) -> str:
        return max(
            (each.removeprefix(prefix) for each in needed if re.fullmatch(rf"{prefix}[\d.]+", each)),
            key=numbers,
            default="0",
        )

    glibc = max(newest("GLIBC_"), "2.36" if "GLIBC_ABI_DT_RELR" in needed else "0", key=numbers)
    if target.has_musl and glibc != "0":
        yield "load-failure", "error", "it is linked with glibc, and the target has musl"
    if is_older(target.glibc, glibc):
        yield "glibc-too-old", "error", f"it needs GLIBC_{glibc}, and the target has {target.glibc}"
    if is_older(target.libstdcxx, newest("GLIBCXX_")):
        yield (
            "libstdcxx-too-old",
            "error",
            f"it needs GLIBCXX_{newest('GLIBCXX_')}, and the target has {target.libstdcxx}",
        )
    elif is_older(target.libstdcxx, f"3.4.{_CXXABI.get(newest('CXXABI_'), 0)}"):
        yield "libstdcxx-too-old", "error", f"it needs CXXABI_{newest('CXXABI_')}, which the target's libstdc++ lacks"


def _loading(file: str, elf: Elf, needed: list[str], target: Target) -> Iterator[Said]:
    if not elf.fits_pages_of(target.page_size or 4096):
        yield "page-size", "error", f"its segments are not aligned for pages of {(target.page_size or 4096) >> 10} KiB"
    if target.glibc and not is_older(target.glibc, "2.41") and not elf.loader() and elf.wants_an_executable_stack():
        refusal = f"it asks for an executable stack, which glibc {target.glibc} refuses to a library that Python loads"
        # A C++ program that is linked against it gets one as it starts.
        severity: Severity = "error" if ".whl/" in file.lower() or ".cpython-" in file else "note"
        yield "load-failure", severity, f"{refusal}. Link it with -Wl,-z,noexecstack"
    unlinked = elf.bits == 32 and not any(name.startswith("libatomic") for name in needed)
    if unlinked and (wanted := [name for name in elf.undefined_symbols() if re.fullmatch(r"__atomic_\w+_8", name)]):
        yield "missing-library", "error", f"it calls {wanted[0]}, but is not linked with libatomic"
    if target.python and (suffix := re.search(r"\.cpython-[\w-]+\.so$", file)):
        version = minor(target.python).replace(".", "") + ("m" if is_older(target.python, "3.8") else "")
        looked_for = f".cpython-{version}-{triple_of(target)}.so"
        if suffix[0] != looked_for:
            same_python = suffix[0].startswith(f".cpython-{version}-")
            message = f"the target's Python looks for the suffix {looked_for}, so it will not find this module"
            yield "extension-suffix" if same_python else "python-mismatch", "error", message


def _cxx11_abi(elf: Elf) -> bool | None:
    """By how it names std::string in the PyTorch functions that it defines or calls."""
    strings = elf.section(".dynstr")
    if re.search(_TORCH_SYMBOL + rb"St7__cxx1112basic_string", strings):
        return True
    return False if re.search(_TORCH_SYMBOL + rb"(?:RKSs|ESs\0)", strings) else None


def _numpy(content: mmap.mmap, target: Target) -> Iterator[Said]:
    if content.find(b"numpy._core._multiarray_umath") >= 0:
        return
    if content.find(b"numpy.core.multiarray") >= 0 or content.find(b"numpy.core._multiarray_umath") >= 0:
        if target.numpy and not is_older(target.numpy, "2"):
            yield (
                "numpy-too-new",
                "error",
                f"it was built for NumPy 1, and the target has {target.numpy}: install 'numpy<2'",
            )
        else:
            yield "numpy-too-new", "note", "it was built for NumPy 1: install it with 'numpy<2'"
    elif content.find(b"compiled without NumPy support") >= 0:
        yield (
            "numpy-missing",
            "warning",
            "it was built without NumPy support, so from_numpy and most of torchvision fail",
        )


def _oldest_numpy(elf: Elf, target: Target) -> Iterator[Said]:
    """Only what was built with NumPy 2's headers states it. A run shows it for the rest."""
    stated = re.search(rb"NumPy C-API version 0x%x \(NumPy (\d+\.\d+)\)", elf.section(".rodata"))
    if stated and is_older(target.numpy, needs := stated[1].decode()):
        yield "numpy-too-old", "error", f"it needs NumPy {needs} or later, and the target has {target.numpy}"


def _instructions(elf: Elf, target: Target) -> Iterator[tuple[Said, bool]]:
    """Each with whether it stands even after a clean run."""
    found = lacking_instructions(elf, target)
    # Vector kernels are chosen at run time. Atomics turn up in ordinary code, where nothing checks.
    dispatched = [feature for feature in found if elf.bits == 64 and feature != "atomics"]
    if dispatched:
        yield (
            ("illegal-instruction", "note", f"it has {', '.join(dispatched)} code, normally behind a run-time check"),
            True,
        )
    for feature in sorted(found.keys() - dispatched):
        functions = elf.functions_at([elf.address_of(offset) for offset in found[feature]])
        names = list(dict.fromkeys(function.name for function in functions if function))
        shared = [name for name in names if _SHARED_CODE.match(name)]
        where = f", such as in {(shared or names)[0][:200]}" if names else ""
        message = f"it has {len(functions)} instructions that need `{feature}` with no check beside them{where}"
        yield ("illegal-instruction", "warning", message), bool(shared)
