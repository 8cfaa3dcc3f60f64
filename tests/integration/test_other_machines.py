"""The tiny extension for the other instruction sets, and for Pythons that Debian lacks."""

import json
import shlex
import zipfile

import pytest
from helpers import assert_clear_error
from tiny_project import FILES, VALUES, write_recipe

HEADERS = {"headers.cpp": '#include <Python.h>\nextern const char headers[] = "headers of " PY_VERSION;\n'}


def build(tiny, folder, target, bits):
    write_recipe(folder, "0.2", HEADERS, expect="LONG_HAS_32_BITS:INTERNAL=" + "1" * (bits == 32))
    result = tiny.run("build", target, "--torch", "0.2", env={"TORCHPORT_RECIPES": folder}, cwd=folder)
    assert result.returncode == 0, result.stderr + result.stdout
    return result, json.loads((folder / "dist/report.json").read_text())


@pytest.mark.parametrize(
    ("target", "tag", "bits", "traps"),
    [
        ("zcu104:pynq-3.0", "cp310-cp310-linux_aarch64", 64, "atomics"),
        pytest.param("raspberry-pi-zero:debian-12", "cp311-cp311-linux_armv6l", 32, "vfpv3", marks=pytest.mark.trial),
        pytest.param("power8:debian-12", "cp311-cp311-linux_ppc64le", 64, "arch_3_00", marks=pytest.mark.trial),
        pytest.param("visionfive-2:debian-13", "cp313-cp313-linux_riscv64", 64, "v", marks=pytest.mark.trial),
    ],
)
def test_it_builds_and_gives_the_right_values(tiny, tmp_path, target, tag, bits, traps):
    _, report = build(tiny, tmp_path, target, bits)
    assert (tmp_path / f"dist/torch-0.2-{tag}.whl").exists() and report["not_run"] is None
    assert {"name": f"canary.{traps}_traps", "outcome": "passed", "detail": ""} in report["tests"]["checks"]
    script = "import torch; print(torch.values())"
    result = tiny.run("run", target, "--with", "dist", "--", "python", "-c", script, cwd=tmp_path)
    assert result.stdout.strip() == VALUES.replace("32", str(bits)), result.stderr


def test_a_python_that_cannot_be_run_is_compiled_for_and_said_to_be_untested(tiny, tmp_path):
    result, report = build(tiny, tmp_path, "pynq-z2:pynq-3.0", 32)
    (wheel,) = tmp_path.glob("dist/torch-*")
    with zipfile.ZipFile(wheel) as archive:
        assert b"headers of 3.10." in archive.read("torch/_tiny.cpython-310-arm-linux-gnueabihf.so")
        bundled = [name for name in archive.namelist() if name.startswith("torch.libs/")]

    not_run = report["not_run"]
    assert (report["reached"], report["tests"], not_run["stand_in_python"]) == ("built", None, "3.9")
    assert not_run["same_libraries"] == bundled != []
    assert not_run["stand_in_tests"]["passed"] > 0 == not_run["stand_in_tests"]["failed"]
    assert report["command"].startswith("sudo /usr/local/share/pynq-venv/bin/python3 -m pip install --no-index")

    said, with_root, on_board = result.stdout.splitlines()[-3:]
    assert "built, not run" in said
    assert [with_root.strip(), on_board.strip()] == not_run["commands"]
    assert shlex.split(on_board)[1:] == ["test", "dist", "--target", "pynq-z2:pynq-3.0", "--on", "ssh://BOARD"]
    assert_clear_error(tiny.run(*shlex.split(with_root)[1:], cwd=tmp_path), 2, "IMAGE")


def test_the_audit_catches_what_the_neighbouring_python_hides(tiny, tmp_path):
    only_for_3_9 = FILES["CMakeLists.txt"].replace("${Python_SOABI}", "cpython-39-arm-linux-gnueabihf")
    write_recipe(tmp_path, "0.2", {"CMakeLists.txt": only_for_3_9})
    result = tiny.run("build", "pynq-z2:pynq-3.0", "--torch", "0.2", env={"TORCHPORT_RECIPES": tmp_path}, cwd=tmp_path)
    assert result.returncode == 1, result.stderr
    assert "error [python-mismatch]" in result.stdout and ", 0 failed" in result.stdout
    assert "pip install" not in result.stdout


@pytest.mark.trial
@pytest.mark.parametrize("target", ["raspberry-pi-zero:debian-12", "power8:debian-12", "visionfive-2:debian-13"])
def test_pytorch_passes_its_preflight(tiny, tmp_path, target):
    result = tiny.run("build", target, "--torch", "2.6.0", "--preflight", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
