"""Registers Python functions as the device's operators, and derives their other forms.

A function gets every argument of the schema by position, defaults filled in.
"""

import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._ops import OpOverload

from . import fallback
from .backend import Unsupported

Function = TypeVar("Function", bound=Callable[..., Any])
DENSE, SPARSE = "PrivateUse1", "SparsePrivateUse1"
_SHAPE_RULES = torch._C.DispatchKey.CompositeExplicitAutogradNonFunctional

library = torch.library.Library("aten", "IMPL")


class _Call(threading.local):
    outermost: str | None = None
    outputs_prepared = False


_call = _Call()


def current_operator() -> str | None:
    """The outermost of the device's operators that this thread is in."""
    return _call.outermost


def find(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def _install(op: OpOverload, kernel: Callable[..., Any], key: str = DENSE) -> None:
    name = op._schema.name

    def enter(*args: Any, **kwargs: Any) -> Any:
        if _call.outermost:
            return kernel(*args, **kwargs)
        _call.outermost = name
        try:
            return kernel(*args, **kwargs)
        except Unsupported as reason:
            return fallback.run(op, args, kwargs, str(reason))
        finally:
            _call.outermost, _call.outputs_prepared = None, False

    library.impl(op, enter, key)


def install_fallback() -> torch.library.Library:
    def missing(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
        _call.outputs_prepared = False
        if _call.outermost:
            raise Unsupported(f"it needs {op.name()}, which the device lacks")
        return fallback.run(op, args, kwargs, "the device lacks this operator")

    everything = torch.library.Library("_", "IMPL")
    for key in (DENSE, SPARSE):
        everything.fallback(missing, key)
    return everything


def _by_position(op: OpOverload, function: Callable[..., Any]) -> Callable[..., Any]:
    defaults = [(argument.name, argument.default_value) for argument in op._schema.arguments]

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, *(kwargs.get(name, default) for name, default in defaults[len(args) :]))

    return call


def _inputs(op: OpOverload) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in op._schema.arguments if not argument.is_out]


def _outputs(op: OpOverload) -> list[str]:
    return [argument.name for argument in op._schema.arguments if argument.is_out]


def _forms(op: OpOverload, suffix: str = "") -> Iterator[OpOverload]:
    """The overloads with the same inputs as `op`: its own and `out=`, or with the suffix "_", in place."""
    packet = getattr(torch.ops.aten, op._opname + suffix, None)
    for overload in torch._C._jit_get_operation(f"aten::{op._opname}{suffix}")[1] if packet else ():
        form = getattr(packet, overload or "default")
        if _inputs(form) == _inputs(op) and torch._C._dispatch_has_kernel(form.name()):
            yield form


def resize_output(out: Tensor, shape: torch.Size) -> None:
    if out.shape != shape:
        if out.numel():
            warnings.warn(f"An output with one or more elements was resized to {list(shape)}.", stacklevel=2)
        out.resize_(shape)


def check_output(out: Tensor, dtype: torch.dtype) -> None:
    if not torch.can_cast(dtype, out.dtype):
        raise RuntimeError(f"result type {dtype} can't be cast to the desired output type {out.dtype}")
    if 0 in out.stride() and torch._debug_has_internal_overlap(out) == 1:
        raise RuntimeError("more than one element of the written-to tensor refers to a single memory location")


def _through_copy(functional: OpOverload, names: list[str]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        outs = tuple(kwargs.pop(name) for name in names)
        results = functional(*args, **kwargs)
        for out, result in zip(outs, results if len(outs) > 1 else [results], strict=True):
            if out.device != result.device:
                raise RuntimeError(f"Expected out tensor to have device {result.device}, but got {out.device}")
            check_output(out, result.dtype)
            resize_output(out, result.shape)
            out.copy_(result)
        return outs if len(outs) > 1 else outs[0]

    return call


def operator(*names: str, key: str = DENSE) -> Callable[[Function], Function]:
    """The function is the whole operator. A dense one's `out=` form copies from it."""

    def register(function: Function) -> Function:
        for op in map(find, names):
            _install(op, _by_position(op, function), key)
            for form in _forms(op) if key == DENSE and not _outputs(op) else ():
                if _outputs(form) and not form.has_kernel_for_dispatch_key("CompositeExplicitAutograd"):  # type: ignore[arg-type]
                    _install(form, _through_copy(op, _outputs(form)))
        return function

    return register


def _with_torch_shape_rules(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    _call.outputs_prepared = True
    return op._op_dk(_SHAPE_RULES, *args, **kwargs)


def structured(name: str) -> Callable[[Function], Function]:
    """The function only fills outputs, given last, after torch's own rules have checked the inputs and made them."""

    def register(function: Function) -> Function:
        op = find(name)
        out_form = next(form for form in _forms(op) if _outputs(form))
        names = _outputs(out_form)
        fill, copy = _by_position(out_form, function), _through_copy(op, names)

        def call(*args: Any, **kwargs: Any) -> Any:
            if not _call.outputs_prepared:
                return copy(*args, **kwargs)
            _call.outputs_prepared = False
            fill(*args, **kwargs)
            return tuple(kwargs[name] for name in names) if len(names) > 1 else kwargs[names[0]]

        _install(out_form, call)
        for form in (op, *_forms(op, "_")):
            if form.has_kernel_for_dispatch_key(_SHAPE_RULES):
                _install(form, functools.partial(_with_torch_shape_rules, form))
        return function

    return register


def decomposed(names: str) -> None:
    """Serves operators with torch's own definitions of them in terms of simpler ones."""
    for name in names.split():
        op = find(name)
        definition = torch._decomp.decomposition_table[op]
        _install(op, definition)
        for form in _forms(op):
            if _outputs(form) and not form.has_kernel_for_dispatch_key("CompositeExplicitAutograd"):  # type: ignore[arg-type]
                _install(form, _through_copy(op, _outputs(form)))
