"""The work that side_by_side.py times. It reads a case's name, and answers with the seconds of one call."""

import sys
import time
from importlib.util import find_spec
from typing import Any, Callable, Dict

from cases import Work, inference, tiny_operators

TURN_S = 0.2


def matmul(torch: Any) -> Work:
    left, right = torch.rand(2, 1024, 1024)
    return lambda: left @ right


def resnet_step(torch: Any) -> Work:
    from torchvision import models

    network = models.resnet18()
    optimiser = torch.optim.SGD(network.parameters(), lr=0.001, momentum=0.9)
    pictures, labels = torch.rand(8, 3, 224, 224), torch.arange(8)

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(pictures), labels).backward()
        optimiser.step()

    return step


def transformer_layer(torch: Any) -> Work:
    layer = torch.nn.TransformerEncoderLayer(512, nhead=8, batch_first=True).eval()
    tokens = torch.rand(8, 128, 512)
    return torch.inference_mode()(lambda: layer(tokens))


CASES: Dict[str, Callable[[Any], Work]] = {
    "matmul_1024": matmul,
    "resnet18": lambda torch: inference(torch, "resnet18", int8=False),
    "mobilenet_v2": lambda torch: inference(torch, "mobilenet_v2", int8=False),
    "resnet18_training_step": resnet_step,
    "transformer_layer": transformer_layer,
    "tiny_operators": tiny_operators,
}


def fastest_call(work: Work) -> float:
    times, end = [], time.perf_counter() + TURN_S
    while (start := time.perf_counter()) < end:
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    import torch

    torch.set_num_threads(int(sys.argv[1]))
    torch.manual_seed(0)
    prepared: Dict[str, Work] = {}
    print(
        *(name for name in CASES if find_spec("torchvision") or not name.startswith(("resnet", "mobilenet"))),
        flush=True,
    )
    for name in map(str.strip, sys.stdin):
        if name not in prepared:
            prepared[name] = CASES[name](torch)
            prepared[name]()
        print(fastest_call(prepared[name]), flush=True)


if __name__ == "__main__":
    main()
