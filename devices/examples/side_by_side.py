"""Trains one model on HammerBlade and its twin on the CPU, and checks that they agree."""

import argparse
import copy
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

import torch_hammerblade
from digits import load_digits

Batch = Sequence[Tensor]  # the model's inputs, then the targets


def steps_wanted(description: str | None, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=default, help=f"default: {default}")
    steps: int = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")
    return steps


def train(
    model: nn.Module,
    make_optimizer: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer],
    loss_of: Callable[[Tensor, Tensor], Tensor],
    batches: Sequence[Batch],
    held_out: Batch,
) -> Tensor:
    """Returns the device's predictions for the held-out batch.

    The CPU repeats each step from the device's weights. Left to itself it would drift, as any two runs do once
    rounding has tipped one ReLU.
    """
    models = {device: copy.deepcopy(model).to(device) for device in ("hammerblade", "cpu")}
    optimizers = {device: make_optimizer(twin.parameters()) for device, twin in models.items()}

    def step(device: str, batch: Batch) -> tuple[Tensor, Tensor]:
        *inputs, targets = (tensor.to(device) for tensor in batch)
        before = parameters_to_vector(models[device].parameters()).detach().cpu()
        optimizers[device].zero_grad()
        loss = loss_of(models[device](*inputs), targets)
        loss.backward()
        optimizers[device].step()
        return loss.detach().cpu(), parameters_to_vector(models[device].parameters()).detach().cpu() - before

    ours, theirs = [], []
    for batch in batches:
        ours.append(step("hammerblade", batch))
        theirs.append(step("cpu", batch))
        weights = {name: weight.detach() for name, weight in models["hammerblade"].named_parameters()}
        models["cpu"].load_state_dict(weights, strict=False)
    (losses, updates), (cpu_losses, cpu_updates) = (map(torch.stack, zip(*run, strict=True)) for run in (ours, theirs))
    print(f"loss {losses[0]:.4f} -> {losses[-1]:.4f} in {len(batches)} steps")
    check("losses", losses, cpu_losses)
    check("updates of the weights", updates, cpu_updates, tolerance=1e-2)
    with torch.no_grad():
        predictions, cpu_predictions = (
            twin.eval()(*(tensor.to(device) for tensor in held_out[:-1])).cpu() for device, twin in models.items()
        )
    check("held-out predictions", predictions, cpu_predictions)
    return predictions


def check(what: str, ours: Tensor, theirs: Tensor, tolerance: float = 1e-4) -> None:
    difference = float((ours - theirs).norm() / theirs.norm())
    fallbacks = sum(torch_hammerblade.profiler.fallback.counts().values())
    print(f"{what}: within {difference:.1e} of the CPU's, with {fallbacks} fallbacks")
    if not difference < tolerance:
        raise SystemExit(f"The {what} do not match the CPU's.")


def classify_digits(model: nn.Module, steps: int, batch_size: int, rate: float) -> float:
    """Trains on 4,000 digits, and returns the accuracy on others: ten for each step, up to 1,000."""
    images, labels = load_digits()
    starts = (step * batch_size % 4000 for step in range(steps))
    batches = [
        (images[:4000][start : start + batch_size], labels[:4000][start : start + batch_size]) for start in starts
    ]
    held_out = images[4000:][: 10 * steps], labels[4000:][: 10 * steps]
    predictions = train(
        model, lambda weights: torch.optim.SGD(weights, rate, 0.9), nn.CrossEntropyLoss(), batches, held_out
    )
    accuracy = float((predictions.argmax(1) == held_out[1]).float().mean())
    print(f"{accuracy:.1%} of {len(held_out[1])} held-out digits are right")
    return accuracy
