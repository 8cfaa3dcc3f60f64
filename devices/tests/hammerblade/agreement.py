"""Runs a function on the device and on the CPU."""

import torch
from torch.utils._pytree import tree_leaves

from opinfo import copied_to


def assert_agrees(function, *arguments, tolerance=1e-4):
    actual, expected = (function(*copied_to(device, arguments)) for device in ("hammerblade", "cpu"))
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert ours.is_hammerblade
        assert ours.layout == theirs.layout
        limits = {"rtol": tolerance, "atol": tolerance} if theirs.is_floating_point() else {}
        torch.testing.assert_close(ours.cpu().to_dense(), theirs.to_dense(), equal_nan=True, **limits)


def with_gradients(function):
    def run(*arguments):
        inputs = [each.requires_grad_() for each in arguments if each.is_floating_point()]
        result = function(*arguments)
        return result, torch.autograd.grad(result.to_dense().sin().sum(), inputs)

    return run
