"""The operators that were used in the region of interest, and that the device lacks."""

from . import _recording

__all__ = ["fancy_print"]


def fancy_print() -> str:
    return "".join(f"{name:40} {calls} calls\n" for name, calls in _recording.latest().lacking.most_common())
