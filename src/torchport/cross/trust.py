"""Tells wheels that this cache built or pinned from a stranger's."""

from collections.abc import Callable, Sequence
from pathlib import Path

from torchport.errors import InputError
from torchport.system.cache import Cache
from torchport.system.files import sha256_of, write_if_changed

Consent = bool | Callable[[str], bool]
"""An answer, or a function that is asked."""


def remember_own_wheel(cache: Cache, sha256: str) -> None:
    write_if_changed(cache.root / "own" / sha256, "")


def require_consent(cache: Cache, wheels: Sequence[Path], consent: Consent) -> None:
    """For a host that forbids namespaces, where a wheel can do all that the user can."""
    strangers = [
        wheel.name for wheel in wheels if wheel.is_dir() or not (cache.root / "own" / sha256_of(wheel)).exists()
    ]
    if strangers:
        warning = f"This host forbids namespaces, so {strangers[0]}, which was not built here, would run unconfined."
        if not (consent(warning) if callable(consent) else consent):
            raise InputError(warning, "If you trust it, add --allow-unisolated.")
