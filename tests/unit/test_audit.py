import contextlib
import json
import random
import zipfile
from dataclasses import replace

import pytest
from fake_elf import fatbin, library, wheel
from helpers import assert_clear_error, command, tar_of
from hypothesis import given
from hypothesis import strategies as st

import torchport
from torchport.compat.binaries import read_binary
from torchport.compat.findings import conclude
from torchport.compat.instructions import _matches, feature_of, patterns
from torchport.target.naming import load_target

A53, PI5, A9, PC = "zcu104:debian-11", "raspberry-pi-5:debian-11", "pynq-z2:debian-11", "x86-64-v3:debian-11"
LDADDAL, NOP = bytes.fromhex("6200e2b8"), bytes.fromhex("1f2003d5")
# ldrb w16, [x16]; cbz w16
FLAG_CHECK = bytes.fromhex("1002403970000034")


def torch_wheel(folder, arch, content, path="torch/lib/libtorch_cpu.so", **more):
    return wheel(folder, f"torch-2.0.0-cp39-cp39-linux_{arch}.whl", {path: content, **more})


def found(files, target, **options):
    audit = torchport.audit(files, target, static=True, **options)
    serious = [finding for finding in audit.findings if finding.severity != "note"]
    return audit.verdict, {finding.code: finding.message for finding in serious}


def test_a_good_wheel(tmp_path):
    good = library("aarch64", needed=["libc.so.6", "libgomp-1.so"], versions=["GLIBC_2.31", "GLIBCXX_3.4.28"])
    path = torch_wheel(tmp_path, "aarch64", good, **{"torch.libs/libgomp-1.so": library("aarch64")})
    assert found(path, A53) == ("runs", {})
    assert found(tmp_path, A53) == ("runs", {})


@pytest.mark.parametrize(
    ("system", "flags", "triple", "codes"),
    [
        ("debian-12", 0x200, "gnueabi", set()),
        ("debian-12", 0x400, "gnueabi", {"wrong-architecture"}),
        ("debian-12", 0x200, "gnueabihf", {"extension-suffix"}),
        ("raspberry-pi-os-12", 0x400, "gnueabihf", set()),
        ("raspberry-pi-os-12", 0x200, "gnueabihf", {"wrong-architecture"}),
    ],
)
def test_the_system_decides_how_armv6_passes_floats(tmp_path, system, flags, triple, codes):
    module = bytearray(library("armv7l"))
    module[36:40] = flags.to_bytes(4, "little")
    files = {f"torch/_C.cpython-311-arm-linux-{triple}.so": bytes(module)}
    path = wheel(tmp_path, "torch-2.0.0-cp311-cp311-linux_armv6l.whl", files)
    assert set(found(path, f"raspberry-pi-zero:{system}")[1]) == codes


@pytest.mark.parametrize(
    ("attribute", "movws", "initialiser", "is_refused"),
    [
        pytest.param(10, 100, 256, True, id="Arm mode, as from Rust"),
        pytest.param(10, 0, 257, True, id="a start file in Thumb"),
        pytest.param(10, 3, 256, False, id="ARMv6 with one NEON kernel"),
        pytest.param(6, 100, 256, False, id="ARMv6 with a table among its code"),
    ],
)
def test_armv7_code_in_a_wheel_for_armv6(tmp_path, attribute, movws, initialiser, is_refused):
    code = bytes.fromhex("010000e3") * movws + bytes.fromhex("0000a0e1") * 10_000
    attributes = b"A\x11\0\0\0aeabi\0\x01\x07\0\0\0\x06" + bytes([attribute])
    more = [(".ARM.attributes", 0x70000003, attributes), (".init_array", 14, initialiser.to_bytes(4, "little"))]
    module = bytearray(library("armv7l", code=code, more=more))
    module[36:40] = (0x400).to_bytes(4, "little")
    path = wheel(tmp_path, "fast-1.0-cp311-abi3-linux_armv6l.whl", {"fast/_fast.abi3.so": bytes(module)})
    said = {"illegal-instruction": "it is compiled for ARMv7, and the target's CPU is an ARMv6"}
    assert found(path, "raspberry-pi-zero:raspberry-pi-os-12")[1] == (said if is_refused else {})


