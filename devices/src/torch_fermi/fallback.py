"""Running on the CPU what the card cannot: off unless asked for, and counted."""

from torchport_devices import fallback as _shared

__all__ = ["counts", "disable", "enable"]


def enable() -> None:
    _shared.enabled = True


def disable() -> None:
    _shared.enabled = False


def counts() -> dict[str, int]:
    """How often each operator has run on the CPU."""
    return dict(_shared.counts)
