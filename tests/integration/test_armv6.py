"""Hard-float ARMv6, which is linked against Debian's ARMv7 libraries and may hold none of their code."""

import io
import json
import zipfile

import pytest
from tiny_project import FILES, VALUES, write_recipe

from torchport.binary.elf import Elf
from torchport.compat.instructions import is_compiled_for_armv7

pytestmark = pytest.mark.trial
ZERO = "raspberry-pi-zero:raspberry-pi-os-12"
USES_THE_RUNTIME = """
    #include <complex>
    #include <cstdio>
    #include <cstdlib>
    #include <memory>
    #include <pthread.h>
    static_assert(__gnu_cxx::__default_lock_policy == __gnu_cxx::_S_mutex, "as on Raspberry Pi OS");
    static struct Last { ~Last() { std::puts("destroyed"); } } last;
    extern "C" int runtime(int divisor) {
      std::atexit([] { std::puts("exited"); });
      pthread_atfork(nullptr, nullptr, nullptr);
      try {
        throw std::complex<double>(0, 12) / std::complex<double>(0, divisor);
      } catch (std::complex<double> quotient) {
        return (1LL << 40) / divisor % 1000 + int(quotient.real()) + 90 / divisor;
      }
    }
"""


def build(tiny, folder, changes):
    write_recipe(folder, "0.2", changes)
    result = tiny.run("build", ZERO, "--torch", "0.2", "--json", env={"TORCHPORT_RECIPES": folder}, cwd=folder)
    return result.returncode, json.loads(result.stdout)


def test_it_is_armv6_throughout_and_says_where_it_ran(tiny, tmp_path):
    status, report = build(tiny, tmp_path, {"runtime.cpp": USES_THE_RUNTIME})
    assert status == 0, report
    assert report["tests"]["ran_on"].endswith("not run as an ARM1176")
    passed = {check["name"] for check in report["tests"]["checks"] if check["outcome"] == "passed"}
    assert {"instructions.none_newer_than_arm1176", "canary.neon_traps"} <= passed
    with zipfile.ZipFile(tmp_path / "dist/torch-0.2-cp311-cp311-linux_armv6l.whl") as wheel:
        libraries = {name: Elf(io.BytesIO(wheel.read(name))) for name in wheel.namelist() if ".so" in name}
    assert any("libjpeg" in name for name in libraries)
    assert {(elf.arm_port, is_compiled_for_armv7(elf)) for elf in libraries.values()} == {("armhf", False)}

    script = "import ctypes, torch; print(torch.values(), ctypes.CDLL(torch._tiny.__file__).runtime(3), flush=True)"
    result = tiny.run("run", ZERO, "--with", "dist", "--", "python", "-c", script, cwd=tmp_path)
    assert result.stdout.splitlines() == [f"{VALUES} {2**40 // 3 % 1000 + 4 + 30}", "exited", "destroyed"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (".inst 0xe3000001", "0xe3000001"),  # movw r0, #1
        (".inst 0xf57ff05b", "0xf57ff05b"),  # dmb ish
        (".inst 0xee700ba0", "0xee700ba0"),  # vadd.f64 d16, d16, d16
        (".thumb; nop; nop; .arm", "Thumb code"),
        (".word 0xe3000001", None),
    ],
)
def test_a_newer_instruction_is_found_although_it_is_never_run(tiny, tmp_path, code, said):
    status, report = build(tiny, tmp_path, {"word.cpp": FILES["word.cpp"] + f'asm(".text; {code}");'})
    (check,) = (each for each in report["tests"]["checks"] if each["name"].startswith("instructions."))
    assert (status, check["outcome"]) == ((1, "failed") if said else (0, "passed"))
    assert (said or " files") in check["detail"] and not report["findings"]


def test_the_libraries_for_images_and_fonts_are_built_too(tiny, tmp_path):
    links = "target_link_libraries(_tiny -L${JPEG_ROOT}/usr/lib/${TRIPLE} png16 freetype)"
    recipe = write_recipe(tmp_path, "0.2", {"CMakeLists.txt": FILES["CMakeLists.txt"] + links}) / "recipe.toml"
    recipe.write_text(
        recipe.read_text().replace("system_needs = [", 'system_needs = ["libpng-dev", "libfreetype-dev", ')
    )
    result = tiny.run("build", ZERO, "--torch", "0.2", "--json", env={"TORCHPORT_RECIPES": tmp_path}, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    (wheel,) = (each for each in json.loads(result.stdout)["wheels"] if each["file"].startswith("torch"))
    assert wheel["bundled"] == ["libfreetype.so.6", "libjpeg.so.62", "libpng16.so.16"]


def test_the_audit_refuses_a_library_of_debians(tiny, tmp_path):
    links = "target_link_libraries(_tiny ${JPEG_ROOT}/usr/lib/${TRIPLE}/libyaml.so)"
    recipe = write_recipe(tmp_path, "0.2", {"CMakeLists.txt": FILES["CMakeLists.txt"] + links}) / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("system_needs = [", 'system_needs = ["libyaml-dev", '))
    result = tiny.run("build", ZERO, "--torch", "0.2", env={"TORCHPORT_RECIPES": tmp_path}, cwd=tmp_path)
    assert result.returncode == 1 and "libyaml" in result.stdout and "compiled for ARMv7" in result.stdout
