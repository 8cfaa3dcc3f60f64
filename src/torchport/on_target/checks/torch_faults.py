"""Faults that a cross build can have while it compiles and imports cleanly, each with others of its kind."""

import contextlib
import io
import multiprocessing
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
import threading
import unittest
from typing import Any, Callable, Dict, List

import numpy as np
import torch

expect = unittest.TestCase()
SMALL_ADDRESS_SPACE = sys.maxsize < 2**32
NEEDS_ALIGNMENT = platform.machine().startswith("arm")
# It has kernels for no other CPU. This does not ask torch, so that a build that lost it fails.
# The platform is pip's, since ARMv6 wheels are tested on an ARMv7.
HAS_QNNPACK = sysconfig.get_platform().endswith(("armv7l", "armv8l", "aarch64", "x86_64"))


def require_qnnpack() -> None:
    if not HAS_QNNPACK:
        raise unittest.SkipTest("QNNPACK has no kernels for " + sysconfig.get_platform())


# First, since the other checks could set what it looks at.
def check_default_quantized_engine() -> None:
    require_qnnpack()
    assert torch.backends.quantized.engine != "none"
    layer = torch.nn.Linear(8, 4)
    quantized = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(layer), {torch.nn.Linear})
    assert torch.allclose(quantized(torch.ones(1, 8)), layer(torch.ones(1, 8)), atol=0.05)


def check_blas_calling_convention() -> None:
    for dtype in (torch.complex64, torch.complex128):
        x, y = torch.tensor([1 + 2j, 3j], dtype=dtype), torch.tensor([2 - 1j, 1], dtype=dtype)
        assert (torch.dot(x, y).item(), torch.vdot(x, y).item()) == (4 + 6j, -8j)
    assert torch.dot(torch.tensor([1.5, 2]), torch.tensor([4.0, 3])).item() == 12


def check_lapack_returns_from_a_matrix_of_nan() -> None:
    """Its reference error handler would end the process."""
    for solve in (torch.linalg.svdvals, torch.linalg.eigvalsh, lambda a: torch.linalg.lstsq(a, a, driver="gelsd")[0]):
        for dtype in (torch.float32, torch.complex128):
            with contextlib.suppress(RuntimeError):
                assert solve(torch.full((3, 3), float("nan"), dtype=dtype)).isnan().any()


def check_saving_torchscript_with_long_expressions() -> None:
    expression = "x"
    for number in range(12):
        expression = "torch.add(torch.mul({}, 1.0), {})".format(expression, number)
    module = torch.jit.ScriptModule()
    module.define("def forward(self, x):\n    return " + expression + "\n")
    for each in (
        module,
        torch.jit.trace(torch.nn.Sequential(*[torch.nn.Hardtanh(0, 70)] * 9), torch.ones(1)),
    ):
        file = io.BytesIO()
        torch.jit.save(each, file)
        file.seek(0)
        assert torch.jit.load(file)(torch.zeros(1)).item() == each(torch.zeros(1)).item()
    assert module(torch.zeros(1)).item() == 66


def check_counting_down_from_an_empty_size() -> None:
    assert torch.ones(1, 1).view([]).dim() == 0
    scalar = torch.tensor(2.0, requires_grad=True)
    assert torch.autograd.grad((scalar.repeat(3) * scalar).sum(), scalar)[0].item() == 12
    with expect.assertRaises(TypeError):
        torch.ones(2).sum(a=1, b=2, c=3, d=4, e=5)
    with expect.assertRaises(RuntimeError):
        torch.ones(2).sum_to_size(1, 1, 2)


def check_batching_kept_each_files_own_functions() -> None:
    traced = torch.jit.trace(lambda x: torch.jit.wait(torch.jit.fork(torch.neg, x)), torch.ones(2))
    assert traced(torch.tensor([1.0, -2])).tolist() == [-1, 2]


