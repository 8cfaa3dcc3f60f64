"""What a build and its tests found."""

from dataclasses import dataclass, field
from typing import Literal

from torchport.model.answers import Finding
from torchport.model.artifact import Artifacts
from torchport.model.target import Target

REPORT_NAME = "report.json"


@dataclass(frozen=True)
class Compiled:
    name: str
    version: str
    cpu_s: float
    """Of the run that finished it, which is less than a cold build if it resumed."""
    peak_job_mb: int
    sources: Artifacts


@dataclass(frozen=True)
class Estimate:
    """Modelled from the recipes' costs, for what is still to compile."""

    jobs: int
    seconds: int
    memory_mb: int
    disk_mb: int
    nvidia_download_mb: int = 0


@dataclass(frozen=True)
class PackedWheel:
    file: str
    sha256: str
    bundled: tuple[str, ...] = ()


@dataclass(frozen=True)
class CheckResult:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class TestReport:
    __test__ = False  # for pytest, in the programs of users who import it

    passed: int
    failed: int
    skipped: int
    ran_on: str
    isolated: bool
    checks: tuple[CheckResult, ...]


@dataclass(frozen=True, kw_only=True)
class NotRun:
    """What was tested in place of wheels whose Python torchport cannot run."""

    reason: str
    commands: tuple[str, ...]
    """Either one runs the wheels themselves."""
    stand_in_python: str
    same_libraries: tuple[str, ...]
    """Those that have the same bytes in the delivered wheels and in the tested ones."""
    stand_in_tests: TestReport


@dataclass(frozen=True)
class CudaReport:
    version: str
    cudnn: str
    gpus: tuple[str, ...]
    evidence: str = "built, not run on a GPU"


@dataclass(frozen=True, kw_only=True)
class Report:
    format_version: int = 1
    target: Target
    reached: Literal["fetched", "preflight", "built", "tested"]
    install: tuple[str, ...] = ()
    """The names to give pip."""
    command: str | None = None
    """Installs them on the target, from a copy of the output folder."""
    estimate: Estimate | None = None
    packages: tuple[Compiled, ...] = ()
    compiled_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    wheels: tuple[PackedWheel, ...] = ()
    sdk: PackedWheel | None = None
    findings: tuple[Finding, ...] = ()
    """The errors and warnings of a static audit of those files."""
    isolated: bool | None = None
    tests: TestReport | None = None
    not_run: NotRun | None = None
    cuda: CudaReport | None = None
