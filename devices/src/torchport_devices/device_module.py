"""The calls that torch expects of every `torch.<device>` module."""

import contextlib
import functools

import torch

from . import backend

Device = torch.device | str | int | None


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    name = backend.active().name
    named = torch.device(name, max(device or 0, 0)) if device is None or isinstance(device, int) else device
    if str(named) not in (name, f"{name}:0"):
        raise ValueError(f"Expected {name}:0, the only such device, but got {named}.")


def device(device: Device) -> contextlib.AbstractContextManager[None]:
    set_device(device)
    return contextlib.nullcontext()


def synchronize(device: Device = None) -> None:
    """Every operator has finished when it returns, so there is nothing to wait for."""
    set_device(device)


def memory_allocated(device: Device = None) -> int:
    set_device(device)
    return torch.accelerator.memory_allocated(0)


@functools.cache
def default_generator() -> torch.Generator:
    return torch.Generator(backend.active().name).manual_seed(torch.initial_seed())


def manual_seed(seed: int) -> None:
    default_generator().manual_seed(seed)


def get_rng_state(device: Device = None) -> torch.Tensor:
    return default_generator().get_state()


def set_rng_state(state: torch.Tensor, device: Device = None) -> None:
    default_generator().set_state(state)


def get_amp_supported_dtype() -> list[torch.dtype]:
    """With none, `torch.autocast` warns and does nothing."""
    return []


def is_in_bad_fork() -> bool:
    return False
