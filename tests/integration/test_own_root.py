"""--root, with a Debian system as a disk image, an archive and a folder."""

import json
import os
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from disk_images import VENV, bare_machine, write_image, write_root
from helpers import OFFLINE, TARGET, assert_clear_error
from small_wheels import checks_that, pure_wheel

PYNQ = f'board = "pynq-z2"\nsystem = "pynq-3.0"\npython = "3.9"\nnumpy = "1.21.5"\nvenv = "/{VENV}"\n'

pytestmark = pytest.mark.usefixtures("debugfs")


@pytest.fixture(scope="module")
def own(tiny, tmp_path_factory):
    folder, copies = tmp_path_factory.mktemp("my card"), Path(tiny.env["TORCHPORT_CACHE"], "roots")
    with pytest.MonkeyPatch.context() as monkeypatch:
        root = write_root(bare_machine(tiny, monkeypatch).root, folder / "root")
    (folder / "pynq.toml").write_text(PYNQ)
    yield SimpleNamespace(root=root, image=write_image(root, folder / "sd card.img", 160), pynq=folder / "pynq.toml")
    # Each run would otherwise leave its copies in the tests' lasting cache.
    for link in copies.glob("*/usr/climbing"):
        link.parents[1].with_suffix(".done").unlink(missing_ok=True)
        shutil.rmtree(link.parents[1])


def test_wheels_are_tested_with_the_images_own_environment(tiny, own, tmp_path):
    shutil.copytree(tiny.out, tmp_path, dirs_exist_ok=True)
    pure_wheel(tmp_path, "app", "1", {"app.py": ""}, ["numpy==1.21.5"])
    before = own.image.stat().st_ctime_ns
    result = tiny.run("test", tmp_path, "--target", own.pynq, "--root", own.image, "--allow-unisolated", "--json")
    assert checks_that("failed", result) == {}
    assert {
        *("canary.idiva_traps", "markupsafe_works.escapes_in_compiled_code"),
        *("installation.numpy_is_still_the_systems", "installation.no_host_library_is_loaded"),
    } <= set(checks_that("passed", result))
    assert json.loads(result.stdout)["ran_on"] == "qemu-arm -cpu cortex-a9, in sd card.img"
    assert own.image.stat().st_ctime_ns == before


def test_a_build_is_tested_in_the_image(tiny, own, tmp_path):
    result = tiny.run("build", own.pynq, "--torch", "0.1", "--root", own.image, "--out", tmp_path, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["reached"], report["not_run"], report["findings"]) == ("tested", None, [])
    assert report["tests"]["ran_on"] == "qemu-arm -cpu cortex-a9, in sd card.img"


def test_a_build_in_the_image_does_not_download_the_locks_own_test_system(tiny, own, tmp_path):
    lock = json.loads((tiny.out / "torchport.lock").read_text())
    lock["testbed"]["root"].append({"origin": "debian", "path": "pool/main/g/gone/gone_1_all.deb", "sha256": "0" * 64})
    (tmp_path / "old.lock").write_text(json.dumps(lock))
    words = ["build", "--lock", tmp_path / "old.lock", "--out", tmp_path / "out"]
    for needs_it in ([], ["--root", own.image, "--fetch-only"]):
        assert_clear_error(tiny.run(*words, *needs_it, env=OFFLINE), 3, "gone_1_all.deb")
    result = tiny.run(*words, "--root", own.image, "--preflight", env=OFFLINE)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("kind", ["image", "archive", "folder"])
def test_it_is_unpacked_once_and_its_links_do_not_reach_the_host(tiny, own, tmp_path, kind):
    source = {"image": own.image, "folder": own.root, "archive": tmp_path / "root.tar"}[kind]
    if kind == "archive":
        with tarfile.open(source, "w") as tar:
            tar.add(own.root, "rootfs")
    script = (
        "import numpy, os, sys; links = [sys.base_prefix + name for name in ('/absolute', '/climbing')];"
        "print(numpy.WHOSE, [os.path.realpath(link).startswith(os.path.realpath(sys.base_prefix + '/..'))"
        " for link in links if os.path.islink(link)])"
    )
    for _ in range(2):
        result = tiny.run("run", own.pynq, "--root", source, "--", "python", "-c", script, cwd=tmp_path)
        assert result.stdout == "the image [True, True]\n", result.stderr
    assert "Unpacking" not in result.stderr
    assert os.readlink(own.root / "usr/bin/python3") == "/etc/alternatives/python3"


def test_a_folder_that_changed_is_copied_again(tiny, own, tmp_path):
    for text in ("one", "two"):
        (own.root / "etc/motd").write_text(text)
        assert tiny.run("run", TARGET, "--root", own.root, "--", "cat", "/etc/motd", cwd=tmp_path).stdout == text


def test_audit_runs_there_and_refuses_a_root_that_does_not_fit(tiny, own):
    words = ["audit", next(tiny.out.glob("torch-*.whl")), "--target", TARGET, "--root", own.image]
    audit = json.loads(tiny.run(*words, "--json").stdout)
    assert (audit["verdict"], audit["ran_on"]) == ("runs", "qemu-arm -cpu cortex-a9, in sd card.img")
    assert_clear_error(tiny.run(*words, "--python", "3.11"), 2, "has Python 3.9")
    assert_clear_error(tiny.run(*words, "--static"), 2, "--root")


def test_roots_that_cannot_stand_for_the_target_are_refused_before_unpacking(tiny, own, tmp_path):
    with own.image.open("rb") as whole:
        (tmp_path / "cut.img").write_bytes(whole.read(4 << 20))
    (tmp_path / "no pip/usr/bin").mkdir(parents=True)
    shutil.copy(own.root / "usr/bin/python3.9", tmp_path / "no pip/usr/bin")
    (tmp_path / "no pip/usr/bin/python3").symlink_to("python3.9")
    for target, root, words in (
        ("pynq-z2:pynq-3.0", own.image, "has Python 3.9, and the target has Python 3.10"),
        ("zcu104:debian-11", own.image, "for armv7l, and the target is aarch64"),
        (TARGET, tmp_path / "no pip", "has no pip"),
        (TARGET, tmp_path / "cut.img", "cut off"),
        (TARGET, tmp_path, "no Linux system"),
        (TARGET, tmp_path / "absent", "nothing at"),
    ):
        result = tiny.run("test", tiny.out, "--target", target, "--root", root)
        assert_clear_error(result, 2, words)
        assert "into the cache" not in result.stderr


def test_a_python_that_cannot_be_run_names_both_ways_to_run_it(tiny):
    for words in (["test", tiny.out, "--target", "pynq-z2:pynq-3.0"], ["run", "pynq-z2:pynq-2.7", "--", "python"]):
        assert_clear_error(tiny.run(*words), 2, "no Python 3.", "--root", "--on ssh://")
