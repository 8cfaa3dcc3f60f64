"""Sparse tensors in COO form: their own upkeep, and elementwise arithmetic."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import shim
from ..dispatch import SPARSE, operator
from ..loops import launch
from .rules import broadcast_shape, require
from .sorting import runs_of

# These handle the indices and the values only as whole dense tensors, through other operators.
shim.borrow("_to_sparse")
shim.borrow(
    """_sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors empty.memory_format empty_like clone copy_
    copy_sparse_to_sparse_ resize_as_sparse_ sparse_resize_ sparse_resize_and_clear_ zero_ zeros.out _indices _values
    indices values _nnz sparse_dim dense_dim _dimI _dimV is_coalesced _coalesced_ _to_dense _to_sparse
    _to_sparse.sparse_dim permute unsqueeze add.Tensor add_.Tensor sub.Tensor sub_.Tensor sub.out mul.Tensor mul_.Tensor
    div.Tensor div_.Tensor div.out pow.Tensor_Scalar sum sum.dim_IntList any isnan relu relu_ threshold_backward""",
    sparse=True,
)
for _name in ("abs", "ceil", "expm1", "floor", "log1p", "neg", "round", "sgn", "sign", "sin", "sqrt", "tanh", "trunc"):
    shim.borrow(f"{_name} {_name}_ {_name}.out", sparse=True)


def assembled(indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, list(shape), is_coalesced=is_coalesced, check_invariants=False)


@operator("_to_sparse.sparse_dim")
def from_dense(x: Tensor, sparse_dim: int) -> Tensor:
    require(min(x.dim(), 1) <= sparse_dim <= x.dim(), f"sparse_dim must be from 1 to {x.dim()}, but is {sparse_dim}")
    present = (x != 0).any(tuple(range(sparse_dim, x.dim())))
    indices = present.nonzero().t().contiguous()
    return assembled(indices, x[tuple(indices)] if sparse_dim else x.expand(indices.size(1)).clone(), x.shape, True)


def _keys(x: Tensor) -> Tensor:
    """Each entry's place in row-major order."""
    keys = x._indices().new_zeros(x._nnz())
    for index, size in zip(x._indices(), x.shape, strict=False):
        failure = RuntimeError(f"an index of the sparse tensor is out of bounds for its size {list(x.shape)}")
        body = "REQUIRE(*index >= 0 && *index < n); *out = *out * n + *index;"
        launch(body, keys.shape, failure, out=keys, index=index, n=size)
    return keys


@operator("_coalesce", key=SPARSE)
def coalesce(x: Tensor) -> Tensor:
    keys, order = _keys(x).sort(stable=True)
    starts, runs = runs_of(keys)
    values = x._values().index_select(0, order)
    if len(starts) < len(keys):
        values = values.new_zeros(len(starts), *values.shape[1:]).index_add_(0, runs, values)
    return assembled(x._indices().index_select(1, order[starts]), values, x.shape, True)


def _values_at(x: Tensor, pattern: Tensor) -> Tensor:
    """The elements of `x` at the entries of a sparse tensor."""
    if not x.is_sparse:
        dense = x.to(pattern.device).expand(pattern.shape)
        return dense[tuple(pattern._indices())] if pattern.sparse_dim() else dense.expand(pattern._values().shape)
    require(x.sparse_dim() == pattern.sparse_dim(), "expected sparse tensors with the same number of sparse dimensions")
    x, wanted = x.coalesce(), _keys(pattern)
    keys = torch.cat([_keys(x), wanted.new_full((1,), -1)])
    found = torch.searchsorted(keys[:-1], wanted)
    values = torch.cat([x._values(), x._values().new_zeros(1, *x._values().shape[1:])])
    return values[torch.where(keys[found] == wanted, found, x._nnz())]


def _require_same_shape(a: Tensor, b: Tensor) -> None:
    require(a.shape == b.shape, f"expected operands of the same size, but got {list(a.shape)} and {list(b.shape)}")


@operator("sparse_mask", key=SPARSE)
def mask(x: Tensor, pattern: Tensor) -> Tensor:
    _require_same_shape(x, pattern)
    return assembled(pattern._indices().clone(), _values_at(x, pattern), x.shape, pattern.is_coalesced())


@operator("_sparse_mask_projection", key=SPARSE)
def project(x: Tensor, pattern: Tensor, count_repeats: bool) -> Tensor:
    """The entries of `x`, zeroed where the pattern has none."""
    ones = torch.ones_like(pattern._values(), dtype=torch.int64)
    matches = _values_at(assembled(pattern._indices(), ones, pattern.shape, pattern.is_coalesced()), x)
    values = x._values() * (matches if count_repeats else matches > 0)
    return assembled(x._indices().clone(), values, x.shape, x.is_coalesced())


@operator("add.out", key=SPARSE)
def add(a: Tensor, b: Tensor, alpha: float, out: Tensor) -> Tensor:
    require(b.is_sparse, "add(sparse, dense) is not supported. Use add(dense, sparse) instead.")
    require(a.device == b.device, f"Expected all tensors to be on the same device, but got {a.device} and {b.device}")
    _require_same_shape(a, b)
    require(torch.can_cast(b.dtype, out.dtype), f"Can't convert result type {b.dtype} to output {out.dtype}")
    terms = b._values().to(out.dtype)
    terms = terms if alpha == 1 else terms * alpha
    if not a.is_sparse:
        out.resize_(a.shape).copy_(a)
        if not b.sparse_dim():
            return out.add_(terms.sum(0))
        return out.index_put_(tuple(b._indices()), terms, accumulate=True)
    indices, values = torch.cat([a._indices(), b._indices()], 1), torch.cat([a._values().to(out.dtype), terms])
    total = assembled(indices, values, a.shape, False)
    return _store(total.coalesce() if a.is_coalesced() and b.is_coalesced() else total, out)


def _store(result: Tensor, out: Tensor) -> Tensor:
    out.sparse_resize_and_clear_(result.shape, result.sparse_dim(), result.dense_dim())
    return out.copy_(result)


@operator("mul.out", key=SPARSE)
def multiply(a: Any, b: Any, out: Tensor) -> Tensor:
    if not (isinstance(a, Tensor) and a.is_sparse):
        a, b = b, a
    if isinstance(b, Tensor) and b.is_sparse:
        _require_same_shape(a, b)
    require(broadcast_shape(a, b) == a.shape, "the dense operand must broadcast to the size of the sparse one")
    factors = _values_at(b, a) if isinstance(b, Tensor) and (b.dim() or b.is_sparse) else b
    return _store(assembled(a._indices().clone(), a._values() * factors, a.shape, a.is_coalesced()), out)