def test_every_problem_at_once(tmp_path):
    stale = library(
        "armv7l",
        needed=["libopenblas.so.0", "libgomp.so.1", "libpython3.9.so.1.0"],
        versions=["GLIBC_2.32", "GLIBC_2.4", "GLIBCXX_3.4.29"],
    )
    path = torch_wheel(tmp_path, "armv7l", stale, "torch/_C.cpython-39-arm-linux-gnueabi.so")
    result = command("audit", path, "--target", A9, "--static", "--json")
    messages = {finding["code"]: finding["message"] for finding in json.loads(result.stdout)["findings"]}
    assert result.returncode == 1
    assert set(messages) == {"extension-suffix", "glibc-too-old", "libstdcxx-too-old", "missing-library"}
    assert "sudo apt install libgomp1 libopenblas-dev libpython3-dev" in messages["missing-library"]
    probed = replace(load_target(A9), libraries=("libopenblas.so.0", "libgomp.so.1", "libpython3.9.so.1.0"))
    assert "missing-library" not in found(path, probed)[1]


@pytest.mark.parametrize(
    ("tags", "code", "words"),
    [
        ("cp37-cp37m-linux_aarch64", "python-mismatch", "Python 3.7"),
        ("cp39-cp39-linux_armv7l", "wrong-architecture", "armv7l"),
        ("cp39-cp39-linux_arm64", "wrong-architecture", "should end in aarch64"),
        ("cp39-cp39-manylinux_2_34_aarch64", "glibc-too-old", "2.34"),
        ("cp39-none-macosx_11_0_arm64", "wrong-architecture", "macosx"),
    ],
)
def test_tags(tmp_path, tags, code, words):
    verdict, problems = found(wheel(tmp_path, f"torch-1.0-{tags}.whl", {}), A53)
    assert verdict == "fails" and list(problems) == [code] and words in problems[code]


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "folder"])
def test_the_x86_libtorch_on_a_pi(tmp_path, kind):
    name, content, path = "libtorch/lib/libtorch.so", library("x86_64"), tmp_path / f"libtorch.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, content)
    elif kind == "folder":
        (path / name).parent.mkdir(parents=True)
        (path / name).write_bytes(content)
    else:
        path.write_bytes(tar_of({name: content}, "gz"))
    assert "--sdk" in found(path, A53)[1]["wrong-architecture"]
    assert found(path, PC)[0] == "runs"


def test_page_size(tmp_path):
    path = torch_wheel(tmp_path, "aarch64", library("aarch64", align=4096))
    assert list(found(path, "zcu104:rhel-8", python="3.9")[1]) == ["page-size"]
    assert found(path, A53)[0] == "runs"


def test_atomics_without_libatomic(tmp_path):
    path = torch_wheel(tmp_path, "armv7l", library("armv7l", undefined=["__atomic_fetch_add_8"]))
    assert "libatomic" in found(path, A9)[1]["missing-library"]


def test_an_unguarded_atomic_in_a_bundled_library(tmp_path):
    content = library("aarch64", code=NOP + LDADDAL, symbols=["acl_init"])
    path = torch_wheel(tmp_path, "aarch64", content, "torch.libs/libarm_compute.so")
    verdict, problems = found(path, A53)
    assert verdict == "risky" and "acl_init" in problems["illegal-instruction"]
    assert found(path, PI5) == ("runs", {})


def test_guarded_atomics_and_vector_kernels_are_no_alarm(tmp_path):
    sve = bytes.fromhex("e0e3a004")
    assert found(torch_wheel(tmp_path, "aarch64", library("aarch64", code=FLAG_CHECK + LDADDAL + sve)), A53) == (
        "runs",
        {},
    )


def test_a_wheel_tuned_for_a_pi_on_a_cortex_a9(tmp_path):
    thumb_udiv = bytes.fromhex("00bf b0fbf1f0 00bf")
    path = torch_wheel(tmp_path, "armv7l", library("armv7l", code=thumb_udiv))
    assert "idivt" in found(path, A9)[1]["illegal-instruction"]
    assert found(path, "raspberry-pi-2:debian-11") == ("runs", {})


