"""What is settled about a bundle before anything is downloaded."""

import shlex
import tarfile
import zipfile

import pytest
from helpers import assert_clear_error, command

import torchport
from torchport.binary.archives import write_tar
from torchport.deliver.bundle.fit import kernel_findings
from torchport.resolve.plan.bundles import insides_of
from torchport.system.versions import is_older, numbers
from torchport.target import Target, catalog
from torchport.target.buildable import debians_for
from torchport.target.naming import load_target


def offer(target, **options):
    return next((str(each) for each in torchport.plan(target, **options).alternatives if each.route == "bundle"), None)


@pytest.mark.parametrize("target", ["x86-64-v3:rhel-7", "x86-64-v3:ubuntu-18.04", "x86-64-v3:ubuntu-20.04"])
def test_it_is_offered_where_glibc_or_python_is_in_the_way(target):
    newest = torchport.plan("x86-64-v3:debian-13").torch
    assert f"torch {newest} with no build" in offer(target)
    assert "cannot see the system's Python packages" in offer(target)
    assert offer(target).endswith(f"torchport bundle {target} -o torch.tar")


def test_it_is_not_offered_where_it_gives_nothing():
    assert offer("x86-64-v3:debian-13") is None
    assert offer("pynq-z2:debian-12") is None
    assert offer("x86-64-v3:rhel-7", python="3.11", torch="2.6.0") is None
    assert offer("x86-64-v3:rhel-7", sdk=True) is None


@pytest.mark.parametrize(
    "target",
    ["z13:rhel-7", "power8:rhel-7", "power9:ubuntu-18.04", "visionfive-2:ubuntu-24.04", "x86-64-v3:alpine-3.22"],
)
def test_it_leads_the_plan_where_torchport_has_no_wheel(target):
    assert command("plan", target).stdout.splitlines()[1].strip() == f"torchport bundle {target} -o torch.tar"


def test_debians_torch_is_offered_beside_an_older_build_with_the_checks_that_it_fails():
    assert torchport.plan("z15:debian-12").action == "build"
    assert "torch_values.save_and_load" in offer("z15:debian-12")
    assert offer("z15:debian-12", torch="2.6.0") is None
    assert offer("power9:rhel-9", gpus=["7.0"]) is None


def test_the_offer_keeps_the_gpu_and_the_release():
    pascal = {"gpus": ["6.1"], "driver": "535.54"}
    line = offer("x86-64-v3:rhel-7", python="3.11", **pascal)
    assert f"torch {torchport.plan('x86-64-v3:debian-13', **pascal).torch.partition('+')[0]} " in line
    assert shlex.split(line.rpartition(": ")[2])[3:] == ["--gpu", "6.1", "--driver", "535.54", "-o", "torch.tar"]
    assert "--torch 2.8.0" in offer("x86-64-v3:rhel-7", torch="2.8.0")


@pytest.mark.parametrize("system", [name for name, each in catalog.systems().items() if "x86_64" in each.architectures])
def test_its_c_library_is_never_older_than_the_systems_if_debian_has_one_as_new(system):
    target = load_target(f"x86-64-v3:{system}")
    floor = min(target.glibc or "0", debians_for(target)[-1].glibc, key=numbers)
    assert insides_of(target)
    assert not any(is_older(inside.glibc, floor) for inside in insides_of(target))


@pytest.mark.parametrize(
    ("target", "found"),
    [
        (Target(system="rhel-7"), []),
        (Target(system="rhel-7", kernel="2.6"), [("kernel-too-old", "error")]),
        (Target(kernel="3.2"), []),
        (Target(), [("not-checked", "warning")]),
    ],
)
def test_the_kernel_is_checked(target, found):
    assert [(each.code, each.severity) for each in kernel_findings(target, "3.2", "2.36")] == found


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["x86-64-v3:rhel-7", "-o", "torch.zip"], 2, "End it in .tar"),
        (["x86-64-v3:rhel-7", "-o", "."], 2, "is a folder"),
        (["x86-64-v3:rhel-7", "-o", "t.tar", "--python", "3.6"], 2, "--python 3.9 or 3.11 or 3.13"),
        (["x86-64-v3:rhel-7", "-o", "t.tar", "--torch", "9.9"], 2, "There is no PyTorch 9.9"),
        (["x86-64-v3:rhel-7", "-o", "t.tar", "--torch", "2.6.0", "--with", "wheels"], 2, "not both"),
        (["x86-64-v3:rhel-7", "-o", "t.tar", "--with", "missing"], 2, "missing"),
        (["x86-64-v3:rhel-7", "-o", "t.tar", "--with", "wheels"], 1, "does not fit a bundle"),
        (["pynq-z2:pynq-2.6", "-o", "t.tar"], 1, "torchport build pynq-z2:debian-13"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, words, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wheels").mkdir()
    zipfile.ZipFile(tmp_path / "wheels/torch-2.6.0-cp311-cp311-linux_armv7l.whl", "w").close()
    assert_clear_error(command("bundle", *words), status, message)
    assert [path.name for path in tmp_path.iterdir()] == ["wheels"]


@pytest.mark.parametrize("name", ["a.tar", "a.TAR.GZ", "a.tgz", "a.tar.xz"])
def test_an_archive_keeps_links_and_programs_and_nothing_of_its_maker(tmp_path, name):
    (top := tmp_path / "top").mkdir()
    (top / "program").write_text("#!/bin/sh\n")
    (top / "link").symlink_to("program")
    for folder, mode in (("first", 0o700), ("second", 0o775)):
        (top / "program").chmod(mode)
        (tmp_path / folder).mkdir()
        write_tar(top, tmp_path / folder / name)
    assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    with tarfile.open(tmp_path / "first" / name) as tar:
        assert (tar.getmember("top/program").mode, tar.getmember("top/link").linkname) == (0o755, "program")
