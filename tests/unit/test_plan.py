"""The expected answers are model-labelled, from public reports of these machines."""

import json
import re
import shlex
from dataclasses import replace

import pytest
from fake_elf import wheel
from helpers import OFFLINE, assert_clear_error, command, serving, sha256, use_only
from hypothesis import given
from hypothesis import strategies as st

import torchport
from torchport.resolve.official import releases
from torchport.system.versions import is_older, numbers
from torchport.target import Cpu, catalog
from torchport.target.naming import load_target

X86 = "x86-64-v3:ubuntu-22.04"


@pytest.mark.parametrize(
    ("target", "options", "refused", "code", "accepted"),
    [
        ("raspberry-pi-4:debian-11", {}, "2.4.0", "illegal-instruction", ["2.3.1", "2.4.1"]),
        ("zcu104:debian-13", {}, "2.10.0", "illegal-instruction", ["2.9.1", "2.11.0"]),
        ("raspberry-pi-4:debian-12", {}, "2.6.0", "illegal-instruction", ["2.5.1"]),
        ("x86-64-v2:ubuntu-20.04", {}, "1.6.0", "illegal-instruction", ["1.5.1"]),
        ("x86-64-v1:debian-11", {}, "2.1.2", "illegal-instruction", ["2.0.1"]),
        ("x86-64-v3:ubuntu-18.04", {"python": "3.11"}, "2.7.0", "glibc-too-old", ["2.6.0"]),
        ("zcu104:ubuntu-18.04", {"python": "3.11"}, "2.7.0", "glibc-too-old", ["2.5.1"]),
        ("x86-64-v3:rhel-7", {"python": "3.9"}, "1.7.0", "python-mismatch", ["1.7.1"]),
        ("zcu104:rhel-8", {}, "1.8.0", "page-size", ["1.8.1"]),
        ("x86-64-v3:debian-10", {"gpus": ["3.5"]}, "1.3.1", "gpu-unsupported", ["1.3.0"]),
        (X86, {"gpus": ["8.6"], "driver": "470.86"}, "2.8.0", "driver-too-old", ["2.7.1"]),
        (X86, {"gpus": ["12.0"]}, "2.6.0", "gpu-unsupported", ["2.7.0"]),
    ],
)
def test_a_release_is_refused_for_the_right_reason(target, options, refused, code, accepted):
    plan = torchport.plan(target, torch=refused, **options)
    assert plan.action != "install" and plan.reasons[0].code == code
    assert [torchport.plan(target, torch=version, **options).action for version in accepted] == ["install"] * len(
        accepted
    )


@pytest.mark.parametrize(
    ("target", "options", "action", "torch"),
    [
        ("pynq-z2:debian-11", {}, "build", "2.6.0"),
        ("raspberry-pi-5:debian-12", {"torch": "2.4.0"}, "install", "2.4.0"),
        ("x86-64-v3:ubuntu-18.04", {"python": "3.11", "gpus": ["3.7"]}, "adapt", "2.7.1+cu118"),
        ("x86-64-v3:ubuntu-18.04", {"python": "3.11", "gpus": ["3.7"], "torch": "2.6"}, "install", "2.6.0+cu118"),
        ("x86-64-v3:ubuntu-18.04", {"python": "3.11", "gpus": ["8.6"]}, "adapt", "2.16.0+cu132"),
        ("x86-64-v3:ubuntu-18.04", {"python": "3.11", "gpus": ["8.6"], "torch": "2.6"}, "install", "2.6.0+cu124"),
        (X86, {"gpus": ["6.1"], "torch": "2.8"}, "install", "2.8.0+cu126"),
        (X86, {"gpus": ["sm_70"], "torch": "2.8"}, "install", "2.8.0+cu128"),
        (X86, {"gpus": ["3.7"]}, "install", "2.7.1+cu118"),
        (X86, {"gpus": ["3.5"]}, "build", "2.6.0"),
        (X86, {"gpus": ["8.6"], "driver": "390.157"}, "impossible", None),
        (X86, {"gpus": ["8.9"], "driver": "470.86"}, "impossible", None),
        ("jetson-nano:ubuntu-18.04", {}, "manual", "1.10.0"),
        ("pynq-z2:pynq-2.6", {}, "manual", "1.9.1"),
        ("z15:ubuntu-22.04", {}, "build", "2.6.0"),
        ("z14:rhel-8", {"python": "3.11"}, "build", "2.6.0"),
        ("z13:ubuntu-22.04", {}, "build", "2.6.0"),
        ("z13:ubuntu-22.04", {"torch": "2.11.0"}, "manual", "2.11.0"),
        ("visionfive-2:ubuntu-24.04", {}, "manual", "2.14.0"),
        ("raspberry-pi-zero:raspberry-pi-os-12", {}, "build", "2.6.0"),
        ("raspberry-pi-zero:debian-12", {}, "impossible", None),
    ],
)
def test_the_answer(target, options, action, torch):
    plan = torchport.plan(target, **options)
    assert (plan.action, plan.torch) == (action, torch)


