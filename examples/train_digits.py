"""Trains a small digit classifier on digits that it draws itself, so it needs no download.

torchport run pynq-z2:debian-11 --with dist -- python examples/train_digits.py
"""

import random
import sys
from typing import Tuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn

SIDE = 16
FONTS = [ImageFont.load_default(size) for size in range(24, 32)]


def draw_digit(digit: int) -> np.ndarray:
    """Of any size, slant and place."""
    picture = Image.new("L", (2 * SIDE, 2 * SIDE))
    centre = (SIDE + random.randint(-3, 3), SIDE + random.randint(-2, 2))
    ImageDraw.Draw(picture).text(centre, str(digit), fill=255, font=random.choice(FONTS), anchor="mm")
    return np.asarray(picture.rotate(random.uniform(-15, 15), Image.BILINEAR).reduce(2))


def make_digits(count: int) -> Tuple[torch.Tensor, torch.Tensor]:
    labels = torch.arange(count) % 10
    pictures = torch.from_numpy(np.stack([draw_digit(digit) for digit in labels.tolist()]))[:, None] / 255
    return pictures + 0.05 * torch.randn_like(pictures), labels


def main() -> int:
    random.seed(0)
    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*make_digits(800)), 32, shuffle=True)
    unseen_pictures, unseen_labels = make_digits(200)
    network = nn.Sequential(nn.Conv2d(1, 8, 5), nn.ReLU(), nn.MaxPool2d(3), nn.Flatten(), nn.Linear(128, 10))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    for epoch in range(1, 5):
        for pictures, labels in loader:
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(pictures), labels).backward()
            optimiser.step()
        with torch.no_grad():
            accuracy = (network(unseen_pictures).argmax(1) == unseen_labels).float().mean().item()
        print(f"epoch {epoch}: {accuracy:.1%} right on unseen digits", flush=True)
    return 0 if accuracy >= 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
