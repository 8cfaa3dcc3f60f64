"""Embeddings and recurrent cells."""

import torch
from torch import Tensor

from ..dispatch import differentiable, operator
from .rules import require

_SUM, _MEAN, _MAX = range(3)


@operator("embedding_dense_backward")
def embedding_backward(grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool) -> Tensor:
    indices, grad = indices.reshape(-1), grad.reshape(indices.numel(), grad.size(-1))
    out = grad.new_zeros(rows, grad.size(-1)).index_add_(0, indices, grad)
    if by_frequency:
        out /= indices.bincount(minlength=rows).clamp_min_(1).unsqueeze(1)
    if padding >= 0:
        out[padding].zero_()
    return out


@operator("embedding_renorm_")
def embedding_renorm(weight: Tensor, indices: Tensor, most: float, order: float) -> Tensor:
    indices = indices.reshape(-1)
    return weight.index_put_((indices,), weight[indices].renorm(order, 0, most))


@differentiable("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    shares: Tensor | None,
    ends_with_total: bool,
    padding: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    require(not len(offsets) or offsets[0] == 0, "offsets[0] has to be 0: the first bag starts at the beginning")
    require(not len(offsets) or offsets[-1] <= len(indices), "offsets[-1] can not be greater than input's length")
    count = len(offsets) - ends_with_total
    bags = torch.searchsorted(offsets, torch.arange(len(indices), device=weight.device), right=True) - 1
    # What counts for nothing goes to a bag past the last.
    bags = torch.where((indices == padding) | (bags < 0), count, bags)
    rows = torch.embedding(weight, indices, padding, by_frequency, sparse)
    rows = rows if shares is None else rows * shares.unsqueeze(1)
    sizes = bags.new_zeros(count + 1).index_add_(0, bags, torch.ones_like(bags))[:count]
    out = rows.new_zeros(count + 1, rows.size(1))
    if mode == _MAX:
        out = out.scatter_reduce(0, bags.unsqueeze(1).expand(rows.shape), rows, "amax", include_self=False)[:count]
    else:
        out = out.index_add(0, bags, rows)[:count]
    return out / sizes.clamp_min(1).unsqueeze(1) if mode == _MEAN else out.clone(), bags, sizes, sizes.new_empty(0)


def _gates(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@differentiable("_thnn_fused_lstm_cell")
def lstm_cell(
    from_input: Tensor, from_state: Tensor, cell: Tensor, input_bias: Tensor | None, state_bias: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    admit, keep, candidate, emit = (_gates(from_input, input_bias) + _gates(from_state, state_bias)).chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


@differentiable("_thnn_fused_gru_cell")
def gru_cell(
    from_input: Tensor, from_state: Tensor, state: Tensor, input_bias: Tensor | None, state_bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    inputs, states = _gates(from_input, input_bias).chunk(3, 1), _gates(from_state, state_bias).chunk(3, 1)
    reset, keep = (inputs[0] + states[0]).sigmoid(), (inputs[1] + states[1]).sigmoid()
    return torch.lerp((inputs[2] + reset * states[2]).tanh(), state, keep), state.new_empty(0)
