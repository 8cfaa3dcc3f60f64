"""How much one kernel may do. A display's watchdog ends a kernel after a few seconds.

The budgets are modelled on the slowest Fermi cards (48 cores, 14 GB/s), and were not measured on one.
"""

import torch

from torchport_devices.backend import Unsupported

STEPS = 2**24  # items times the turns of each one's loops: half a second, if every turn has three scattered accesses
ITEM_STEPS = 2**21  # a lone item waits half a microsecond for each turn's memory, so these take a second
DEPTH = 2**16  # of a matrix product, all of which one work-group walks
_WARP = 32


def multiply_adds(dtype: torch.dtype) -> int:
    """A tenth of a second, at a seventh of the peak rate."""
    return 2**28 if dtype == torch.float64 else 2**30


def items_at_once(steps: int) -> int:
    if steps > ITEM_STEPS:
        raise Unsupported(
            f"one thread would take {steps} steps, and a display's watchdog allows {ITEM_STEPS}; work in smaller parts"
        )
    return max(STEPS // steps // _WARP, 1) * _WARP
