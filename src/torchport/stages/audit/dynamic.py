"""Runs what is being audited on the emulated CPU."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchport.catalog import data
from torchport.cross.machine import PAYLOADS, Machine, ending_of
from torchport.formats.archives import unpack
from torchport.formats.elf import is_elf
from torchport.formats.versions import is_older
from torchport.model.answers import Finding
from torchport.model.target import Target
from torchport.sources.download import Downloader
from torchport.stages.audit.contents import Package
from torchport.stages.audit.traps import describe_trap

_MARK = "@audit "
_LIMIT_S = 1200
# What the emulated system may lack although the target need not.
_NOT_ITS_FAULT = re.compile(
    r"No module named|cannot open shared object|not found in the system path|version `\w+_[\d.]+' not found"
)


def add_dependencies(packages: Sequence[Package], installation: Path, target: Target, downloader: Downloader) -> None:
    """The pure wheels that importing PyTorch may need. The pinned ones suit Python 3.9 and later."""
    (installation / "bytecode").mkdir()
    names = {package.name for package in packages}
    if names & {"torch", "torchvision"} and not is_older(target.python, "3.9"):
        for name, wheel in data.pure_wheels().items():
            if name not in names:
                unpack(downloader.file(wheel.file), installation / "site")


def run_packages(machine: Machine, packages: Sequence[Package], target: Target) -> tuple[list[Finding], bool]:
    """The findings, and whether everything ran to its end."""
    request = json.dumps({"libraries": _libraries(packages), "modules": _modules(packages)})
    finished = machine.run(["python3", PAYLOADS / "try_wheels.py", request], timeout_s=_LIMIT_S)
    events = [json.loads(line[len(_MARK) :]) for line in finished.output.splitlines() if line.startswith(_MARK)]
    label = next((each.label for each in packages if each.name == "torch"), packages[0].label)
    steps = [event["step"] for event in events if event["state"] == "started"]
    findings = list(_failures(events, label, machine.own_root is not None))
    last = events[-1] if events else {"state": "none"}
    if last["state"] == "trapped":
        files = {
            os.path.realpath(path): f"{each.label}/{name}" for each in packages for name, path in each.files.items()
        }
        findings.append(describe_trap(last, files.get(last["file"]), steps[-1], machine.emulation, target))
    elif last["state"] != "complete":
        ending, during = ending_of(finished.status), steps[-1] if steps else "starting Python"
        if ending == "SIGILL" and steps:
            findings.append(
                Finding("illegal-instruction", "error", label, f"it ran an illegal instruction in {during}")
            )
        elif ending == "SIGKILL" or not steps:
            findings.append(Finding("not-checked", "note", label, f"the run did not finish: it stopped in {during}"))
        else:
            findings.append(Finding("load-failure", "warning", label, f"under QEMU it ended with {ending} in {during}"))
    complete = not findings and bool(steps)
    return [*findings, *_limits(machine, packages, target, label)], complete


def _failures(events: list[dict[str, Any]], label: str, in_own_root: bool) -> Iterator[Finding]:
    for event in events:
        if event["state"] == "wrong":
            yield Finding("load-failure", "error", label, f"it gave wrong numbers in {event['step']}")
        elif event["state"] == "raised":
            error = re.sub(r"/\S*/site/", "", event["error"])[:300]
            if in_own_root and (old := re.search(r"version `(GLIBC|GLIBCXX|CXXABI)_[\d.]+' not found", error)):
                yield Finding("glibc-too-old" if old[1] == "GLIBC" else "libstdcxx-too-old", "error", label, error)
            elif in_own_root and "cannot open shared object" in error:
                # Only a warning, since a wheel that it depends on may bring the library.
                yield Finding("missing-library", "warning", label, f"{event['step']} failed in your root: {error}")
            elif _NOT_ITS_FAULT.search(error):
                yield Finding("not-checked", "note", label, f"{event['step']} could not be tried here: {error}")
            elif "torchvision::" in error:
                yield Finding("torchvision-mismatch", "error", label, error)
            else:
                fatal = event["step"].startswith("import")
                yield Finding(
                    "load-failure", "error" if fatal else "warning", label, f"{event['step']} failed: {error}"
                )


def _limits(machine: Machine, packages: Sequence[Package], target: Target, label: str) -> Iterator[Finding]:
    if not any(package.name == "torch" for package in packages):
        yield Finding("not-checked", "note", label, "it was only loaded: operators are run for a torch wheel alone")
    if target.gpus:
        yield Finding("not-checked", "note", label, "GPU code was not run, since QEMU has no GPU")
    if missing := [
        each for each in (*machine.emulation.lacks, *machine.emulation.not_emulated) if not target.lacks(each)
    ]:
        yield Finding(
            "not-checked", "note", label, f"code for {', '.join(missing)} was not run, since QEMU's model lacks it"
        )


def _libraries(packages: Sequence[Package]) -> list[str]:
    """A wheel's libraries are loaded by importing it, in the order that it needs."""
    return [
        str(path)
        for package in packages
        if not _modules([package])
        for name, path in package.files.items()
        if re.search(r"\.so(\.\d+)*$", name) and "python" not in Path(name).name and is_elf(path)
    ]


def _modules(packages: Sequence[Package]) -> list[str]:
    """The top-level packages that have compiled parts, and for others than PyTorch's those parts too."""
    names = []
    for package in packages:
        for name in package.files:
            top, module = name.partition("/")[0], re.fullmatch(r"([\w/]+)\.(cpython-[\w-]+|abi3)\.so", name)
            if name.endswith(".so") and f"{top}/__init__.py" in package.files:
                names.append(top)
            if module and "test" not in name and top not in ("numpy", "PIL"):
                names.append(module[1].replace("/", "."))
    return sorted(
        set(names) - {"functorch", "functorch._C"}, key=lambda name: (name.partition(".")[0] != "torch", name)
    )
