"""A plan always leaves a way forward, and outlives its tables."""

import datetime
import hashlib
import json
from types import SimpleNamespace

import pytest
from helpers import NOWHERE, OFFLINE, assert_clear_error, command, serving
from hypothesis import given
from hypothesis import strategies as st
from mock_index import X86

import torchport
from torchport.repositories.artifact import Artifact
from torchport.repositories.mirrors import Mirrors
from torchport.repositories.store import Store
from torchport.resolve.builds import estimate
from torchport.resolve.builds.stack import stack_for
from torchport.resolve.official import learning, releases
from torchport.target import catalog
from torchport.target.naming import load_target

PC = "x86-64-v3:debian-12"


@pytest.fixture(autouse=True)
def forgetting():
    yield
    releases.use(releases.Learnt())


def test_another_python_of_the_system_comes_before_a_wheel_by_hand():
    first, second, _ = command("plan", "z15:rhel-8").stdout.splitlines()[:3]
    assert "Python 3.11" in first and second == "  torchport build z15:rhel-8 --python 3.11 --torch 2.6.0 --out dist"


@given(
    st.sampled_from(sorted(catalog.boards())),
    st.sampled_from(sorted(catalog.systems())),
    st.sampled_from([[], ["--gpu", "7.0"]]),
)
def test_nothing_is_never_said_above_something(board, system, gpu):
    if (result := command("plan", f"{board}:{system}", *gpu)).returncode == 2:
        assert_clear_error(result, 2, "does not")
        return
    plan = torchport.plan(f"{board}:{system}", gpus=gpu[1:])
    assert ("Nothing is known" in result.stdout) == (
        plan.action == "impossible" and not (plan.advice or plan.alternatives)
    )
    assert plan.confirmed != bool(plan.unconfirmed) and all(each in result.stdout for each in plan.unconfirmed)
    assert all(each.command in result.stdout for each in plan.alternatives) and "Why not" not in result.stdout


def test_others_builds_come_with_an_address_a_command_and_their_conditions():
    power9, power8 = (torchport.plan(f"{each}:rhel-9", python="3.12") for each in ("power9", "power8"))
    (ibm,) = (each for each in power9.alternatives if each.route == "vendor")
    assert "wheels.developerfirst.ibm.com" in ibm.command and "https://github.com/ppc64le" in ibm.note
    assert "ibm.com" not in json.dumps([power8.command, *map(str, power8.alternatives)])
    gpus = torchport.plan("power9:ubuntu-20.04", python="3.11", gpus=["V100"], driver="535.104.05")
    assert "open-ce" in gpus.command and any("--gpu none" in each for each in gpus.advice)
    assert "Qengineering" in torchport.plan("jetson-nano:ubuntu-20.04").instructions
    assert "First install Python 3.6" in torchport.plan("jetson-nano:ubuntu-22.04").instructions
    assert "390 driver" in torchport.plan(PC, gpus=["GTX 580"]).instructions


def test_the_long_list_is_behind_verbose():
    short, long = (command("plan", "jetson-nano:jetpack-4", *each).stdout for each in ([], ["--verbose"]))
    assert len(short.splitlines()) < 16 and "Why not" in long and "numpy==1.19.4" in short.splitlines()[1]


def test_a_dry_run_fetches_nothing_and_allows_for_the_host_and_for_earlier_work(cache, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)

    def dry_run(slowness):
        monkeypatch.setattr(estimate, "slowness", lambda: slowness)
        return torchport.build("pynq-z2:debian-11", dry_run=True, jobs=1)

    first = dry_run(1)
    assert "torch-2.6.0" in first.to_compile and dry_run(2).estimate.seconds == 2 * first.estimate.seconds
    assert not list(cache.root.iterdir())
    stack = stack_for(load_target("pynq-z2:debian-11"), "torch")
    for recipe in stack.recipes:
        estimate.Headway(cache.root, stack.instruction_set, "3.9").record(recipe, 0.5 if recipe.name == "torch" else 1)
    assert (
        dry_run(1).to_compile == ("torch-2.6.0",) and 0.3 < dry_run(1).estimate.seconds / first.estimate.seconds < 0.5
    )
    assert "minutes of compiling" in command("build", "pynq-z2:debian-11", "--dry-run").stdout
    assert "not on the machine" in command("plan", "pynq-z2:debian-11").stdout.splitlines()[2]