def test_a_thumb_call_and_branch_are_not_an_arm_division(tmp_path):
    division, thumb, arm = bytes.fromhex("10f130e7"), bytes.fromhex("2046 2946") * 2, bytes.fromhex("0400a0e1") * 2
    in_thumb, in_arm = (library("armv7l", code=(other + division + other) * 50) for other in (thumb, arm))
    assert found(torch_wheel(tmp_path, "armv7l", in_thumb), A9) == ("runs", {})
    assert "idiva" in found(torch_wheel(tmp_path, "armv7l", in_arm), A9)[1]["illegal-instruction"]


def test_chance_matches_in_a_large_32_bit_library_are_no_alarm(tmp_path):
    code = random.Random(1).randbytes(4 << 20)
    assert found(torch_wheel(tmp_path, "armv7l", library("armv7l", code=code)), A9) == ("runs", {})
    assert found(torch_wheel(tmp_path, "armv7l", library("armv7l", code=code + bytes.fromhex("b0fbf1f0") * 60)), A9)[1]


@given(st.lists(st.one_of(st.integers(0, 2**32 - 1), st.sampled_from([each.value for each in patterns("aarch64")]))))
def test_the_quick_scan_agrees_with_the_plain_one(words):
    group = [each for each in patterns("aarch64") if each.feature == "atomics"]
    quick = list(_matches(b"".join(word.to_bytes(4, "little") for word in words), group))
    assert quick == [4 * index for index, word in enumerate(words) if feature_of(word, "aarch64") == "atomics"]


def test_a_scan_that_was_not_made_says_so(tmp_path):
    compiled = torch_wheel(tmp_path, "x86_64", library("x86_64"))
    wheel(tmp_path, "filelock-3.0-py3-none-any.whl", {"filelock.py": b""})
    audit = torchport.audit(tmp_path, PC, static=True)
    assert [(each.code, each.file) for each in audit.findings] == [("not-checked", compiled.name)]
    assert audit.ran_on is None


def test_numpy(tmp_path):
    def built_with(text):
        return torch_wheel(tmp_path, "aarch64", library("aarch64", text=text), "torch/lib/libtorch_python.so")

    with_numpy_2 = replace(load_target(A53), numpy="2.0.2")
    assert found(built_with(b"numpy.core.multiarray failed"), A53) == ("runs", {})
    assert list(found(built_with(b"numpy.core.multiarray failed"), with_numpy_2)[1]) == ["numpy-too-new"]
    assert found(built_with(b"numpy._core._multiarray_umath numpy.core.multiarray"), with_numpy_2) == ("runs", {})
    assert list(found(built_with(b"PyTorch was compiled without NumPy support"), A53)[1]) == ["numpy-missing"]


def test_a_torchvision_for_another_torch_and_abi(tmp_path):
    torch_wheel(tmp_path, "aarch64", library("aarch64", symbols=["_ZN3c105ErrorC1ERKSs"]), "torch/lib/libc10.so")
    new_abi = library("aarch64", undefined=["_ZN3c105ErrorC1ENSt7__cxx1112basic_stringIcEE"], needed=["libtorch.so"])
    wheel(tmp_path, "torchvision-0.21.0-cp39-cp39-linux_aarch64.whl", {"torchvision/_C.so": new_abi}, ["torch==2.6.0"])
    assert set(found(tmp_path, A53)[1]) == {"torchvision-mismatch", "cxx-abi"}


@pytest.mark.parametrize(
    ("gpus", "driver", "codes"),
    [
        (["3.7", "6.1", "9.0"], None, []),
        (["3.5", "3.7"], None, ["gpu-unsupported"]),
        (["6.1"], "440.33", ["driver-too-old"]),
    ],
)
def test_each_gpu_and_the_driver(tmp_path, gpus, driver, codes):
    cuda = library("x86_64", fatbin=fatbin(("sass", 37), ("sass", 60)) + fatbin(("ptx", 86)))
    path = torch_wheel(
        tmp_path, "x86_64", cuda, "torch/lib/libtorch_cuda.so", **{"torch/version.py": "cuda = '11.8'\n"}
    )
    assert list(found(path, PC, gpus=gpus, driver=driver)[1]) == codes


