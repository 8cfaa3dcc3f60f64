"""Trains a multilayer perceptron on handwritten digits."""

import torch
from torch import nn

from side_by_side import classify_digits, steps_wanted


def main(steps: int) -> float:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
    return classify_digits(model, steps, batch_size=32, rate=0.02)


if __name__ == "__main__":
    main(steps_wanted(__doc__, 125))
