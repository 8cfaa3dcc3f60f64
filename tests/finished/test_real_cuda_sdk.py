"""The real SDK with CUDA, unpacked with NVIDIA's wheels as its user would."""

import os
import subprocess
from pathlib import Path

import pytest

from torchport import toolchain
from torchport.system import process
from torchport.system.cache import Cache


def test_the_example_needs_nothing_from_the_cache_to_run(tmp_path):
    dist = Path(os.environ.get("TORCHPORT_DIST", "dist")).absolute()
    if not (archives := list(dist.glob("libtorch-*-cu*.tar.gz"))):
        pytest.skip("the folder has no SDK with CUDA")
    subprocess.run(["tar", "xf", archives[0]], cwd=tmp_path, check=True)
    subprocess.run(["unzip", "-qo", dist / "nvidia_*.whl"], cwd=tmp_path, check=True)
    example, cache = tmp_path / "libtorch/example", str(Cache.open().root)
    cmake = toolchain(example.parent) / "tools/bin/cmake"
    for words in ([], ["--build"]):
        process.output_of([cmake, *words, "--preset", "default"], env={"TORCHPORT_CACHE": cache}, cwd=example)
    for name in ("train", "run_model", "own_kernel"):
        listing = process.output_of(["ldd", example / "out" / name])
        assert "libcudart" in listing and "not found" not in listing and cache not in listing, listing
    assert "kernel" in process.output_of([example / "out/own_kernel"])
