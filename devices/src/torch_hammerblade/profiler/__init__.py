"""Counts and times what happens between `enable` and `disable`, the region of interest."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from .._machine import machine
from . import _recording, chart, exec_time, fallback, route, unimpl
from ._exports import save_mesh_picture, save_trace
from ._recording import TILE_COUNTERS
from ._watcher import Watcher

__all__ = [
    "chart",
    "counters",
    "counters_by_operator",
    "counters_by_tile",
    "disable",
    "enable",
    "exec_time",
    "fallback",
    "is_in_ROI",
    "route",
    "save_mesh_picture",
    "save_trace",
    "stats",
    "unimpl",
]

_OPERATOR_COUNTERS = (*TILE_COUNTERS, "launches")
_region: ExitStack | None = None


def enable() -> None:
    """Starts a new region, and forgets the last."""
    global _region
    disable()
    chart._calls.clear()
    _region, recording = ExitStack(), _recording.begin()
    watcher = _region.enter_context(Watcher(recording))
    machine.on_launch.append(watcher.observe)
    _region.callback(machine.on_launch.remove, watcher.observe)
    _region.callback(recording.finish)


def disable() -> None:
    global _region
    if _region:
        _region.close()
        _region = None


def is_in_ROI() -> bool:
    return _region is not None


def counters() -> dict[str, int]:
    """Totals for the region. All are exact but `modelled_cycles`."""
    operators = counters_by_operator().values()
    totals = {name: sum(counts[name] for counts in operators) for name in _OPERATOR_COUNTERS}
    return totals | _recording.latest().host_counts


def counters_by_operator() -> dict[str, dict[str, int]]:
    """For each operator, or kernel of a user's, that ran on the tiles."""
    return {
        operator: {name: record.counts[name] for name in _OPERATOR_COUNTERS}
        for operator, record in _recording.latest().operators.items()
        if record.counts
    }


def counters_by_tile() -> dict[tuple[int, int], dict[str, int]]:
    """For each tile (x, y)."""
    tiles = _recording.latest().tiles
    return {(x, y): dict(zip(TILE_COUNTERS, tiles[y, x].tolist(), strict=True)) for y, x in np.ndindex(tiles.shape[:2])}


def stats(key: str | Sequence[str] | None = None, trimming: bool = False) -> str:
    """Reports as text, by key: ExecTime and Unimpl unless given, ExecTime-Latex, ExecTime-Raw."""
    reports = {
        "ExecTime": exec_time.fancy_print(trimming),
        "ExecTime-Latex": exec_time.latex_table(trimming),
        "ExecTime-Raw": exec_time.raw_stack(trimming),
        "Unimpl": "Operators that HammerBlade lacks:\n" + (unimpl.fancy_print() or "none\n"),
    }
    keys = ["ExecTime", "Unimpl"] if key is None else [key] if isinstance(key, str) else key
    if unknown := [each for each in keys if each not in reports]:
        raise ValueError(f"There is no report {unknown[0]!r}. Choose from {', '.join(reports)}.")
    return "\n".join(reports[each] for each in keys)
