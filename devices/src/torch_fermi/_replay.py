"""Skips the host's work for a small operator, by repeating the launch that it made for arguments of the same form."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from ._card import card
from ._launcher import Launch, trace
from ._memory import InParts

_MOST_FORMS = 256  # for one operator: a scalar that changes at every step makes a new form each time
_PLAIN = {bool, int, str, type(None), torch.dtype, torch.memory_format}


class _Plan(NamedTuple):
    launch: Launch
    sources: Callable[[Sequence[Any]], Sequence[Tensor]]  # picks the pointers from the arguments, then the result
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype


def _form(values: Sequence[Any]) -> tuple[Any, ...] | None:
    """All that the launch can depend on, or None if that is not known."""
    form: list[Any] = [torch.get_default_dtype()]
    for value in values:
        kind = type(value)
        if (kind is Tensor or isinstance(value, Tensor)) and not value.is_cpu:
            form += value.dtype, value.shape, value.stride(), value is values[0]
        elif kind in _PLAIN:
            form += kind, value
        elif kind is float or (kind is list and all(type(each) is int for each in value)):
            form.append(repr(value))  # 0.0 == -0.0
        else:
            return None
    return tuple(form)


def _shares_storage_with_first(args: Sequence[Any]) -> bool:
    others = [each for each in args if isinstance(each, Tensor) and each is not args[0]]
    return any(torch._C._is_alias_of(each, args[0]) for each in others)  # type: ignore[attr-defined]


def _plan(launch: Launch, pointers: Sequence[Tensor], args: Sequence[Any], result: Tensor) -> _Plan | None:
    places = {result.data_ptr(): -1}
    known = [(place, each) for place, each in enumerate(args) if isinstance(each, Tensor) and each is not result]
    for place, tensor in known:
        if (place == 0 or tensor is not args[0]) and places.setdefault(tensor.data_ptr(), place) != place:
            return None
    if any(pointer.data_ptr() not in places for pointer in pointers) or 0 in places:
        return None
    if not isinstance(args[0], Tensor) or len(pointers) < 2:  # itemgetter gives no tuple for one
        return None
    if result is not args[0] and result.untyped_storage().nbytes() != result.nbytes:
        return None
    sources = operator.itemgetter(*(places[each.data_ptr()] for each in pointers))
    return _Plan(launch, sources, tuple(result.shape), result.stride(), result.dtype)


def wrap(op: OpOverload, kernel: Callable[..., Any]) -> Callable[..., Any]:
    tags, schema = {tag.name for tag in op.tags}, op._schema
    if (
        not tags & {"pointwise", "reduction"}
        or "nondeterministic_seeded" in tags
        or [str(each.type) for each in schema.returns] != ["Tensor"]
        or str(schema.arguments[0].type) != "Tensor"
        or any(each.alias_info for each in schema.arguments[1:])
    ):
        return kernel
    in_place = schema.is_mutable
    plans: dict[object, _Plan | None] = {}

    def record(form: object, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        outer, events = trace.events, []  # type: ignore[var-annotated]
        trace.events = events
        try:
            result = kernel(*args, **kwargs)
        finally:
            trace.events = outer
            for event in events:
                trace.note(event)
        if len(plans) >= _MOST_FORMS:
            plans.clear()
        only = events[0] if len(events) == 1 and (result is args[0]) == in_place else None
        plans[form] = only and _plan(only[0], only[1], args, result)
        return result

    def call(*args: Any, **kwargs: Any) -> Any:
        form = _form((*args, *kwargs, *kwargs.values()) if kwargs else args)
        # torch refuses some overlaps between what is written and what is read, so it must see those.
        if form is None or (in_place and _shares_storage_with_first(args)):
            return kernel(*args, **kwargs)
        plan = plans.get(form)
        if plan is None:
            return kernel(*args, **kwargs) if form in plans else record(form, args, kwargs)
        launch, sources, shape, strides, dtype = plan
        device = card()
        result = args[0] if in_place else args[0].new_empty_strided(shape, strides, dtype=dtype)
        tensors = sources((*args, result))
        try:
            device.submit(launch.enqueue, device, tensors)
        except InParts:
            return kernel(*args, **kwargs)
        if trace.events is not None:
            trace.note((launch, tensors))
        return result

    return call