def add_the_next_release(pypi):
    pypi.add("torch", "2.17.0", "cuda-toolkit[cudart]==13.4.1", tag=X86)
    pypi.add("torchvision", "0.31.0", "torch==2.17.0", tag=X86)
    pypi.add("torchvision", "0.32.0", "torch==2.18.0", tag=X86)
    pypi.add("cuda-toolkit", "13.4.1")


def test_a_release_that_is_asked_for_is_learnt_and_kept(pypi, get):
    assert_clear_error(command("plan", PC, "--torch", "2.17"), 2, "no PyTorch 2.17", releases.index_date())
    add_the_next_release(pypi)
    assert get("--gpu", "8.6", "--driver", "580.95", target=PC).versions["torchvision"] == "0.31.0"
    assert "CUDA 13.4" in get("--gpu", "8.6", "--driver", "535.1", "torch==2.17.0", target=PC).missing["torch"]
    plan = torchport.plan(PC, torch="2.17", gpus=["8.6"])
    assert (plan.torch, plan.cuda, plan.requirements[1]) == ("2.17.0+cu134", "13.4", "torchvision==0.31.0")
    pypi.requests.clear()
    assert not plan.confirmed and torchport.plan(PC).torch == "2.17.0+cpu" and not pypi.requests


@pytest.mark.parametrize("is_online", [True, False])
def test_data_that_is_a_month_old_is_renewed_or_else_used_as_it_is(pypi, monkeypatch, is_online):
    add_the_next_release(pypi)
    monkeypatch.delenv("TORCHPORT_REFRESH")
    shipped = datetime.date.fromisoformat(releases.index_date())

    def plan_after(days):
        date = SimpleNamespace(
            today=lambda: shipped + datetime.timedelta(days), fromisoformat=datetime.date.fromisoformat
        )
        monkeypatch.setattr(learning, "datetime", SimpleNamespace(date=date))
        return command("plan", PC)

    assert "torch 2.16.0" in plan_after(29).stdout and not pypi.requests
    if not is_online:
        monkeypatch.setenv("PIP_INDEX_URL", NOWHERE)
    result = plan_after(31)
    assert result.returncode == 0 and f"torch {'2.17.0' if is_online else '2.16.0'}" in result.stdout
    assert (f"still that of {shipped}" in result.stderr) != is_online and not plan_after(31).stderr


@pytest.mark.parametrize("file", ["libz1_1.2-3_armhf.deb", "zlib_1.2.orig.tar.xz"])
@pytest.mark.parametrize("hashed", [hashlib.sha1, hashlib.sha256])
def test_a_file_that_has_left_the_mirror_is_found_on_a_snapshot_service(tmp_path, cache, file, hashed):
    digest = hashed(b"content").hexdigest()
    pages = {
        "mr/binary/libz1/index.html": {
            "result": [{"binary_version": "1:1.2-3", "source": "zlib", "version": "1:1.2-3"}]
        },
        "mr/package/zlib/1:1.2-3/binfiles/libz1/1:1.2-3": {"result": [{"hash": digest, "architecture": "armhf"}]},
        "mr/package/zlib/index.html": {"result": [{"version": "1:1.3-1"}, {"version": "1:1.2-3"}]},
        "mr/package/zlib/1:1.2-3/srcfiles": {"fileinfo": {digest: [{"name": file}]}},
    }
    for name, text in {f"file/{digest}": "content", **{name: json.dumps(page) for name, page in pages.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    artifact = Artifact("debian", f"pool/main/z/zlib/{file}", hashlib.sha256(b"content").hexdigest())

    def store(spare):
        mirrors = Mirrors(f"{address}/debian", spare)
        vars(mirrors)["_from_debootstrap"] = {}
        return Store(cache.root, mirrors)

    with serving(tmp_path) as address:
        with pytest.raises(torchport.DownloadError, match="snapshot service with --archive-mirror"):
            store(None).file(artifact)
        assert store(address).file(artifact).read_bytes() == b"content"
