"""Float32 kernels that a build may replace for speed, against float64 on seeded shapes."""

import itertools
import math
import platform
import random
from typing import Any, Callable, List

import torch
from torch.nn import functional

from .comparing import numbers

_DENORMAL = 2.0**-140
_ODD = [0.0, -0.0, _DENORMAL, -_DENORMAL, math.inf, -math.inf, math.nan, -math.nan, 6.0, 6.5, -1.0, 2.0**-126, 0.5]


def _assert_near(ours: Any, exact: Any, case: object) -> None:
    assert ours.shape == exact.shape and ours.is_contiguous(), case
    assert (ours.double() - exact).abs().max() <= 1e-5 * max(1, exact.abs().max()), case


def _assert_exact(ours: Any, exact: Any, case: object) -> None:
    assert torch.allclose(ours.double(), exact.to(ours.dtype).double(), 0, 0, equal_nan=True), case


def check_convolutions() -> None:
    choose = random.Random(0).choice
    for _ in range(150):
        groups, inputs, outputs = choose([1, 1, 2, 5]), choose([1, 1, 3, 37]), choose([1, 2, 4, 7, 70])
        kernel, stride, padding, dilation = (
            [choose(each), choose(each)] for each in ([1, 2, 3], [1, 1, 2, 5], [0, 1, 3], [1, 1, 2])
        )
        size = [(k - 1) * d + choose([1, 4, 7, 14]) for k, d in zip(kernel, dilation)]
        picture = numbers(choose([1, 2]), groups * inputs, *size)
        weight, bias = numbers(groups * outputs, inputs, *kernel, seed=1), choose([None, numbers(groups * outputs)])
        rest = (stride, padding, dilation, groups)
        exact = functional.conv2d(picture.double(), weight.double(), None if bias is None else bias.double(), *rest)
        _assert_near(functional.conv2d(picture, weight, bias, *rest), exact, (picture.shape, weight.shape, rest))


def check_convolutions_that_end_in_each_size_of_tile() -> None:
    for outputs, pixels in itertools.product(range(2, 17), (8, 16, 17, 33, 49, 97)):
        picture, weight = numbers(1, 5, 1, pixels), numbers(outputs, 5, 1, 1, seed=1)
        exact = functional.conv2d(picture.double(), weight.double())
        _assert_near(functional.conv2d(picture, weight), exact, (outputs, pixels))


def check_the_gradients_of_convolutions() -> None:
    choose = random.Random(0).choice
    cases: List[Any] = [(1, 3, 7, [3, 3], 1, 1, 1, [40, 41]), (1, 2, 270, [1, 1], 2, 0, 1, [7, 8])]
    cases += [(3, 2, 5, [3, 2], 2, 1, 1, [23, 27]), (2, 1, 1, [3, 3], 1, 1, 1, [11, 13])]
    for _ in range(40):
        kernel, stride, padding, dilation = (
            [choose(each), choose(each)] for each in ([1, 2, 3], [1, 2, 3], [0, 1, 4], [1, 1, 2])
        )
        size = [(k - 1) * d + choose([1, 4, 7]) for k, d in zip(kernel, dilation)]
        channels = choose([1, 1, 3]), choose([1, 3, 13]), choose([1, 4, 50])
        cases.append((*channels, kernel, stride, padding, dilation, size))
    for groups, inputs, outputs, kernel, stride, padding, dilation, size in cases:
        parts = numbers(2, groups * inputs, *size), numbers(groups * outputs, inputs, *kernel, seed=1)
        gradients = []
        for dtype in (torch.float32, torch.float64):
            leaves = [each.detach().to(dtype).requires_grad_() for each in (*parts, numbers(groups * outputs))]
            result = functional.conv2d(*leaves, stride, padding, dilation, groups)
            gradients.append(torch.autograd.grad(result, leaves, numbers(*result.shape, seed=2).to(dtype)))
        for ours, exact in zip(*gradients):
            _assert_near(ours, exact, (parts[0].shape, parts[1].shape, stride, padding, dilation))


