"""What plan, audit and explain say. Each code has a page under docs/problems/."""

from dataclasses import dataclass
from typing import Literal

from torchport.model.target import Target

Code = Literal[
    "byte-order",
    "compiler-too-new",
    "cxx-abi",
    "driver-too-old",
    "extension-suffix",
    "glibc-too-old",
    "gpu-unsupported",
    "harmless",
    "host-tool",
    "illegal-instruction",
    "kernel-too-old",
    "libstdcxx-too-old",
    "load-failure",
    "missing-library",
    "no-quantized-engine",
    "no-wheel",
    "not-checked",
    "not-the-first-error",
    "numpy-missing",
    "numpy-too-new",
    "numpy-too-old",
    "out-of-memory",
    "page-size",
    "python-mismatch",
    "source-bug",
    "static-tls",
    "toolchain-bug",
    "torchvision-mismatch",
    "word-size",
    "wrong-architecture",
]
Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Reason:
    code: Code
    message: str
    torch: str | None = None
    """The release that it rules out. None for a caution about the chosen one."""
    confirmed: bool = True


@dataclass(frozen=True)
class GpuVerdict:
    capability: str
    name: str | None
    supported: bool


@dataclass(frozen=True, kw_only=True)
class Plan:
    action: Literal["install", "build", "manual", "impossible"]
    torch: str | None = None
    cuda: str | None = None
    plug_in: str | None = None
    """What serves the GPUs in CUDA's place."""
    cxx11_abi: bool | None = None
    requirements: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    """Besides the one in pip's settings."""
    command: str | None = None
    instructions: str | None = None
    evidence: str | None = None
    """What a plan to install rests on."""
    confirmed: bool = True
    gpus: tuple[GpuVerdict, ...] = ()
    reasons: tuple[Reason, ...] = ()
    advice: tuple[str, ...] = ()
    downloaded: tuple[str, ...] = ()
    data_date: str = ""
    target: Target | None = None


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    file: str
    message: str


@dataclass(frozen=True)
class Audit:
    verdict: Literal["runs", "risky", "fails"]
    findings: tuple[Finding, ...]
    ran_on: str | None = None
    """None if nothing was run."""
    isolated: bool | None = None
    gpus: tuple[GpuVerdict, ...] = ()


@dataclass(frozen=True)
class Diagnosis:
    code: Code
    cause: str
    fix: str
    evidence: str
    line: int


@dataclass(frozen=True)
class Explanation:
    diagnoses: tuple[Diagnosis, ...]
    first_error: str | None
    """The first line that looks like a real error, known or not."""
