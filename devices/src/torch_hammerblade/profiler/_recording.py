"""What happened in the region of interest: the launches' counts, and the operators' calls."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from torchport_devices import fallback

from .._machine import Counts, Launch, machine
from .._runtime import COUNTERS

# The model of time. These are assumptions: nothing has been calibrated against the chip or its RTL.
CYCLES_PER_MICROSECOND = 1500
_STALLS = {"instructions": 1, "remote_accesses": 8, "dram_accesses": 20}
_CYCLES = np.array([_STALLS.get(name, 0) for name in COUNTERS], dtype=np.uint64)

TILE_COUNTERS = (*COUNTERS, "modelled_cycles")
MOST_TRACED = 10_000


@dataclass
class Operator:
    """Launches are by kernel, which is named for the device's own operator that made it."""

    host_seconds: float = 0
    device_host_seconds: float = 0  # the part of that in calls that launched kernels
    counts: Counter[str] = field(default_factory=Counter)
    kernel_cycles: Counter[str] = field(default_factory=Counter)


class Traced(NamedTuple):
    operator: str
    tile_cycles: Counts


def _running_totals() -> dict[str, int]:
    return {
        "fallbacks": sum(fallback.counts().values()),
        "bytes_to_device": machine.bytes_written,
        "bytes_to_host": machine.bytes_read,
    }


class Recording:
    def __init__(self) -> None:
        self.operators: defaultdict[str, Operator] = defaultdict(Operator)
        self.tiles: Counts = np.zeros((*machine.mesh[::-1], len(TILE_COUNTERS)), dtype=np.uint64)
        self.trace: list[Traced] = []
        self.lacking: Counter[str] = Counter()
        self.launches = 0
        self._start = time.perf_counter(), _running_totals()
        self._end: tuple[float, dict[str, int]] | None = None

    def add(self, operator: str, launch: Launch) -> None:
        cycles = launch.counts @ _CYCLES
        height, width = cycles.shape
        if height > self.tiles.shape[0] or width > self.tiles.shape[1]:  # the mesh has grown
            growth = [(0, max(new - old, 0)) for new, old in zip(launch.counts.shape, self.tiles.shape, strict=True)]
            self.tiles = np.pad(self.tiles, growth)
        self.tiles[:height, :width] += np.dstack([launch.counts, cycles])
        slowest = int(cycles.max())
        record = self.operators[operator]
        record.counts.update(dict(zip(COUNTERS, launch.counts.sum((0, 1)).tolist(), strict=True)))
        record.counts.update(modelled_cycles=slowest, launches=1)
        record.kernel_cycles[launch.name] += slowest
        self.launches += 1
        if len(self.trace) < MOST_TRACED:
            self.trace.append(Traced(operator, cycles))

    def finish(self) -> None:
        self._end = self._until()

    def _until(self) -> tuple[float, dict[str, int]]:
        return self._end or (time.perf_counter(), _running_totals())

    @property
    def seconds(self) -> float:
        return self._until()[0] - self._start[0]

    @property
    def host_counts(self) -> dict[str, int]:
        return {name: total - self._start[1][name] for name, total in self._until()[1].items()}


_latest: Recording | None = None


def begin() -> Recording:
    global _latest
    _latest = Recording()
    return _latest


def latest() -> Recording:
    """Before the first region, an empty one."""
    if _latest is None:
        empty = Recording()
        empty.finish()
        return empty
    return _latest
