"""Running on the CPU what the card cannot: off unless asked for, and counted."""

from torchport_devices.fallback import counts, disable, enable

__all__ = ["counts", "disable", "enable"]
