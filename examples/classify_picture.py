"""Names what a picture shows, with a pretrained ResNet-18.

The emulated machine has no network, so fetch the weights first:

    curl -LO https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors
    torchport run pynq-z2:debian-11 --with dist -- python examples/classify_picture.py model.safetensors dog.jpg
"""

import argparse
import json
from pathlib import Path
from typing import Dict

import numpy as np
import torch
from torchvision import io, models


def read_weights(path: Path) -> Dict[str, torch.Tensor]:
    """torchvision's own .pth file, or a .safetensors file, whose library has no wheel for most boards."""
    if path.suffix != ".safetensors":
        return torch.load(path)
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(data[8:start])
    entries.pop("__metadata__", None)
    weights = {}
    for name, entry in entries.items():
        first, last = entry["data_offsets"]
        stored = np.frombuffer(data[start + first : start + last], {"F32": "<f4", "I64": "<i8"}[entry["dtype"]])
        weights[name] = torch.from_numpy(stored.astype(stored.dtype.newbyteorder("="))).reshape(entry["shape"])
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights", type=Path)
    parser.add_argument("picture", help="a JPEG or PNG file")
    options = parser.parse_args()

    imagenet = models.ResNet18_Weights.IMAGENET1K_V1
    network = models.resnet18().eval()
    network.load_state_dict(read_weights(options.weights))
    picture = imagenet.transforms()(io.decode_image(options.picture, io.ImageReadMode.RGB))
    with torch.inference_mode():
        best = network(picture[None])[0].softmax(0).topk(5)
    for chance, index in zip(best.values.tolist(), best.indices.tolist()):
        print(f"{chance:6.1%}  {imagenet.meta['categories'][index]}")


if __name__ == "__main__":
    main()
