"""PyTorch for the machines that official binaries skip.

What this module exports is the whole public API. docs/commands.md describes it.
"""

from torchport._api import audit, build, explain, plan, probe, run, targets, test
from torchport.errors import BuildError, DownloadError, InputError, TorchportError

__all__ = [
    "BuildError",
    "DownloadError",
    "InputError",
    "TorchportError",
    "audit",
    "build",
    "explain",
    "plan",
    "probe",
    "run",
    "targets",
    "test",
]
