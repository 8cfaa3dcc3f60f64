"""Makes a script's "cuda" mean the card. torch's own modules still see that there is no CUDA."""

import functools
import re
import sys
import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

import torch_fermi

from ._card import card

_CUDA = re.compile(r"cuda(:\d+)?")
_TAKE_DEVICE_BY_POSITION = (Tensor.to, torch.device, torch._C._nn._parse_to)
_BEFORE_CUDA_LOADER = 19


def _redirect(value: Any) -> Any:
    if isinstance(value, torch.device) and value.type == "cuda":
        return "fermi" if value.index is None else f"fermi:{value.index}"
    if isinstance(value, str) and _CUDA.fullmatch(value):
        return value.replace("cuda", "fermi")
    return value


class _Redirect(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _TAKE_DEVICE_BY_POSITION:
            return func(*map(_redirect, args), **{name: _redirect(value) for name, value in kwargs.items()})
        if "device" in kwargs:
            kwargs = {**kwargs, "device": _redirect(kwargs["device"])}
        return func(*args, **kwargs)


def _for_scripts(original: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "torch":
            return original(*args, **kwargs)
        return replacement(*map(_redirect, args), **{name: _redirect(value) for name, value in kwargs.items()})

    return call


def _to_card(tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Tensor:
    torch_fermi.set_device(_redirect(device))
    return tensor.to("fermi", non_blocking=non_blocking, **options)


def _forward_on_one_card(parallel: torch.nn.DataParallel[Any], *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(Tensor, _to_card, (args, kwargs))
    return parallel.module(*args, **kwargs)


def _properties(device: Any = None) -> SimpleNamespace:
    return SimpleNamespace(name=torch_fermi.get_device_name(device), total_memory=card().queue.memory, major=2, minor=0)


def _redirect_torch_cuda() -> None:
    same = "current_device device device_count empty_cache get_device_name get_rng_state is_available manual_seed"
    same += " manual_seed_all memory_allocated memory_reserved set_device set_rng_state synchronize"
    replacements = {name: getattr(torch_fermi, name) for name in same.split()} | {
        "get_device_capability": lambda device=None: (2, 0),
        "get_device_properties": _properties,
        "is_bf16_supported": lambda including_emulation=True: False,
        "max_memory_allocated": lambda device=None: torch.accelerator.max_memory_allocated(0),
        "reset_peak_memory_stats": lambda device=None: torch.accelerator.reset_peak_memory_stats(0),
    }
    for name, replacement in replacements.items():
        setattr(torch.cuda, name, _for_scripts(getattr(torch.cuda, name), replacement))


def _load_on_card(storage: Any, location: str) -> Any:
    return storage.to(device=torch.device("fermi", 0)) if _CUDA.fullmatch(location) else None


def _redirect_new_threads() -> None:
    """A mode holds for one thread."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_redirected(thread: threading.Thread) -> None:
        run = thread.run

        def run_redirected() -> None:
            del thread.run
            with _Redirect():
                run()

        thread.run = run_redirected  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_redirected  # type: ignore[method-assign, assignment]


def install() -> None:
    _redirect_torch_cuda()
    _redirect_new_threads()
    Tensor.cuda = _to_card  # type: ignore[method-assign, assignment]
    torch.nn.DataParallel.forward = _forward_on_one_card  # type: ignore[method-assign, assignment]
    is_cuda = _for_scripts(Tensor.is_cuda.__get__, lambda tensor: tensor.device.type == "fermi")  # type: ignore[attr-defined]
    Tensor.is_cuda = property(is_cuda)  # type: ignore[assignment]
    torch.serialization.register_package(_BEFORE_CUDA_LOADER, lambda storage: None, _load_on_card)
    torch.overrides._push_mode(_Redirect())
