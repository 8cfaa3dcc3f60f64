"""The records of data/releases.toml."""

from dataclasses import dataclass

from torchport.model.answers import Code


@dataclass(frozen=True)
class When:
    """Each part that is given must hold. Versions are specifiers, such as ">=2.1"."""

    torch: str = ""
    cuda: str = ""
    python: str = ""
    glibc: str = ""
    arch: str = ""
    """Any of these."""
    system: str = ""
    lacks: str = ""
    page_size: int = 0
    gpu_below: str = ""


@dataclass(frozen=True)
class Series:
    torchvision: tuple[str, ...]
    cuda: tuple[str, ...]
    torchaudio: tuple[str, ...] = ()


@dataclass(frozen=True)
class GpuCode:
    torch: str
    cuda: str
    capabilities: tuple[str, ...]
    ptx: tuple[str, ...] = ()
    arch: str = "x86_64"
    confirmed: bool = True


@dataclass(frozen=True)
class GlibcFloor:
    when: When
    needs: str


@dataclass(frozen=True)
class Pin:
    when: When
    requirement: str
    code: Code
    why: str


@dataclass(frozen=True)
class Fault:
    when: When
    code: Code
    message: str
    refuse: bool = True
    confirmed: bool = True
    only_on_pypi: bool = False
    """The build on PyTorch's own CPU index does not have it."""


@dataclass(frozen=True)
class Libtorch:
    torch: str
    name: str
    cxx11_abi: bool
    glibc: str


@dataclass(frozen=True)
class Toolkit:
    driver: str
    gcc: str


@dataclass(frozen=True)
class Elsewhere:
    when: When
    torch: str
    how: str
    cuda: str | None = None
    requirements: tuple[str, ...] = ()
    confirmed: bool = True


@dataclass(frozen=True)
class Workaround:
    lacks: str
    step: str
    """What fails in the official wheel on a CPU without that feature."""
    how: str


@dataclass(frozen=True)
class PlugIn:
    when: When
    name: str
    torch: str
    requirement: str
    how: str
    confirmed: bool = True
    workaround: Workaround | None = None


@dataclass(frozen=True)
class Facts:
    collected: str
    series: dict[str, Series]
    gpu_code: tuple[GpuCode, ...]
    glibc: tuple[GlibcFloor, ...]
    pins: tuple[Pin, ...]
    faults: tuple[Fault, ...]
    cxx11_abi: tuple[When, ...]
    cpu_builds: tuple[When, ...]
    capabilities: tuple[str, ...]
    tegra_gpus: tuple[str, ...]
    libtorch: tuple[Libtorch, ...]
    toolkits: dict[str, Toolkit]
    ptx_drivers: dict[str, str]
    first_drivers: dict[str, str]
    last_drivers: dict[str, str]
    plug_ins: tuple[PlugIn, ...]
    elsewhere: tuple[Elsewhere, ...]
