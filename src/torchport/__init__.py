"""PyTorch for the machines that official binaries skip.

What this module exports is the whole public API. docs/commands.md describes it.
"""

from torchport._api.answers import audit, explain, plan, probe, targets
from torchport._api.building import build, toolchain
from torchport._api.bundles import bundle
from torchport._api.publishing import publish
from torchport._api.testing import run, test, test_upstream
from torchport.errors import BuildError, DownloadError, InputError, TorchportError

__all__ = [
    "BuildError",
    "DownloadError",
    "InputError",
    "TorchportError",
    "audit",
    "build",
    "bundle",
    "explain",
    "plan",
    "probe",
    "publish",
    "run",
    "targets",
    "test",
    "test_upstream",
    "toolchain",
]