class BrokenFile(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > 2000:
            raise OSError("this file is full")
        return super().write(data)


def check_exceptions_cross_c_code() -> None:
    with expect.assertRaises((RuntimeError, OSError)):
        torch.save(torch.ones(1 << 18), "/dev/full")
    with expect.assertRaises((RuntimeError, OSError)):
        torch.save(torch.ones(1 << 18), BrokenFile())


def parallel_sum(_: object = None) -> float:
    return float(torch.ones(1 << 18).exp().log().sum().round())


def negated_later(x: torch.Tensor) -> torch.Tensor:
    return torch.jit.wait(torch.jit.fork(torch.neg, x))


def forked_future() -> float:
    return float(torch.jit.script(negated_later)(torch.ones(1)))


def in_forked_child(function: Callable[[], float], expected: float) -> None:
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(function() != expected), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0, "the child hangs" if child.exitcode is None else child.exitcode


def exponentials_with_nan() -> float:
    """Of two matrices that are not finite, and one that is."""
    matrices = torch.ones(3, 2, 2)
    matrices[0, 0, 0], matrices[1, 0, 0] = float("inf"), float("nan")
    results = torch.matrix_exp(matrices)
    assert torch.allclose(results[2], torch.matrix_exp(matrices[2]))
    return float(results.isnan().flatten(1).any(1).sum())


def check_matrix_exp_returns_from_infinity_and_nan() -> None:
    in_forked_child(exponentials_with_nan, 2)


def check_data_loader_workers_after_parallel_work() -> None:
    torch.set_num_threads(2)
    assert parallel_sum() == 1 << 18
    loader = torch.utils.data.DataLoader(range(4), num_workers=2, collate_fn=parallel_sum, timeout=120)
    assert list(loader) == [1 << 18] * 4


def check_every_thread_pool_survives_fork() -> None:
    torch.set_num_threads(2)
    functions: List[Callable[[], float]] = [
        parallel_sum,
        forked_future,
        lambda: float((torch.ones(200, 200) @ torch.ones(200, 200))[7, 7]),
    ]
    if HAS_QNNPACK:
        quantized = torch.ao.nn.quantized.dynamic.Linear(64, 64)
        functions.append(lambda: float(quantized(torch.ones(64, 64)).numel()))
    for function in functions:
        in_forked_child(function, function())


def check_thread_count_changes_after_parallel_work() -> None:
    for count in (2, 1, 3, 2):
        torch.set_num_threads(count)
        assert (parallel_sum(), torch.get_num_threads()) == (1 << 18, count)


def check_sizes_past_the_address_space_are_refused() -> None:
    size = 2**32 + 4 if SMALL_ADDRESS_SPACE else 2**60
    attempts: List[Callable[[], Any]] = [
        lambda: torch.UntypedStorage(size),
        lambda: torch.UntypedStorage(1).resize_(size),
        lambda: torch.empty(size, dtype=torch.uint8),
        lambda: torch.empty(1).resize_(size),
        lambda: torch.empty(0).set_(torch.UntypedStorage(64), size, [1]),
        lambda: torch.empty(8).as_strided([1], [1], size),
        lambda: torch.frombuffer(bytearray(64), dtype=torch.uint8, count=size),
        lambda: torch.frombuffer(bytearray(64), dtype=torch.float64, count=2**29 + 1),
        lambda: torch.from_file(__file__, size=size, dtype=torch.uint8),
    ]
    for number, attempt in enumerate(attempts):
        with expect.assertRaises((RuntimeError, ValueError), msg="attempt {}".format(number)):
            attempt()


def takes_from_numpy(type_codes: str) -> None:
    for code in type_codes:
        array = np.array([np.iinfo(code).max], code)
        tensor = torch.from_numpy(array)
        assert (tensor.element_size(), tensor.tolist()) == (array.itemsize, array.tolist()), code


def check_every_signed_c_integer_type_of_numpy() -> None:
    takes_from_numpy("bhilqp")


def check_values_wider_than_a_32_bit_long() -> None:
    assert torch.ops.aten.slice(torch.arange(3), 0, 1, 2**62).tolist() == [1, 2]
    assert torch.fake_quantize_per_tensor_affine(torch.tensor([1e10, -1e10]), 1.0, 5, 0, 255).tolist() == [
        250,
        -5,
    ]
    assert torch.jit.CompilationUnit("def f(x: int):\n    return x * 4294967296 + 1\n").f(3) == 3 * 2**32 + 1


def check_misaligned_memory_is_an_error_or_works() -> None:
    def buffer() -> bytearray:
        return bytearray(b"\0" + np.arange(9, dtype=np.float32).tobytes())

    def array() -> Any:
        return np.frombuffer(buffer(), np.float32, offset=1)

    def raw() -> Any:
        return torch.frombuffer(buffer(), dtype=torch.uint8, offset=1)

    sharing: List[Callable[[], Any]] = [
        lambda: torch.frombuffer(buffer(), dtype=torch.float32, offset=1),
        lambda: torch.from_numpy(array()),
        lambda: raw().view(torch.float32),
        lambda: torch.empty(0).set_(raw().storage().untyped()),
    ]
    # A system's own NumPy may be older than 1.22.
    if hasattr(np.ndarray, "__dlpack__"):
        sharing.append(lambda: torch.from_dlpack(array()))
    for number, attempt in enumerate(sharing):
        if NEEDS_ALIGNMENT:
            with expect.assertRaisesRegex(ValueError, "not aligned", msg="attempt {}".format(number)):
                attempt()
        else:
            assert (attempt() + 1).sum() == 45
    for copying in (torch.tensor, torch.as_tensor):
        assert (copying(array()) + 1).sum() == 45


def check_complex_numbers_as_numpy_aligns_them() -> None:
    for dtype, real in ((np.complex64, np.float32), (np.complex128, np.float64)):
        for start in (0, 1):
            array = np.ones(41, real)[start : start + 40].view(dtype)
            assert (torch.from_numpy(array) * 2).clone().sum().item() == 40 + 40j


def check_slices_have_64_bit_bounds() -> None:
    size, half = 2**32 - 1, 2**31 + 4
    long = torch.zeros(1).expand(size)
    parts = (long[1:], long[half:], long[:-half], long[::half], long[-(2**61) : 2**70])
    assert [part.size(0) for part in parts] == [size - 1, size - half, size - half, 2, size]
    assert str(2**63 - 1) in torch.jit.trace(lambda x: x[1:], torch.ones(3)).code


def check_quantized_tensors_that_qnnpack_refuses() -> None:
    require_qnnpack()
    operators = {
        "add": lambda x: torch.ops.quantized.add(x, x, 0.5, 0),
        "mul": lambda x: torch.ops.quantized.mul(x, x, 0.5, 0),
        "relu": torch.relu,
        "sigmoid": torch.sigmoid,
        "tanh": torch.tanh,
        "hardsigmoid": torch.nn.functional.hardsigmoid,
        "hardswish": lambda x: torch.ops.quantized.hardswish(x, 0.5, 0),
        "clamp": lambda x: x.clamp(0, 1),
        "clamp on one side": lambda x: x.clamp(max=1),
    }
    for name, operator in operators.items():
        for dtype in (torch.quint8, torch.qint8):
            row, scalar, empty = (
                operator(torch.quantize_per_tensor(torch.full(shape, 2.0), 0.5, 0, dtype)).dequantize()
                for shape in ((1,), (), (0, 3))
            )
            assert (scalar.shape, empty.shape) == ((), (0, 3)), (name, dtype)
            assert abs(scalar.item() - row.item()) < 0.01, (name, dtype)


def check_the_profiler_keeps_the_names_of_freed_code() -> None:
    with torch.profiler.profile(with_stack=True) as profile:
        for number in range(20):
            scope: Dict[str, Any] = {}
            exec(compile("def fleeting_{}(): pass".format(number), "passing_{}".format(number), "exec"), scope)
            scope.pop("fleeting_{}".format(number))()
        scope["reuses_their_memory"] = ["x" * length for length in range(8, 16) for _ in range(2000)]
    calls, names = list(profile.profiler.kineto_results.experimental_event_tree()), set()
    for call in calls:
        calls += call.children
        names.add(call.name)
    # PyTorch knows code by its address, so the later functions may be counted as the first.
    assert "passing_0(1): fleeting_0" in names, sorted(names)[:20]


MAY_END = threading.Event()


def end_when_allowed(fails: bool) -> None:
    MAY_END.wait()
    if fails:
        raise ValueError("as asked")


def held_task(fails: bool) -> int:
    end_when_allowed(fails)
    return 1


def fork_held_task(fails: bool) -> torch.futures.Future[int]:
    return torch.jit.fork(held_task, fails)


def check_the_profiler_sees_a_forked_task_end() -> None:
    torch.jit.ignore(end_when_allowed)
    fork = torch.jit.script(fork_held_task)
    for fails in (False, True):
        MAY_END.clear()
        stopped = threading.Event()
        try:
            with torch.autograd.profiler.profile(use_kineto=torch.autograd.kineto_available()) as profile:
                future = fork(fails)
                # This holds the task's thread from the moment that its future is complete.
                future.add_done_callback(lambda _, stopped=stopped: stopped.wait())
                MAY_END.set()
                if fails:
                    expect.assertRaisesRegex(RuntimeError, "as asked", future.wait)
                else:
                    future.wait()
        finally:
            stopped.set()
        ends = [each.end_thread_id() for each in profile.kineto_results.events() if each.name() == "<forked function>"]
        assert len(ends) == 1 and ends[0], (fails, ends)


def check_the_cpu_fuser_looks_for_gcc() -> None:
    """With a g++ that only says that it was called, since the machine may have no compiler."""
    script = (
        "import torch; torch._C._jit_set_texpr_fuser_enabled(False); torch._C._jit_override_can_fuse_on_cpu(True); "
        "torch._C._jit_override_can_fuse_on_cpu_legacy(True); torch._C._jit_set_profiling_executor(False); "
        "torch._C._jit_set_profiling_mode(False); "
        "fused = torch.jit.CompilationUnit('def f(x):\\n    return (x * x + x).relu()\\n').f; "
        "[fused(torch.ones(4)) for _ in range(4)]"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, body in (("g++", "echo g++ was called; exit 1"), ("which", 'command -v "$1"')):
            with open(os.path.join(folder, name), "w") as program:
                program.write("#!/bin/sh\n" + body)
            os.chmod(program.name, 0o755)
        env = {name: value for name, value in os.environ.items() if name != "CXX"}
        said = subprocess.run(
            [sys.executable, "-c", script],
            env={**env, "PATH": folder},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ).stdout
    assert b"g++ was called" in said, said[-600:]
