"""Faults in parts that PyTorch 1 does not have."""

import cmath
import os
import platform
import subprocess
import sys
import time
import unittest

import torch

from .torch_faults import takes_from_numpy


def check_batching_kept_each_files_own_variables() -> None:
    from torch._C._dynamo.guards import GlobalStateGuard

    assert GlobalStateGuard().check()
    assert torch._C._dynamo.__name__ == "torch._C._dynamo"


def check_every_dispatch_table_is_what_its_kernels_give() -> None:
    torch._C._dispatch_check_all_invariants()


def check_generated_kernels_give_the_same_when_called_boxed() -> None:
    # torch.ops goes through the boxed wrapper, and a method does not.
    x, aten = torch.arange(6.0).reshape(2, 3), torch.ops.aten
    assert torch.equal(aten.sum.dim_IntList(x, [1], True, dtype=torch.float64), x.sum(1, True, dtype=torch.float64))
    assert all(map(torch.equal, aten.max.dim(x, 1), x.max(1))) and torch.equal(aten.cat([x, x], 1), x.repeat(1, 2))
    assert aten.view(x, [3, 2]).data_ptr() == x.data_ptr() and aten.add_.Scalar(x, 2) is x and x[0, 0] == 2


def check_every_unsigned_c_integer_type_of_numpy() -> None:
    takes_from_numpy("BHILQP")


def check_inverse_sines_of_large_complex_numbers() -> None:
    if platform.machine() == "x86_64":
        raise unittest.SkipTest("the official wheel's asin loses these digits too")
    numbers = [1e4j, -30 + 100j, 1e9 + 1e9j, 0.5 - 3e4j] * 8
    for dtype in (torch.complex64, torch.complex128):
        for ours, exact in ((torch.acos, cmath.acos), (torch.asin, cmath.asin)):
            wanted = torch.tensor([exact(number) for number in numbers], dtype=dtype)
            assert torch.allclose(ours(torch.tensor(numbers, dtype=dtype)), wanted, rtol=1e-5), (exact, dtype)


def check_compiled_autograd_keeps_64_bit_integers() -> None:
    from torch._dynamo import compiled_autograd

    # An integer that changes between calls becomes an input of the graph.
    for end in (2**32 + 1, 2**33 + 2, 2**34 + 3):
        x = torch.ones(5, requires_grad=True)
        with compiled_autograd._enable(lambda graph: graph):
            torch.ops.aten.slice(x, 0, 0, end).sum().backward()
        assert x.grad.tolist() == [1] * 5, (end, x.grad)


def check_a_transformer_skips_padding_in_inference() -> None:
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder, words = torch.nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 3, 8)
    padding = torch.tensor([[False, False, True], [False, False, False]])
    with torch.no_grad():
        nested = encoder(words, src_key_padding_mask=padding)
    assert not nested[padding].any(), "it did not use nested tensors"
    assert torch.allclose(nested[~padding], encoder(words, src_key_padding_mask=padding)[~padding], atol=1e-4)


def require_x86() -> None:
    if platform.machine() != "x86_64":
        raise unittest.SkipTest("it is for x86 builds")


def check_the_default_threads_fit_the_cores_allowed() -> None:
    require_x86()
    script = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import torch"
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert (
        subprocess.check_output([sys.executable, "-c", script + "; print(torch.get_num_threads())"], env=env) == b"1\n"
    )


def check_set_num_threads_reaches_blas() -> None:
    require_x86()
    matrix, before = torch.ones(400, 400), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        own, everyones = time.thread_time(), time.process_time()
        for _ in range(20):
            matrix @ matrix
        share = (time.thread_time() - own) / (time.process_time() - everyones)
    finally:
        torch.set_num_threads(before)
    assert share > 0.8, "other threads did {:.0%} of the work".format(1 - share)


def check_an_x86_gets_the_kernels_of_its_cpu() -> None:
    require_x86()
    with open("/proc/cpuinfo") as file:
        flags = set(file.read().split())
    best = (
        "AVX512" if {"avx512vl", "avx512bw", "avx512dq"} <= flags else "AVX2" if {"avx2", "fma"} <= flags else "NO AVX"
    )
    assert torch.backends.cpu.get_cpu_capability() == best
