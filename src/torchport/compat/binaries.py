"""Measures what each ELF file needs."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchport.binary.elf import DAMAGED, Elf
from torchport.binary.fatbin import gpu_images
from torchport.compat.findings import Finding, Severity
from torchport.compat.gaps import Gap, Needs, gaps
from torchport.compat.instructions import is_compiled_for_armv7, lacking_instructions
from torchport.errors import InputError
from torchport.system.versions import is_older, numbers
from torchport.target import Target, catalog

_TORCH_SYMBOL = rb"\0_ZNK?(?:3c10|2at|5torch)[^\0]{0,300}?"
# The counting of references to tensors. The linker keeps one file's copy of it, which every operator then shares.
# The allocator, mimalloc, is shared too.
_SHARED_CODE = re.compile(r"_ZNK?(3c1013intrusive_ptr|St6vectorIN2at6Tensor)|_?mi_(malloc|free|options_init)")
# All of Python's functions whose arguments change with the width of time_t. None of its structures does.
PASSES_TIME_T = re.compile(
    r"_Py_(fstat\w*|w?stat)|_PyLong_(As|From)Time_t|_PyTime_(\w*(Time_t|Timeval|Timespec)\w*|localtime|gmtime)"
)
_TIME_64_NEEDS_GLIBC = "2.34"
_GPU_MACHINES = (190, 224)
_FOREIGN = ("wrong-architecture", "python-mismatch", "extension-suffix")


@dataclass(eq=False)
class Binary:
    file: str
    path: Path
    names: list[str] = field(default_factory=list)
    needs: Needs = field(default_factory=Needs)
    gaps: list[Gap] = field(default_factory=list)
    needed: list[str] = field(default_factory=list)
    """The libraries that it is linked with, which its own package or another may supply."""
    run_path: list[str] = field(default_factory=list)
    is_module: bool = False
    """An extension module, for any Python."""
    is_foreign: bool = False
    """For another architecture or another Python."""
    uses_numpy: bool = False
    cxx11_abi: bool | None = None
    findings: list[Finding] = field(default_factory=list)
    suspicions: list[Finding] = field(default_factory=list)
    """Warnings that a clean run turns into notes."""


def read_binary(file: str, path: Path, target: Target, *, with_notes: bool = True) -> Binary:
    """Without notes, it does not scan for the vector instructions that only give those."""
    try:
        with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return _read(Binary(file, path, [Path(file).name]), Elf(stream), content, target, with_notes)
    except DAMAGED as error:
        raise InputError(f"{file} is a damaged ELF file: {error}.", "Download or build it again.") from None


def _read(binary: Binary, elf: Elf, content: mmap.mmap, target: Target, with_notes: bool) -> Binary:
    if not elf.is_loadable or elf.machine in _GPU_MACHINES:
        return binary
    stem, _, suffix = binary.path.name.partition(".")
    exports_init = suffix == "so" and elf.search(".dynstr", re.escape(f"\0PyInit_{stem}\0".encode(errors="replace")))
    binary.is_module = bool(exports_init or re.fullmatch(r"(cpython-[\w-]+|abi3)\.so", suffix))
    binary.needs = _measure(binary, elf, target)
    binary.gaps = found = gaps(binary.needs, target)
    binary.is_foreign = any(gap.code in _FOREIGN for gap in found)
    binary.findings = [Finding(gap.code, _severity(gap, binary.file), binary.file, gap.message) for gap in found]
    if not any(gap.code == "wrong-architecture" for gap in found):
        binary.names += elf.dynamic("soname")
        binary.needed = elf.dynamic("needed")
        binary.run_path = [part for each in elf.dynamic("runpath") or elf.dynamic("rpath") for part in each.split(":")]
        binary.cxx11_abi = _cxx11_abi(elf)
        binary.needs = replace(binary.needs, gpu_code=gpu_images(elf, content) if target.gpus else None)
        binary.findings += _own_faults(binary, elf)
        _scan_instructions(binary, elf, target, with_notes)
    # Wheels carry test programs and tools that importing never touches.
    if re.search(r"(^|/)(bin|test)/", binary.file) and ".so" not in binary.path.name:
        binary.needed, binary.suspicions, binary.needs = [], [], replace(binary.needs, gpu_code=None)
        binary.findings = [replace(each, severity="note") for each in binary.findings]
    return binary


def _measure(binary: Binary, elf: Elf, target: Target) -> Needs:
    versions, kind = elf.needed_versions(), (elf.machine, elf.bits, elf.byte_order)
    versions += ["GLIBC_2.36"] * ("GLIBC_ABI_DT_RELR" in versions)

    def newest(family: str) -> str | None:
        own = (found[1] for each in versions if (found := re.fullmatch(rf"{family}_([\d.]+)", each)))
        return max(own, key=numbers, default=None)

    arches = (name for name, each in catalog.architectures().items() if (each.elf, each.bits, each.byte_order) == kind)
    suffix = re.search(r"\.cpython-[\w-]+\.so$", binary.file)
    has_time_32 = elf.arm_port and is_older(newest("GLIBC"), _TIME_64_NEEDS_GLIBC)
    return Needs(
        arch=next(arches, f"{elf.byte_order}-endian machine {elf.machine}"),
        arm_port=elf.arm_port,
        # This may read all of its code, and only an ARMv6 needs the answer.
        armv7=target.arch == "armv6l" and is_compiled_for_armv7(elf),
        glibc=newest("GLIBC"),
        libstdcxx=newest("GLIBCXX"),
        cxxabi=newest("CXXABI"),
        libgcc=newest("GCC"),
        largest_page=elf.largest_page(),
        executable_stack=not elf.loader() and elf.wants_an_executable_stack(),
        time_32_calls=tuple(filter(PASSES_TIME_T.fullmatch, elf.undefined_symbols())) if has_time_32 else (),
        numpy=_numpy(binary, elf),
        extension_suffix=suffix[0] if suffix else None,
    )


def _numpy(binary: Binary, elf: Elf) -> str:
    """Only what was built with NumPy 2's headers states the oldest that it takes. A run shows it for the rest."""
    if not (binary.is_module or _is_torchs_binding(binary)):
        return ""
    binary.uses_numpy = elf.search(".rodata", rb"numpy\._?core\._?multiarray") is not None
    if stated := elf.search(".rodata", rb"NumPy C-API version 0x%x \(NumPy (\d+\.\d+)\)"):
        return f">={stated[1].decode()}"
    for_numpy_1 = _is_torchs_binding(binary) and binary.uses_numpy
    return "<2" if for_numpy_1 and not elf.search(".rodata", rb"numpy\._core\._multiarray_umath") else ""


