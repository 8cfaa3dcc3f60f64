"""Trains LeNet-5 on handwritten digits."""

import torch
from torch import nn

from side_by_side import classify_digits, steps_wanted


def main(steps: int) -> float:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.Tanh(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.Tanh(), nn.Linear(120, 84), nn.Tanh(), nn.Linear(84, 10)),
    )
    return classify_digits(model, steps, batch_size=16, rate=0.03)


if __name__ == "__main__":
    main(steps_wanted(__doc__, 125))
