"""An emulated HammerBlade manycore as a PyTorch device. Importing this module makes it `torch.hammerblade`."""

import sys

from torchport_devices import device_module as _common
from torchport_devices import registration as _registration
from torchport_devices.artifacts import CompileError
from torchport_devices.device_module import (
    current_device,
    device,
    device_count,
    get_rng_state,
    is_available,
    manual_seed,
    memory_allocated,
    set_device,
    set_rng_state,
    synchronize,
)

from ._backend import HammerBlade as _HammerBlade
from ._machine import HammerBladeError, check_error
from ._machine import machine as _mesh

# torch.manual_seed looks for these two.
manual_seed_all = manual_seed
_is_in_bad_fork = _common.is_in_bad_fork

_registration.register(_HammerBlade(), sys.modules[__name__])
