"""The records of data/survey.json, which scripts/survey_releases.py writes."""

import re
from dataclasses import dataclass
from typing import Literal

from torchport.model.answers import Code


@dataclass(frozen=True)
class Trial:
    """An audit of one wheel, on one of the catalog's CPUs."""

    cpu: str
    verdict: Literal["runs", "risky", "fails"]
    ran_on: str
    code: Code | None = None
    """Of the worst finding, unless it runs."""
    message: str = ""

    @property
    def feature(self) -> str | None:
        """The one that its illegal instruction needs, if that is known."""
        return found[1] if (found := re.search(r"needs? `(\w+)`", self.message)) else None


@dataclass(frozen=True, kw_only=True)
class Surveyed:
    """An official wheel of PyTorch."""

    torch: str
    """With the local version, for a build from PyTorch's own index."""
    arch: str
    file: str
    sha256: str
    date: str
    cuda: str | None = None
    machine_code: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    """Compute capabilities, as in `machine_code`."""
    executable_stack: bool = False
    fits_64k_pages: bool = True
    trials: tuple[Trial, ...] = ()
    """Empty for a wheel that was only read."""
