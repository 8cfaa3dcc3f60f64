"""Convolution of any rank, as a contraction over a view of the input's windows."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..dispatch import decomposed, operator
from .products import contract
from .rules import along, per_dim, require, require_same_dtype


class Geometry(NamedTuple):
    """A plain convolution from `wide` images to `narrow` ones. A transposed one goes the other way."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int

    @property
    def letters(self) -> tuple[str, str, str]:
        """Image n, group g, channels c and m, places xyz and taps uvw, as windows, weights and results have them."""
        places, taps = "xyz"[: len(self.stride)], "uvw"[: len(self.stride)]
        return f"ngc{places}{taps}", f"gmc{taps}", f"ngm{places}"

    def windows(self, wide: Tensor, places: Sequence[int], taps: Sequence[int]) -> Tensor:
        if any(self.padding):
            wide = torch.constant_pad_nd(wide, [pad for pad in reversed(self.padding) for _ in range(2)])
        grouped = self.grouped(wide, 1)
        steps = grouped.stride()[3:]
        strides = [
            step * by for factors in (self.stride, self.dilation) for step, by in zip(steps, factors, strict=True)
        ]
        return grouped.as_strided((*grouped.shape[:3], *places, *taps), (*grouped.stride()[:3], *strides))

    def grouped(self, tensor: Tensor, dim: int) -> Tensor:
        return torch.unflatten(tensor, dim, (self.groups, tensor.size(dim) // self.groups))

    def narrow(self, wide: Tensor, weight: Tensor, places: Sequence[int]) -> Tensor:
        out = wide.new_empty(len(wide), len(weight), *places)
        windows, weights, results = self.letters
        seen = self.windows(wide, places, weight.shape[2:])
        contract(self.grouped(out, 1), results, self.grouped(weight, 0), weights, seen, windows)
        return out

    def widen(self, narrow: Tensor, weight: Tensor, places: Sequence[int]) -> Tensor:
        """The transpose of `narrow`: the reversed taps, over an image with zeros between its elements."""
        reaches = [(taps - 1) * gap for taps, gap in zip(weight.shape[2:], self.dilation, strict=True)]
        sizes = [size + 2 * pad + reach for size, pad, reach in zip(places, self.padding, reaches, strict=True)]
        spread = narrow.new_zeros(*narrow.shape[:2], *sizes)
        spots = zip(reaches, narrow.shape[2:], self.stride, strict=True)
        planes = slice(None), slice(None)
        spread[planes + tuple(slice(at, at + (size - 1) * by + 1, by) for at, size, by in spots)].copy_(narrow)
        spread = spread[planes + tuple(slice(pad, None) for pad in self.padding)]
        turned = self.grouped(weight, 0).transpose(1, 2).flip(list(range(3, weight.dim() + 1))).flatten(0, 1)
        return self._replace(stride=[1] * len(places), padding=[0] * len(places)).narrow(spread, turned, places)

    def weight_gradient(self, wide: Tensor, narrow: Tensor, weight: Tensor) -> Tensor:
        out = weight.new_empty(weight.shape)
        windows, weights, results = self.letters
        seen = self.windows(wide, narrow.shape[2:], weight.shape[2:])
        contract(self.grouped(out, 0), weights, self.grouped(narrow, 1), results, seen, windows)
        return out


def _geometry(weight: Tensor, groups: int, *settings: Sequence[int]) -> Geometry:
    stride, padding, dilation = (per_dim(setting, weight.dim() - 2) for setting in settings)
    return Geometry(stride, padding, dilation, groups)


@operator("convolution_overrideable")
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Tensor:
    require_same_dtype(x, weight, bias)
    geometry = _geometry(weight, groups, stride, padding, dilation)
    places = []
    extras = per_dim(output_padding, x.dim() - 2)
    for size, taps, by, pad, gap, extra in zip(x.shape[2:], weight.shape[2:], *geometry[:3], extras, strict=True):
        span = (taps - 1) * gap + 1
        require(extra < max(by, gap), "output padding must be smaller than either stride or dilation")
        places.append((size - 1) * by - 2 * pad + span + extra if transposed else (size + 2 * pad - span) // by + 1)
    require(min(places) > 0, f"Calculated output size {places} is too small")
    out = (geometry.widen if transposed else geometry.narrow)(x, weight, places)
    return out if bias is None else out.add_(along(1, bias, out))


@operator("convolution_backward_overrideable")
def convolve_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    _output_padding: list[int],
    groups: int,
    wanted: list[bool],
) -> tuple[Tensor | None, ...]:
    geometry = _geometry(weight, groups, stride, padding, dilation)
    wide, narrow = (grad, x) if transposed else (x, grad)
    return (
        (geometry.narrow if transposed else geometry.widen)(grad, weight, x.shape[2:]) if wanted[0] else None,
        geometry.weight_gradient(wide, narrow, weight) if wanted[1] else None,
        grad.sum([0, *range(2, grad.dim())]) if wanted[2] else None,
    )


decomposed("im2col col2im")