def check_depthwise_convolutions_of_mobile_networks() -> None:
    choose = random.Random(0).choice
    for size, stride, _ in itertools.product((3, 5), (1, 2), range(10)):
        picture = numbers(2, 3, *(size + stride * choose([2, 3, 4, 9]) + choose([0, 1]) for _ in "yx"))
        weight = numbers(3 * choose([1, 2]), 1, size, size, seed=1)
        bias, rest = numbers(len(weight)), (stride, [choose([0, 1, 2]) for _ in "yx"], 1, 3)
        exact = functional.conv2d(picture.double(), weight.double(), bias.double(), *rest)
        _assert_near(functional.conv2d(picture, weight, bias, *rest), exact, (picture.shape, weight.shape, rest))


def check_depthwise_convolutions_with_rows_of_each_length() -> None:
    weight = numbers(4, 1, 3, 3, seed=1)
    for width, stride, dilation in itertools.product((*range(1, 20), 70), (1, 2, 3), (1, 2)):
        picture, rest = numbers(2, 2, 3, width), (None, stride, dilation, dilation, 2)
        exact = functional.conv2d(picture.double(), weight.double(), *rest)
        _assert_near(functional.conv2d(picture, weight, *rest), exact, (width, stride, dilation))


def check_products_with_one_row_or_column_ignore_what_their_output_held() -> None:
    """OpenBLAS gives these to other kernels, which must not scale a NaN by zero."""
    for dtype, size, turned in itertools.product((torch.float32, torch.float64), (3, 70, 301), (False, True)):
        square = (numbers(size, size).t() if turned else numbers(size, size)).to(dtype)
        row = numbers(size, 2, seed=1).to(dtype)[:, :1].t()
        for left, right in ((row, square), (row.contiguous(), square), (square, row.t())):
            exact = (left.double()[:, :, None] * right.double()).sum(1)
            ours = torch.mm(left, right, out=torch.full(exact.shape, math.nan, dtype=dtype))
            _assert_near(ours, exact, (dtype, left.shape, left.stride(), right.stride()))