@pytest.mark.parametrize(("gpu", "alternative"), [("2.0", "1.1.0"), ("2.1", "1.1.0"), ("3.0", "1.12.1")])
def test_a_gpu_that_cuda_has_left_gets_the_plug_in(gpu, alternative, tmp_path):
    plan = torchport.plan(X86, gpus=[gpu], driver="390.157")
    assert (plan.action, plan.torch, plan.cuda, plan.plug_in) == ("install", "2.13.0", None, "torch_fermi")
    assert shlex.split(plan.command)[-1] == plan.requirements[-1] == "./devices[fermi]"
    assert plan.advice[0].startswith(f"The alternative is torch {alternative} with CUDA")
    assert not any("cuDNN" in reason.message for reason in plan.reasons)
    assert_clear_error(command("plan", X86, "--gpu", gpu, "--download", tmp_path), 2, "on no index")


def test_the_plug_in_suits_the_old_cpu_beside_the_card():
    plan = torchport.plan("x86-64-v1:debian-12", gpus=["2.1"])
    assert plan.plug_in and "numpy==2.3.5" in plan.requirements and "mkldnn" in plan.reasons[-1].message


@pytest.mark.parametrize("options", [{"gpus": ["2.1", "8.6"]}, {"gpus": ["2.1"], "sdk": True}, {"gpus": ["3.7"]}, {}])
def test_the_plug_in_is_for_python_on_old_gpus_alone(options):
    assert torchport.plan(X86, **options).plug_in is None


@pytest.mark.parametrize(("target", "options"), [("x86-64-v2:ubuntu-20.04", {}), (X86, {"torch": "1.1.0"})])
def test_fermi_without_the_plug_in_gets_its_known_stack_and_its_faults(target, options):
    plan = torchport.plan(target, gpus=["2.1"], **options)
    assert options or ("torch_fermi" in plan.advice[0] and "Python 3.10" in plan.advice[0])
    assert (plan.action, plan.cuda, plan.requirements) == (
        "manual",
        "8.0",
        ("torch==1.1.0", "torchvision==0.3.0", "pillow<7"),
    )
    assert all(words in plan.instructions for words in ("GCC 5.4", "Python 3.7", "MNIST example fails"))


def test_each_gpu_gets_a_verdict():
    plan = torchport.plan(X86, gpus=["3.7", "3.5"])
    assert [(gpu.capability, gpu.supported) for gpu in plan.gpus] == [("3.7", True), ("3.5", False)]


def test_pins():
    assert "numpy==1.26.4" in torchport.plan(X86, torch="2.2.2").requirements
    assert "pillow==6.2.2" in torchport.plan("x86-64-v3:debian-10", torch="1.1").requirements
    numpy = next(each for each in torchport.plan("x86-64-v1:debian-12").requirements if each.startswith("numpy"))
    assert is_older(numpy, "2.4")


def test_the_command_uses_the_interpreter_that_users_run_and_keeps_the_systems_numpy():
    words = shlex.split(torchport.plan("zcu104:pynq-3.0").command)
    assert words[:2] == ["sudo", "/usr/local/share/pynq-venv/bin/python3"]
    assert [word for word in words if word.startswith("numpy")] == ["numpy<2"] and "--upgrade" not in words
    assert torchport.plan("raspberry-pi-4:raspberry-pi-os-12").command.startswith("python3 -m venv ~/torch-env && ~/")
    assert torchport.plan("x86-64-v3:rhel-8", python="3.11").command.startswith("python3.11 -m pip install --extra")
    assert torchport.plan("x86-64-v3:rhel-7").command.startswith("python3 -m pip install --upgrade pip && ")


