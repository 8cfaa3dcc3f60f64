"""The work that runtime.py counts. It runs on the target, and marks the start and the end of each case."""

import contextlib
import importlib.machinery
import os
import sys
from typing import Any, Callable, Dict

MARK = 0x7A11C0DE
Work = Callable[[], object]


def mark() -> None:
    with contextlib.suppress(OSError):
        os.close(MARK)


def measure(name: str, work: Work) -> None:
    print("\n@case " + name, file=sys.stderr, flush=True)
    mark()
    work()
    mark()


def matmul(torch: Any) -> Work:
    left, right = torch.rand(2, 512, 512)
    return lambda: left @ right


def inference(torch: Any, name: str, int8: bool) -> Work:
    from torchvision import models

    network = getattr(models.quantization if int8 else models, name)().eval()
    if int8:
        network.fuse_model()
        network.qconfig = torch.ao.quantization.get_default_qconfig(torch.backends.quantized.engine)
        torch.ao.quantization.prepare(network, inplace=True)(torch.rand(1, 3, 32, 32))
        torch.ao.quantization.convert(network, inplace=True)
        # The first pass packs the weights.
        network(torch.rand(1, 3, 32, 32))
    picture = torch.rand(1, 3, 224, 224)
    return torch.inference_mode()(lambda: network(picture))


def prepacked(torch: Any, name: str) -> Work:
    """What a user who converts the model gets: XNNPACK, with its weights packed beforehand."""
    from torch.utils.mobile_optimizer import optimize_for_mobile
    from torchvision import models

    picture = torch.rand(1, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    network = optimize_for_mobile(
        torch.jit.trace(getattr(models, name)().eval(), picture[..., :32, :32], check_trace=False)
    )
    # The first passes optimise the graph and set the operators up.
    for _ in range(2):
        network(picture)
    return lambda: network(picture)


def encoder_layer(torch: Any) -> Work:
    layer, tokens = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).eval(), torch.rand(1, 128, 256)
    return torch.inference_mode()(lambda: layer(tokens))


def elementwise(torch: Any) -> Work:
    functional, x = torch.nn.functional, torch.randn(128, 1024)
    return lambda: (functional.gelu(x), functional.silu(x), x.tanh(), x.softmax(1), (x * x + x) / 3)


def lenet_step(torch: Any) -> Work:
    nn = torch.nn
    features = [nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
    classifier = [nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    network = nn.Sequential(*features, *classifier)
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01)
    pictures, labels = torch.rand(32, 1, 32, 32), torch.arange(32) % 10

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(pictures), labels).backward()
        optimiser.step()

    step()
    return step


def tiny_operators(torch: Any) -> Work:
    x = torch.rand(4)
    return lambda: [(x * x + x).relu().sum() for _ in range(1000)]


# ResNet-18 is first, so that its peak of memory is that of a program which does nothing else.
CASES: Dict[str, Callable[[Any], Work]] = {
    "resnet18": lambda torch: inference(torch, "resnet18", int8=False),
    "matmul_512": matmul,
    "mobilenet_v2": lambda torch: inference(torch, "mobilenet_v2", int8=False),
    "resnet18_int8": lambda torch: inference(torch, "resnet18", int8=True),
    "mobilenet_v2_int8": lambda torch: inference(torch, "mobilenet_v2", int8=True),
    "lenet5_training_step": lenet_step,
    "tiny_operators": tiny_operators,
    "transformer_encoder_layer": encoder_layer,
    "elementwise": elementwise,
    "resnet18_xnnpack": lambda torch: prepacked(torch, "resnet18"),
    "mobilenet_v2_xnnpack": lambda torch: prepacked(torch, "mobilenet_v2"),
}


def main() -> None:
    # This part of the import is relocation and static initialisers, which parse the operators' schemas.
    folder = importlib.machinery.PathFinder.find_spec("torch").submodule_search_locations[0]  # type: ignore
    measure("load_libtorch", lambda: importlib.import_module("ctypes").CDLL(folder + "/lib/libtorch_cpu.so"))
    measure("import_torch", lambda: importlib.import_module("torch"))
    torch = sys.modules["torch"]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    # The official wheels for Arm have it too, but do not start with it.
    if "qnnpack" in torch.backends.quantized.supported_engines:
        torch.backends.quantized.engine = "qnnpack"
    for name, prepare in CASES.items():
        # A build has both QNNPACK and XNNPACK, or neither.
        if not name.endswith(("_int8", "_xnnpack")) or torch.backends.quantized.engine != "none":
            measure(name, prepare(torch))
    with open("/proc/self/maps") as maps:
        for path in {line.split(None, 5)[5].strip() for line in maps if "libopenblas" in line}:
            print("\n@blas " + path, file=sys.stderr)


if __name__ == "__main__":
    main()
