"""An archive with its own Python and C library."""

from dataclasses import dataclass

from torchport.model.answers import Finding
from torchport.model.artifact import Artifacts
from torchport.model.report import PackedWheel
from torchport.model.target import Target

BUNDLE_NAME = "bundle.json"


@dataclass(frozen=True)
class Runtime:
    """The Debian packages that stand in for the system's."""

    python: str
    glibc: str
    python_packages: Artifacts
    c_packages: Artifacts
    """The C and C++ libraries, which may be from a later Debian than the Python."""


@dataclass(frozen=True, kw_only=True)
class Bundle:
    format_version: int = 1
    target: Target
    folder: str
    """The archive's one top folder."""
    torch: str
    cuda: str | None
    oldest_kernel: str
    """That its C library starts on."""
    runtime: Runtime
    wheels: tuple[PackedWheel, ...]
    findings: tuple[Finding, ...] = ()