def test_the_real_cure_comes_first():
    assert "64-bit" in torchport.plan("raspberry-pi-4:raspberry-pi-os-12", arch="armv7l").advice[0]
    assert not any(
        "64-bit" in each
        for board in ("pynq-z2", "raspberry-pi-2")
        for each in torchport.plan(f"{board}:debian-12").advice
    )
    assert "--python 3.11" in str(torchport.plan("x86-64-v3:rhel-8").alternatives[0])
    guest = load_target("x86-64-v1:debian-12")
    guest = replace(guest, cpu=Cpu(features=(*guest.cpu.features, "hypervisor")))
    assert "virtual machine" in torchport.plan(guest).advice[0]


def test_cautions():
    assert "outside upstream support" in torchport.plan("x86-64-v1:debian-12").reasons[-1].message
    assert "wrong values" in torchport.plan("z14:rhel-8").reasons[-2].message
    assert not torchport.plan("zcu104:pynq-3.0").confirmed


def test_only_armv8_0_is_kept_from_the_wheels_that_have_nvidias_blas():
    for target in ("zcu104:pynq-3.0", "ultra96v2:pynq-3.1", "raspberry-pi-4:raspberry-pi-os-12"):
        plan = torchport.plan(target)
        assert (plan.action, plan.torch) == ("install", "2.9.1") and "CPU index" in plan.advice[-1]
        named = torchport.plan(target, torch="2.11")
        assert (named.torch, named.confirmed) == ("2.11.0+cpu", False) and "NVIDIA's BLAS" in named.reasons[0].message
        assert "/whl/cpu torch==2.11.0+cpu torchvision==0.26.0 " in named.command
        assert torchport.plan(target, torch="2.11", sdk=True).command == named.command
    assert torchport.plan("raspberry-pi-5:raspberry-pi-os-12", torch="2.11").torch == "2.11.0+cpu"


def test_libtorch_and_its_abi():
    old, new = torchport.plan("x86-64-v3:rhel-7", torch="2.6", sdk=True), torchport.plan(X86, sdk=True)
    assert (old.torch, old.cxx11_abi) == (
        "2.6.0+cpu",
        False,
    ) and "libtorch-shared-with-deps-2.6.0%2Bcpu.zip" in old.command
    assert (new.torch, new.cxx11_abi) == (releases.versions("torch")[0] + "+cpu", True)
    assert torchport.plan("zcu104:ubuntu-18.04", sdk=True).torch == "2.9.1"
    assert torchport.plan("x86-64-v3:rhel-7", sdk=True).command == "torchport get x86-64-v3:rhel-7 --sdk --out dist"


PAIRS = [
    f"{name}:{system}"
    for name, board in catalog.boards().items()
    for system, facts in catalog.systems().items()
    if set(catalog.cpus()[board.cpu].modes) & set(facts.architectures)
    if not facts.gpus or board.gpu in facts.gpus
]


@given(
    st.sampled_from(PAIRS),
    st.lists(st.sampled_from(["2.0", "3.5", "3.7", "6.1", "8.6", "12.0"]), max_size=2),
    st.booleans(),
)
def test_every_newer_release_has_a_reason_and_the_chosen_one_fits(name, gpus, sdk):
    plan = torchport.plan(name, gpus=gpus, sdk=sdk)
    chosen = numbers(plan.torch) if plan.action in ("install", "adapt", "build") else ()
    assert {reason.torch for reason in plan.reasons} >= {
        each for each in releases.versions("torch") if numbers(each) > chosen
    }
    if plan.action == "install" and not sdk:
        assert all(gpu.supported != bool(plan.plug_in) for gpu in plan.gpus)
        for project, _, version in (each.partition("==") for each in plan.requirements):
            assert not version or releases.has_wheel(project, version.partition("+")[0], plan.target)


def test_the_command_line():
    result = command("plan", "Raspberry-Pi-4:Debian-11")
    assert result.returncode == 0 and "pip install torch==2.8.0" in result.stdout
    assert re.search(r" (1 day|(?!1 )\d+ days) ago", result.stdout)
    result = command("plan", X86, "--gpu", "8.6", "--driver", "390", "--json")
    assert result.returncode == 1 and {"action", "torch", "requirements", "cuda", "reasons"} <= set(
        json.loads(result.stdout)
    )
    for words, message in (
        (["--torch", "9"], "no PyTorch 9"),
        (["--gpu", "fast"], "capability"),
        (["-o", "x"], "for a build"),
    ):
        assert_clear_error(command("plan", X86, *words), 2, message)
    listed = json.loads(command("targets", "--json").stdout)
    assert (len(listed["boards"]), len(listed["systems"])) == (len(catalog.boards()), len(catalog.systems()))


