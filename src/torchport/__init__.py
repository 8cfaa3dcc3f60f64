"""PyTorch for the machines that official binaries skip.

What this module exports is the whole public API. docs/api.md describes it.
"""

from torchport._api import build, run, test
from torchport.errors import BuildError, DownloadError, InputError, TorchportError

__all__ = ["BuildError", "DownloadError", "InputError", "TorchportError", "build", "run", "test"]
