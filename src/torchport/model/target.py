"""A machine to run PyTorch on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cpu:
    name: str | None = None
    features: tuple[str, ...] | None = None
    """The kernel's names."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """What is unknown is None."""

    format_version: int = 1
    board: str | None = None
    system: str | None = None
    arch: str | None = None
    """As in wheel tags."""
    cpu: Cpu = Cpu()
    cores: int | None = None
    glibc: str | None = None
    libstdcxx: str | None = None
    """The newest GLIBCXX version."""
    python: str | None = None

    @property
    def name(self) -> str:
        return f"{self.board or self.cpu.name or self.arch}:{self.system or 'custom'}"
