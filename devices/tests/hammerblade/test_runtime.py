"""The CUDA-lite library on its own."""

import subprocess
from pathlib import Path

from torch_hammerblade import _runtime


def test_a_c_program_drives_the_mesh(kernel, tmp_path):
    source = "void run(int *numbers, int factor) { numbers[4 * __bsg_tile_group_id + __bsg_id] *= factor; }"
    kernel(source).save_elf(tmp_path / "kernel.elf")
    host = [Path(__file__).with_name("cuda_lite_host.c"), *_runtime.SOURCES.glob("*.c")]
    checks = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    subprocess.run(["cc", *checks, "-I", _runtime.SOURCES, *host, "-lm", "-o", tmp_path / "host"], check=True)
    done = subprocess.run([tmp_path / "host", tmp_path / "kernel.elf"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