def _is_torchs_binding(binary: Binary) -> bool:
    return re.search(r"torch_python|torch/_C\.", binary.file) is not None


def _severity(gap: Gap, file: str) -> Severity:
    # A C++ program that is linked against such a library gets an executable stack as it starts.
    return (
        "note"
        if gap.needs == "executable stack" and not re.search(r"(?i)\.(whl|dist-info)/|\.cpython-", file)
        else "error"
    )


def _own_faults(binary: Binary, elf: Elf) -> Iterator[Finding]:
    """What is amiss in the file itself, on any target."""
    unlinked = elf.bits == 32 and not any(name.startswith("libatomic") for name in binary.needed)
    if unlinked and (wanted := [name for name in elf.undefined_symbols() if re.fullmatch(r"__atomic_\w+_8", name)]):
        yield Finding(
            "missing-library", "error", binary.file, f"it calls {wanted[0]}, but is not linked with libatomic"
        )
    if binary.needs.numpy == "<2" and not any(each.code == "numpy-too-new" for each in binary.findings):
        yield Finding("numpy-too-new", "note", binary.file, "it was built for NumPy 1: install it with 'numpy<2'")
    if (
        _is_torchs_binding(binary)
        and not binary.uses_numpy
        and elf.search(".rodata", b"compiled without NumPy support")
    ):
        message = "it was built without NumPy support, so from_numpy and most of torchvision fail"
        yield Finding("numpy-missing", "warning", binary.file, message)


def _cxx11_abi(elf: Elf) -> bool | None:
    """By how it names std::string in the PyTorch functions that it defines or calls."""
    if elf.search(".dynstr", _TORCH_SYMBOL + rb"St7__cxx1112basic_string"):
        return True
    return False if elf.search(".dynstr", _TORCH_SYMBOL + rb"(?:RKSs|ESs\0)") else None


def _scan_instructions(binary: Binary, elf: Elf, target: Target, with_notes: bool) -> None:
    """Vector kernels are chosen at run time. Atomics turn up in ordinary code, where nothing checks."""
    found = lacking_instructions(elf, target, only=None if with_notes or elf.bits == 32 else "atomics")
    if dispatched := [feature for feature in found if elf.bits == 64 and feature != "atomics"]:
        message = f"it has {', '.join(dispatched)} code, normally behind a run-time check"
        binary.findings.append(Finding("illegal-instruction", "note", binary.file, message))
    for feature in sorted(found.keys() - dispatched):
        functions = elf.functions_at([elf.address_of(offset) for offset in found[feature]])
        names = list(dict.fromkeys(function.name for function in functions if function))
        shared = [name for name in names if _SHARED_CODE.match(name)]
        where = f", such as in {(shared or names)[0][:200]}" if names else ""
        message = f"it has {len(functions)} instructions that need `{feature}` with no check beside them{where}"
        finding = Finding("illegal-instruction", "warning", binary.file, message)
        (binary.findings if shared else binary.suspicions).append(finding)
