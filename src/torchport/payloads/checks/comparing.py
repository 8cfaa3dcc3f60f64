"""Compares results with those recorded from official x86 PyTorch."""

import functools
import json
import math
import os
import unittest
from typing import Any, Callable, Dict, List

import torch

Cases = Dict[str, Callable[[], Any]]
_SAMPLES = 12
_TOLERANCES = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}


def numbers(*shape: int, dtype: Any = torch.float32, seed: int = 0) -> Any:
    """Between -1 and 1, or -50 and 50 for integers. Made by integer arithmetic, so the same everywhere."""
    if dtype.is_complex:
        parts = [numbers(*shape, dtype=torch.float64, seed=seed + offset) for offset in (0, 50)]
        return torch.complex(*parts).to(dtype)
    index = torch.arange(torch.Size(shape).numel(), dtype=torch.int64) + 131 * seed + 7
    whole = ((index * index * 7919 + index * 104729) % 65521 - 32760).reshape(shape)
    if dtype is torch.bool:
        return whole > 0
    return (whole.double() / 32768).to(dtype) if dtype.is_floating_point else (whole // 656).to(dtype)


def with_fixed_weights(module: Any) -> Any:
    with torch.no_grad():
        for seed, weights in enumerate(module.parameters()):
            fan_in = weights[0].numel() if weights.dim() > 1 else 4
            weights.copy_(numbers(*weights.shape, seed=seed) * math.sqrt(6 / fan_in))
    return module


def summarise(result: Any) -> List[Dict[str, Any]]:
    """Some elements of each tensor, and two sums that cover all the others."""
    if isinstance(result, (tuple, list)):
        return [summary for part in result for summary in summarise(part)]
    tensor = torch.as_tensor(result).detach().resolve_conj()
    flat = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).flatten().tolist()
    finite = [value if math.isfinite(value) else 0 for value in flat]
    sums = [sum(map(abs, finite)), sum(value * (index % 7 - 3) for index, value in enumerate(finite))]
    values = flat[:: max(1, len(flat) // _SAMPLES)] + flat[-1:]
    return [{"dtype": str(tensor.dtype)[6:], "shape": list(tensor.shape), "values": values, "sums": sums}]


def compare(actual: List[Dict[str, Any]], expected: List[Dict[str, Any]], tolerance: float = 0) -> None:
    assert len(actual) == len(expected), "{} results, not {}".format(len(actual), len(expected))
    for ours, official in zip(actual, expected):
        for key in ("dtype", "shape"):
            assert ours[key] == official[key], "{} is {}, not {}".format(key, ours[key], official[key])
        relative = tolerance or _TOLERANCES.get(official["dtype"], 0)
        typical = official["sums"][0] / max(1, torch.Size(official["shape"]).numel())
        for key, scale in (("values", typical), ("sums", official["sums"][0])):
            for got, wanted in zip(ours[key], official[key]):
                same = got == wanted or (got != got and wanted != wanted)
                near = math.isfinite(wanted) and abs(got - wanted) <= relative * max(abs(wanted), scale)
                assert same or near, "{} are {}, not {}".format(key, ours[key], official[key])


def reference_path(suite: str, version: str) -> str:
    name = "{}-{}.json".format(suite, version.split("+")[0])
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "reference", name)


def against_official(suite: str, cases: Cases, tolerances: Dict[str, float]) -> Dict[str, Callable[[], None]]:
    """`tolerances` replace the data types' own, for the cases whose names start so."""
    path = reference_path(suite, torch.__version__)

    @functools.lru_cache(None)
    def recorded() -> Any:
        if not os.path.exists(path):
            raise unittest.SkipTest("no values were recorded from official PyTorch " + torch.__version__)
        with open(path) as file:
            return json.load(file)

    def check(name: str) -> None:
        expected = recorded()[name]
        if isinstance(expected, str):
            raise unittest.SkipTest("official PyTorch {} cannot do this: {}".format(torch.__version__, expected))
        tolerance = next((value for start, value in tolerances.items() if name.startswith(start)), 0)
        compare(summarise(cases[name]()), expected, tolerance)

    return {name: functools.partial(check, name) for name in cases}
