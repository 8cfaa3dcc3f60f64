"""Lets operators that the device lacks run on the CPU, and counts them."""

from torchport_devices import fallback as _shared

__all__ = ["counts", "disable", "enable", "is_enabled"]


def enable() -> None:
    _shared.enabled = True


def disable() -> None:
    _shared.enabled = False


def is_enabled() -> bool:
    return _shared.enabled


def counts() -> dict[str, int]:
    """How often each operator has fallen back in this process."""
    return dict(_shared.counts)
