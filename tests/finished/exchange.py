"""Writes files for another machine, or checks those that another wrote: exchange.py VERB FOLDER"""

import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
import torch.package

DTYPES = ("float32", "float64", "float16", "bfloat16", "int16", "int32", "int64", "complex64", "complex128")
# PyTorch 2 saves these as plain bytes, and only in the zip format.
NEWER_DTYPES = ("uint16", "uint32", "uint64", "complex32") if hasattr(torch, "uint16") else ()


def tensors(names=DTYPES):
    """Made by integer arithmetic and one division, so the same everywhere."""
    whole = (torch.arange(1, 25) * 1259 + 258).reshape(2, 3, 4)
    real = whole.double() / 1021
    made = {}
    for name in ("float32", *names):
        dtype = getattr(torch, name)
        source = torch.complex(real, -real.flip(0)) if dtype.is_complex else real if dtype.is_floating_point else whole
        made[name] = (source * 2**35 if name == "int64" else source).to(dtype)
    # It shares its storage, which must be swapped only once.
    made["view"] = made["float32"][1, :, ::2]
    return made


class Holder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name, tensor in tensors().items():
            self.register_buffer(f"of_{name}", tensor)
        self.whole, self.real, self.pair, self.sizes = 2**40 + 3, 0.1, complex(1.5, -0.3), [1, 70000, 2**33]

    def forward(self, x):
        return x + self.of_float32, self.whole, self.real, self.pair, self.sizes


def write(folder):
    torch.save(tensors(), folder / "zip.pt")
    torch.save(tensors(), folder / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.save(tensors(NEWER_DTYPES), folder / "newer.pt")
    with torch.package.PackageExporter(folder / "package.pt") as exporter:
        exporter.save_pickle("held", "tensors", tensors())
    torch.jit.script(Holder()).save(str(folder / "script.pt"))
    constant = tensors()["float32"]
    torch.jit.trace(lambda x: x + constant, torch.zeros(())).save(str(folder / "trace.pt"))
    for name, tensor in tensors().items():
        if name != "bfloat16":
            np.save(folder / f"{name}.npy", tensor.numpy())
    if sys.byteorder == "little":
        # As PyTorch wrote them before 2.1.
        for name in ("zip", "script"):
            with zipfile.ZipFile(folder / f"{name}.pt") as new, zipfile.ZipFile(folder / f"{name}-old.pt", "w") as old:
                for member in (each for each in new.namelist() if not each.endswith("/byteorder")):
                    old.writestr(member, new.read(member))


def compare(origin, loaded):
    for name, tensor in loaded.items():
        wanted = tensors(DTYPES + NEWER_DTYPES)[name]
        assert (tensor.dtype, tensor.tolist()) == (wanted.dtype, wanted.tolist()), f"{origin}: {name} is {tensor}"
    print(origin, len(loaded))


def read(folder):
    for path in sorted([*folder.glob("zip*.pt"), folder / "legacy.pt"]):
        compare(path.name, torch.load(path))
    newer = torch.load(folder / "newer.pt")
    assert set(newer) == set(tensors(NEWER_DTYPES))
    compare("newer.pt", newer)
    compare("package.pt", torch.package.PackageImporter(folder / "package.pt").load_pickle("held", "tensors"))
    for path in sorted(folder.glob("script*.pt")):
        module = torch.jit.load(str(path))
        result, *numbers = module(torch.zeros(()))
        assert numbers == list(Holder()(torch.zeros(()))[1:]), f"{path.name}: {numbers}"
        compare(path.name, {**{name[3:]: tensor for name, tensor in module.named_buffers()}, "float32": result})
    compare("trace.pt", {"float32": torch.jit.load(str(folder / "trace.pt"))(torch.zeros(()))})
    arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    # from_numpy refuses the other byte order, and says to convert it.
    compare(
        ".npy", {name: torch.from_numpy(each.astype(each.dtype.newbyteorder("="))) for name, each in arrays.items()}
    )


def logits(weights):
    import torchvision

    network = torchvision.models.resnet18().eval()
    network.load_state_dict(weights)
    rows, columns = torch.meshgrid(torch.arange(224), torch.arange(224), indexing="ij")
    picture = torch.stack([(rows // 16 + columns // 16) % 2 * 255, rows, (rows * columns) % 251]) / 128 - 1
    with torch.no_grad():
        return network(picture[None])[0]


def resnet(folder):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    torch.save({"weights": weights, "logits": logits(weights)}, folder / "resnet18.pt")


def classify(folder):
    saved = torch.load(folder / "resnet18.pt")
    ours, theirs = logits(saved["weights"]), saved["logits"]
    assert ours.topk(5).indices.tolist() == theirs.topk(5).indices.tolist()
    assert theirs.std() > 0.5 and torch.allclose(ours, theirs, rtol=0, atol=1e-3), (ours - theirs).abs().max()
    print("the same", ours.topk(5).indices.tolist(), float((ours - theirs).abs().max()))


if __name__ == "__main__":
    {"write": write, "read": read, "resnet": resnet, "classify": classify}[sys.argv[1]](Path(sys.argv[2]))
