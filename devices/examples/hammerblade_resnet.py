"""Trains a small residual network on handwritten digits."""

import torch
from torch import Tensor, nn

from side_by_side import classify_digits, steps_wanted


def normalised_convolution(before: int, after: int, taps: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, taps, stride, taps // 2, bias=False), nn.BatchNorm2d(after))


class Block(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.first = normalised_convolution(before, after, 3, stride)
        self.second = normalised_convolution(after, after, 3)
        self.shortcut = nn.Identity() if stride == 1 else normalised_convolution(before, after, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(x).relu()) + self.shortcut(x))


def main(steps: int) -> float:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(normalised_convolution(1, 8, 5, 2), nn.ReLU(), nn.MaxPool2d(2)),
        *(Block(8, 8, 1), Block(8, 16, 2)),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(64, 10)),
    )
    return classify_digits(model, steps, batch_size=16, rate=0.02)


if __name__ == "__main__":
    main(steps_wanted(__doc__, 60))