def check_convolutions_of_views_and_of_one_dimension() -> None:
    for groups in (1, 8):
        signal, weight = numbers(2, 8, 600)[:, :, ::2], numbers(8, 8 // groups, 10, seed=1)[:, :, ::2]
        bias = numbers(16)[::2]
        exact = functional.conv1d(signal.double(), weight.double(), bias.double(), padding=2, groups=groups)
        _assert_near(functional.conv1d(signal, weight, bias, padding=2, groups=groups), exact, groups)


def check_a_convolution_notices_a_weight_that_changed_behind_its_back() -> None:
    for groups in (1, 8):
        layer, picture = torch.nn.Conv2d(8, 8, 3, groups=groups, bias=False), numbers(1, 8, 9, 9)
        with torch.no_grad():
            before = layer(picture)
            layer.weight.data.mul_(2)
            assert torch.equal(layer(picture), 2 * before)


def check_max_pooling_with_its_indices() -> None:
    choose = random.Random(0).choice
    for _ in range(100):
        kernel, stride, dilation = choose([1, 2, 3, 5]), choose([1, 2, 3]), choose([1, 1, 2])
        picture = numbers(2, 3, choose([9, 10]), choose([9, 16, 31])).mul(4).round()
        picture.view(-1)[5::53], picture[0, 1] = math.nan, -math.inf
        case = (kernel, stride, choose([0, kernel // 2]), dilation, choose([False, True]), True)
        (ours, ours_at), (exact, exact_at) = (
            functional.max_pool2d(each, *case) for each in (picture, picture.double())
        )
        assert torch.equal(ours_at, exact_at), case
        _assert_exact(ours, exact, case)


def check_batch_normalisation() -> None:
    for width in range(2, 24):
        parts = [
            numbers(2, 3, 3, width),
            numbers(3),
            numbers(3, seed=1).abs() + 1,
            numbers(3, seed=2),
            numbers(3, seed=3),
        ]
        _assert_near(functional.batch_norm(*parts), functional.batch_norm(*(each.double() for each in parts)), width)


def check_clamping_keeps_denormals_and_nans() -> None:
    values, bounds = torch.tensor(_ODD * 5), (0.0, _DENORMAL, -_DENORMAL, -1.0, 6.0)
    for low, high in [(low, high) for low in bounds for high in (*bounds, None)]:
        _assert_exact(values.clamp(low, high), values.double().clamp(low, high), (low, high))
    _assert_exact(values.relu(), values.double().relu(), "relu")


def check_arithmetic_comparisons_and_copies_keep_denormals() -> None:
    tiny = torch.full((67,), _DENORMAL)
    for result, times in ((tiny + tiny, 2), (tiny * 4, 4), (tiny / 2, 0.5), (-tiny, -1), (tiny.clone(), 1)):
        assert result.tolist() == [_DENORMAL * times] * 67, times
    assert (tiny > 0).all() and (tiny != 0).all()


def check_one_denormal_among_many_numbers_is_kept() -> None:
    """Vector code may work in blocks, and do one again. Each result is exact in float64, and so is rounded once."""
    operators: List[Callable[[Any, Any], Any]] = [
        torch.add,
        torch.mul,
        torch.div,
        torch.maximum,
        torch.minimum,
        lambda x, y: x.clone().sub_(y),
        lambda x, y: x.clone().mul_(0.25),
        lambda x, y: x.clone().gt_(y),
        lambda x, y: torch.addcmul(y, x, x.new_tensor(2.0)),
        lambda x, y: functional.threshold(x, 0.0, -1.0),
        lambda x, y: functional.leaky_relu(x, 0.5),
        lambda x, y: x.abs().sign(),
        lambda x, y: x.clamp(max=y),
        lambda x, y: functional.hardshrink(x, 0.0),
        lambda x, y: torch.stack([x, y]).amax(0),
        lambda x, y: torch.stack([x, y]).amin(0),
    ]
    for dtype, place, index in itertools.product(
        (torch.float32, torch.bfloat16), (0, 1500, 2490), range(len(operators))
    ):
        x, y = (2.0 ** (torch.arange(2500) % period).to(dtype) for period in (5, 3))
        x[place], y[place], x[place + 1], y[place + 1] = 2.0**-128, 2.0**-130, 2.0**-125, 2.0**-4
        _assert_exact(operators[index](x, y), operators[index](x.double(), y.double()), (dtype, place, index))


def check_reductions_keep_denormals() -> None:
    tiny, small = torch.full((70, 45), _DENORMAL), torch.full((3, 64), 2.0**-47)
    tiny[33] *= 3
    for reduce, dimension in itertools.product((torch.sum, torch.amax, torch.amin), (0, 1, (0, 1))):
        _assert_exact(reduce(tiny, dimension), reduce(tiny.double(), dimension), (reduce.__name__, dimension))
    assert (tiny.max().item(), tiny.min().item()) == (3 * _DENORMAL, _DENORMAL)
    assert small.prod(0).tolist() == [2.0**-141] * 64
    assert torch.full((64,), 2.0**-70).norm().item() == 2.0**-67
    assert torch.arange(0, 2.0**-120, 2.0**-130)[-1].item() == 1023 * 2.0**-130


def check_division_and_square_roots_are_exact() -> None:
    x, y = (torch.cat([numbers(999, seed=seed), torch.tensor(_ODD).roll(seed)]).roll(500) for seed in (1, 2))
    _assert_exact(x / y, x.double() / y.double(), "div")
    _assert_exact(x.reciprocal(), x.double().reciprocal(), "reciprocal")
    # MKL's square root, which official wheels for x86 use, is not always the nearest float.
    if not torch.backends.mkl.is_available():
        _assert_exact(x.sqrt(), x.double().sqrt(), "sqrt")


def check_exp_tanh_and_erf_over_their_whole_range() -> None:
    edges = torch.tensor([*_ODD, 88.7228, 88.7229, -87.34, -103.9, -104.1, 1e30, -1e30])
    x = torch.cat([edges, numbers(2000) * 110, numbers(2000, seed=1) * 5, numbers(500).pow(15)])
    for function in (torch.exp, torch.tanh, torch.erf):
        # PyTorch's own vector erf, which 32-bit Arm lacks, is good only to six decimal places.
        slack = 1e-6 if function is torch.erf and platform.machine() != "armv7l" else 2.0**-149
        exact = function(x.double()).float().double()
        assert torch.allclose(function(x).double(), exact, 3 * 2.0**-23, slack, equal_nan=True), function.__name__
