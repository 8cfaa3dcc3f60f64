"""The report that a card's owner sends us: what the card is, whether it agrees with the CPU, and how fast it trains."""

import importlib.metadata
import platform
import statistics
import time

import torch
from torch import Tensor, nn

from . import _limits
from ._card import card
from ._check_cases import CASES, Case

_BATCH = 64


def _results(case: Case, device: str) -> list[Tensor | None]:
    """The output, and each input's gradient."""
    random = torch.Generator().manual_seed(0)
    floating = case.dtype.is_floating_point
    inputs = [torch.randn(shape, generator=random) * (1 if floating else 30) for shape in case.shapes]
    inputs = [each.to(case.dtype).to(device).requires_grad_(floating) for each in inputs]
    output = case.function(*inputs)
    if output.requires_grad:
        output.backward(torch.randn(output.shape, generator=random).to(output))
    return [None if each is None else each.detach().cpu() for each in (output, *(each.grad for each in inputs))]


def compare(case: Case) -> str | None:
    """What went wrong, if anything did."""
    tolerance = 1e-9 if case.dtype == torch.float64 else 1e-4 if case.dtype == torch.float32 else 0
    try:
        torch.testing.assert_close(_results(case, "fermi"), _results(case, "cpu"), rtol=tolerance, atol=5 * tolerance)
    except (AssertionError, RuntimeError) as error:
        return " ".join(str(error).split())
    return None


def _seconds_a_step(device: str) -> float:
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10)),
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    images, labels = torch.randn(_BATCH, 1, 28, 28), torch.arange(_BATCH) % 10
    times = []
    for _ in range(4):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])  # the first compiles kernels


def _describe() -> dict[str, str]:
    queue = card().queue
    packages = ("torchport-devices", "torch", "pyopencl", "numpy")
    return queue.description | {
        "memory": f"{queue.memory // _limits.MIB} MiB, at most {queue.largest_buffer // _limits.MIB} MiB a buffer",
        "host": f"{platform.platform()}, {torch.backends.cpu.get_cpu_capability()}, Python {platform.python_version()}",
        "packages": ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages),
    }


def report() -> bool:
    """Prints the report as it goes, so that a driver's crash still leaves most of it. Returns whether all is well."""
    torch.manual_seed(0)
    print("torch_fermi report, format 1")
    for name, value in _describe().items():
        print(f"{name + ':':10}{value}")
    print("\nOperators against the CPU, forward and backward (the first run compiles their kernels):")
    failures = 0
    for name, case in CASES.items():
        print(f"  {name:24}", end="", flush=True)
        problem = compare(case)
        failures += problem is not None
        print("ok" if problem is None else f"FAILED: {problem}")
    print(f"\nA training step of the MNIST network, batch {_BATCH}:")
    for device in ("fermi", "cpu"):
        print(f"  {device:24}", end="", flush=True)
        try:
            print(f"{_seconds_a_step(device) * 1000:.1f} ms")
        except RuntimeError as error:
            failures += 1
            print(f"FAILED: {error}")
    print(f"\n{f'{failures} FAILED' if failures else 'All passed'}. Please send this report to torchport, as an issue.")
    return not failures
