"""Rules for shapes and types that several families of operators share."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from ..backend import Unsupported

_BY_WIDTH = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def bits_of(tensor: Tensor) -> Tensor:
    """The elements as integers of their width, so that one kernel moves every type that is so wide."""
    if tensor.itemsize not in _BY_WIDTH:
        raise Unsupported(f"it does not compute in {tensor.dtype}")
    return tensor.view(_BY_WIDTH[tensor.itemsize])


def broadcast_shape(*operands: object) -> torch.Size:
    shapes = (operand.shape for operand in operands if isinstance(operand, Tensor))
    return functools.reduce(torch._C._infer_size, shapes)


def broadcast_output(dtype: torch.dtype, *operands: object) -> Tensor:
    """An empty result, laid out as the first operand on the device that has its shape."""
    shape = broadcast_shape(*operands)
    tensors = [operand for operand in operands if isinstance(operand, Tensor) and not operand.is_cpu]
    model = next((tensor for tensor in tensors if tensor.shape == shape), None)
    return tensors[0].new_empty(shape, dtype=dtype) if model is None else torch.empty_like(model, dtype=dtype)


def laid_out(tensor: Tensor, layout: Sequence[tuple[int, int]]) -> Tensor:
    """A view with a dimension for each size and stride."""
    return tensor.as_strided([size for size, _ in layout], [stride for _, stride in layout])


def share_storage(a: Tensor, b: Tensor) -> bool:
    return bool(torch._C._is_alias_of(a, b))  # type: ignore[attr-defined]


def wrap_dim(dim: int, tensor: Tensor) -> int:
    rank = max(tensor.dim(), 1)
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    return dim % rank


def wrap_dims(dims: Sequence[int], tensor: Tensor) -> list[int]:
    wrapped = [wrap_dim(dim, tensor) for dim in dims]
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"a dim appears multiple times in the list of dims {list(dims)}")
    return wrapped if tensor.dim() else []


def with_a_dim(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() else tensor.unsqueeze(0)


def per_dim(values: Sequence[int], rank: int) -> list[int]:
    return list(values) * rank if len(values) == 1 else list(values)


def along(dim: int, values: Tensor, like: Tensor) -> Tensor:
    """A vector, viewed so that it broadcasts along one dimension of `like`."""
    return values.reshape([values.numel() if each == dim else 1 for each in range(like.dim())])


def require(condition: object, message: str, error: type[Exception] = RuntimeError) -> None:
    if not condition:
        raise error(message)


def require_floats(*tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and not tensor.is_floating_point():
            raise Unsupported(f"it takes floating-point tensors, not {tensor.dtype}")


def require_same_dtype(first: Tensor, *others: Tensor | None) -> None:
    for other in others:
        if other is not None and other.dtype != first.dtype:
            raise RuntimeError(f"expected tensors of the same dtype, but got {first.dtype} and {other.dtype}")