@pytest.fixture
def index(tmp_path):
    def add(filename, *requires, folder=""):
        project = tmp_path / "web" / folder / filename.split("-")[0]
        project.mkdir(parents=True, exist_ok=True)
        digest = sha256(wheel(project, filename, {}, requires).read_bytes())
        with (project / "index.html").open("a") as page:
            page.write(f'<a href="{filename}#sha256={digest}">{filename}</a>')

    with serving(tmp_path / "web") as address:
        yield address, add


def test_download_follows_the_targets_markers_not_the_hosts(index, tmp_path, monkeypatch):
    address, add = index
    use_only(address, monkeypatch)
    tags = "cp39-cp39-manylinux2014_aarch64"
    add(f"torch-2.5.1-{tags}.whl", "sympy", 'cuda; platform_machine == "x86_64"', 'new; python_version >= "3.10"')
    add("torch-2.5.1-cp39-cp39-manylinux1_x86_64.whl")
    add(f"torchvision-0.20.1-{tags}.whl", "sympy<2")
    for filename in (
        f"numpy-2.0.2-{tags}.whl",
        f"pillow-11.3.0-{tags}.whl",
        "sympy-1-py3-none-any.whl",
        "sympy-2-py3-none-any.whl",
    ):
        add(filename)
    plan = torchport.plan("zcu104:debian-11", torch="2.5.1", download=tmp_path / "wheels")
    assert [name.split("-")[:2] for name in plan.downloaded] == [
        *(["numpy", "2.0.2"], ["pillow", "11.3.0"], ["sympy", "1"], ["torch", "2.5.1"], ["torchvision", "0.20.1"])
    ]
    assert "--no-index --find-links wheels" in plan.command and (tmp_path / "wheels" / plan.downloaded[3]).exists()


def test_download_takes_torchvision_from_where_it_takes_torch(index, tmp_path, monkeypatch):
    address, add = index
    use_only(address, monkeypatch)
    monkeypatch.setenv("TORCHPORT_PYTORCH_MIRROR", address)
    planned = torchport.plan("zcu104:debian-12", torch="2.11")
    assert planned.torch == "2.11.0+cpu"
    for name, version in (each.removesuffix("+cpu").split("==") for each in planned.requirements):
        add(f"{name}-{version}-py3-none-any.whl")
        if name.startswith("torch"):
            add(f"{name}-{version}+cpu-py3-none-any.whl", folder="whl/cpu")
    saved = torchport.plan("zcu104:debian-12", torch="2.11", download=tmp_path / "wheels").downloaded
    assert [name.partition("-")[0] for name in saved if "+cpu" in name] == ["torch", "torchaudio", "torchvision"]


def test_a_published_wheel_saves_a_build(index):
    address, add = index
    add("torch-2.6.0-cp39-cp39-linux_armv7l.whl")
    plan = torchport.plan("pynq-z2:debian-11", index=address)
    assert plan.action == "install" and f"--extra-index-url {address}" in plan.command
    assert torchport.plan("pynq-z2:debian-12", index=address).action == "build"


def test_build_first_says_when_an_official_wheel_would_do(tmp_path, monkeypatch):
    # Or else it would go on, and build PyTorch.
    for name, nowhere in OFFLINE.items():
        monkeypatch.setenv(name, nowhere)
    result = command("build", "x86-64-v3:debian-12", "--torch", "2.6.0", "--out", tmp_path)
    assert result.stderr.startswith("The official PyTorch 2.6.0") and "pip install" in result.stderr
    assert result.returncode == 3


def test_download_takes_pypis_wheels_where_the_cpu_index_is_out_of_reach(index, tmp_path, monkeypatch):
    address, add = index
    use_only(address, monkeypatch)
    monkeypatch.setenv("TORCHPORT_PYTORCH_MIRROR", OFFLINE["PIP_INDEX_URL"])
    for each in torchport.plan("x86-64-v3:debian-12", torch="2.8").requirements:
        add(each.removesuffix("+cpu").replace("==", "-") + "-py3-none-any.whl")
    result = command("plan", "x86-64-v3:debian-12", "--torch", "2.8", "--download", tmp_path / "wheels")
    assert "gigabytes of CUDA" in result.stderr and " torch==2.8.0 " in result.stdout
