"""Runs the GPU checks with the CPU as the device, first sound and then with one faulty operator at a time."""

import torch
from checks import gpu_cases
from torch.utils._python_dispatch import TorchDispatchMode


class Faulty(TorchDispatchMode):
    def __init__(self, operator, spoil):
        super().__init__()
        self.operator, self.spoil = operator, spoil

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function.overloadpacket.__name__ == self.operator:
            for part in result if isinstance(result, tuple) else [result]:
                if part is not None:
                    self.spoil(part)
        return result


def last_element(tensor):
    tensor[(-1,) * tensor.dim()] += 1


def outcome(name, results):
    try:
        gpu_cases.compare_with_cpu(name, results)
    except AssertionError:
        return "fails"
    return "passes"


FAULTS = {
    "matmul": "bmm",
    "convolution": "convolution_backward",
    "reductions": "argmax",
    "fft": "_fft_c2r",
    "sort": "sort",
    "half_precision": "mm",
    "training_step": "native_batch_norm_backward",
}
for name in gpu_cases.CASES:
    with Faulty(FAULTS[name], last_element):
        spoiled = gpu_cases.results(name, "cpu")
    print(name, outcome(name, gpu_cases.results(name, "cpu")), outcome(name, spoiled))

with Faulty("nll_loss_backward", torch.Tensor.zero_):
    untrained = gpu_cases.accuracy_after_training("cpu")
accuracies = (gpu_cases.accuracy_after_training("cpu"), untrained)
print("digits", *("passes" if each >= gpu_cases.NEEDED_ACCURACY else "fails" for each in accuracies))
