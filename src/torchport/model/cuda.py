"""NVIDIA's part of a build."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from torchport.model.artifact import Artifacts


@dataclass(frozen=True, kw_only=True)
class CudaRelease:
    version: str
    gpus: tuple[str, ...]
    """The compute capabilities that its compiler and all of its wheels serve."""
    glibc: str
    gcc: str
    """The host compiler of nvcc."""
    cudnn: str
    compiler: Artifacts
    layout: dict[str, tuple[str, ...]]
    """For each folder of the toolkit, patterns for what goes there from the compiler's packages."""
    wheels: Artifacts
    download_mb: int
    disk_mb: int
    trial: bool = False
    """PyTorch's whole build has not been shown to work with it."""

    def __post_init__(self) -> None:
        for folder, patterns in self.layout.items():
            for path in map(PurePosixPath, (folder, *patterns)):
                if path.is_absolute() or ".." in path.parts:
                    raise ValueError(f"{path} leads outside the toolkit")


@dataclass(frozen=True)
class LockedCuda:
    release: CudaRelease
    gpus: tuple[str, ...]
    """Those to compile for."""
    host_compiler: Artifacts

    def __post_init__(self) -> None:
        if not self.gpus or not all(re.fullmatch(r"[0-9]+\.[0-9]", gpu) for gpu in self.gpus):
            raise ValueError("gpus must be compute capabilities")

    @property
    def nvidia_files(self) -> Artifacts:
        return (*self.release.compiler, *self.release.wheels)
