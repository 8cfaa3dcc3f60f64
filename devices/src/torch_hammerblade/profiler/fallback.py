"""Lets operators that the device lacks run on the CPU, and counts them."""

from torchport_devices.fallback import counts, disable, enable, is_enabled

__all__ = ["counts", "disable", "enable", "is_enabled"]
