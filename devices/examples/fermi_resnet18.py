"""Classifies a picture with a pretrained ResNet-18, on the accelerator and on the CPU, and compares the top five.

    pip install huggingface_hub safetensors pillow
    python -m torch_fermi examples/fermi_resnet18.py [picture.jpg]

The weights are timm/resnet18.a1_in1k (Wightman, Touvron and Jégou), fetched from Hugging Face.
"""

import argparse
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x))


def resnet18() -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64), relu=nn.ReLU(), pool=nn.MaxPool2d(3, 2, 1)
    )
    for number, width in enumerate((64, 128, 256, 512), 1):
        layers[f"layer{number}"] = nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
    layers.update(mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    return nn.Sequential(layers)


def load_picture(path: Path | None) -> Tensor:
    picture = Image.open(path) if path else Image.effect_mandelbrot((224, 224), (-0.9, 0.0, -0.6, 0.3), 200)
    pixels = torch.from_numpy(np.array(ImageOps.fit(picture.convert("RGB"), (224, 224)))) / 255
    return ((pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).permute(2, 0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares ResNet-18's top five classes with the CPU's.")
    parser.add_argument("picture", nargs="?", type=Path, help="without one, it draws a fractal")
    parser.add_argument("--weights", type=Path, help="a model.safetensors that you already have")
    options = parser.parse_args()
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        parser.error("there is no accelerator: run this through `python -m torch_fermi`")
    torch.backends.mkldnn.enabled = False  # it has instructions that a Core 2 or a Phenom lacks

    batch = load_picture(options.picture)[None].contiguous()
    model = resnet18().eval()
    model.load_state_dict(load_file(options.weights or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    classes = []
    for device in (torch.device("cpu"), accelerator):
        with torch.no_grad():
            chances, top = model.to(device)(batch.to(device))[0].softmax(0).topk(5)
        classes.append(top.tolist())
        ranking = zip(classes[-1], chances.tolist(), strict=True)
        print(f"{device.type:6}", ", ".join(f"class {number} ({chance:.2%})" for number, chance in ranking))
    if classes[0] != classes[1]:
        sys.exit("The top five differ.")
    print("The top five agree.")


if __name__ == "__main__":
    main()