def test_bad_input(tmp_path):
    good = torch_wheel(tmp_path, "aarch64", library("aarch64", text=bytes(range(256)) * 99))
    whole, name = good.read_bytes(), good.name

    def refused(content, *words, file=name):
        (tmp_path / file).write_bytes(content)
        assert_clear_error(command("audit", tmp_path / file, "--target", A53, "--static"), 2, *words)

    refused(whole[: len(whole) // 2], "cut off or corrupt")
    refused(whole[:80] + bytes(60) + whole[140:], "cut off or corrupt")
    refused(b"<html>404</html>", "not a wheel")
    refused(tar_of({"a": bytes(range(256)) * 999}, "gz")[:-200], "cut off or corrupt", file="libtorch.tar.gz")
    refused(tar_of({"README": "x"}), "no wheel and no Linux library", file="notes.tar")
    refused(tar_of({"../../escaped": library("aarch64")}), "outside its folder", file="escape.tar")
    refused(tar_of({"lib.so": library("aarch64")[:300]}), "damaged ELF", file="cut.tar")
    # The size in the zip's directory, which is read before anything is unpacked.
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(5):
            archive.writestr(str(number), "")
            archive.filelist[-1].file_size = 0xFFFFFFF0
    refused((tmp_path / "many.zip").read_bytes(), "16 GiB", file="many.zip")


@given(st.integers(0, 700), st.binary(min_size=1, max_size=8))
def test_any_damage_to_a_library_is_a_verdict_or_a_clear_error(tmp_path_factory, place, damage):
    content = bytearray(library("aarch64", needed=["libm.so.6"], versions=["GLIBC_2.17"], code=LDADDAL, symbols=["f"]))
    content[place : place + len(damage)] = damage
    with contextlib.suppress(torchport.InputError):
        assert found(torch_wheel(tmp_path_factory.mktemp("w"), "aarch64", bytes(content)), A53)[0]


@pytest.mark.parametrize(
    ("symbol", "verdict"), [("_ZN3c1013intrusive_ptrIiE6reset_Ev", "risky"), ("fp16_kernel", "runs")]
)
def test_a_clean_run_does_not_clear_atomics_that_every_operator_shares(tmp_path, symbol, verdict):
    (tmp_path / "lib.so").write_bytes(library("aarch64", code=LDADDAL, symbols=[symbol]))
    binary = read_binary("lib.so", tmp_path / "lib.so", load_target(A53))
    assert conclude(binary.findings, binary.suspicions, ran_cleanly=True).verdict == verdict


@pytest.mark.parametrize(
    ("requires", "verdict"), [(">=3.10", "fails"), ("<3.9", "fails"), (">=3.9.1", "runs"), ("x", "runs")]
)
def test_requires_python(tmp_path, requires, verdict):
    with zipfile.ZipFile(path := tmp_path / "a-1-py3-none-any.whl", "w") as archive:
        archive.writestr("a-1.dist-info/METADATA", f"Name: a\nVersion: 1\nRequires-Python: {requires}\n")
        archive.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    assert found(path, A53)[0] == verdict


def test_a_numpy_that_is_too_old(tmp_path):
    module = library("aarch64", text=b"module was compiled against NumPy C-API version 0x%x (NumPy 1.23) but")
    name = "a-1-cp310-cp310-linux_aarch64.whl"
    for files, requires in (({"a.abi3.so": module}, []), ({}, ["numpy>=1.23"])):
        path = wheel(tmp_path, name, files, requires)
        assert list(found(path, "zcu104:pynq-3.0")[1]) == ["numpy-too-old"]
        assert found(path, replace(load_target("zcu104:pynq-3.0"), numpy="1.23.0")) == ("runs", {})
