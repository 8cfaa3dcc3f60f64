"""test --on, through a real ssh and sshd."""

import importlib.metadata
import json
import os
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from disk_images import bare_machine
from helpers import TARGET, TORCHPORT, assert_clear_error, command, heed_ctrl_c
from loopback_ssh import logging_in_to
from small_wheels import checks_that, pure_wheel


@pytest.fixture
def board(tiny, tmp_path_factory, monkeypatch):
    """Debian's Arm Python under QEMU."""
    machine = bare_machine(tiny, monkeypatch)
    settings = {"PATH": machine.view / "launchers", "PYTHONHOME": machine.python_home}
    with logging_in_to(tmp_path_factory.mktemp("board"), monkeypatch, **settings) as server:
        yield server


def test_the_checks_run_there_survive_a_crash_and_leave_nothing(tiny, board, tmp_path):
    shutil.copytree(tiny.out, tmp_path, dirs_exist_ok=True)
    # The suite of this wheel's recipe imports it.
    pure_wheel(tmp_path, "pillow", "11.3.0", {"PIL/__init__.py": "import os; os.abort()"})
    result = tiny.run("test", tmp_path, "--target", TARGET, "--on", board.address, "--json")
    failed = checks_that("failed", result)
    assert list(failed) == ["pillow_works.import"] and "SIGABRT" in failed["pillow_works.import"]
    assert {
        *("canary.neon_runs", "canary.idiva_traps", "markupsafe_works.escapes_in_compiled_code"),
        *("installation.every_library_finds_what_it_needs", "installation.no_other_copy_of_a_library_is_loaded"),
    } <= set(checks_that("passed", result))
    assert (result.returncode, json.loads(result.stdout)["ran_on"]) == (1, board.address)
    assert board.files() == []


def test_a_package_that_the_machine_has_is_replaced_only_for_the_test(here, tmp_path):
    pure_wheel(tmp_path, "iniconfig", "99", {"iniconfig/__init__.py": ""}, ["pytest"])
    before = importlib.metadata.version("iniconfig")
    assert "installation.iniconfig_is_installed" in checks_that(
        "passed", command("test", tmp_path, *here.words, "--json")
    )
    assert importlib.metadata.version("iniconfig") == before and here.files() == []


def test_another_copy_of_a_library_and_one_that_cannot_load_are_noticed(here, tmp_path):
    pure_wheel(tmp_path, "app", "1", {"app/libc.so.6": "This is no library, and the system's is the one loaded."})
    assert list(checks_that("failed", command("test", tmp_path, *here.words, "--json"))) == [
        *("installation.every_library_finds_what_it_needs", "installation.no_other_copy_of_a_library_is_loaded")
    ]


def test_a_machine_that_does_not_match_is_refused_before_the_wheels_are_copied(here, tmp_path):
    pure_wheel(tmp_path, "app", "1", {})
    next(tmp_path.iterdir()).rename(tmp_path / "app-1-py3-none-linux_armv7l.whl")
    for options, words in (
        (["--python", "3.1"], "and the target has 3.1"),
        (["--target", TARGET], "and the target is armv7l"),
        ([], "it is for armv7l"),
    ):
        result = command("test", tmp_path, *here.words, *options)
        assert_clear_error(result, 2, words)
        assert "Copying" not in result.stderr and here.files() == []


def test_wheels_that_would_fill_its_disk(here, tmp_path):
    with zipfile.ZipFile(tmp_path / "huge-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("huge.py", "")
        wheel.getinfo("huge.py").file_size = 1 << 55
    assert_clear_error(command("test", tmp_path, *here.words), 2, "MB free", f"{here.disk} has")


def test_a_refused_login_and_options_that_conflict(here, tmp_path):
    pure_wheel(tmp_path, "app", "1", {})
    words = ["test", tmp_path, *here.words]
    assert_clear_error(command(*words, "--on", here.address.replace("//", "//no-")), 2, "Permission denied")
    assert_clear_error(command(*words, "--root", tmp_path), 2, "only one")


@pytest.mark.parametrize("whom", [os.killpg, os.kill], ids=["ssh too, as Ctrl-C does", "torchport alone"])
def test_an_interruption_ends_the_check_and_removes_the_folder(here, tmp_path, whom):
    started = tmp_path / "started"
    hangs = f"import os, time; os.symlink(str(os.getpid()), {str(started)!r}); time.sleep(600)"
    pure_wheel(tmp_path, "pillow", "11.3.0", {"PIL/__init__.py": hangs})
    words = [*TORCHPORT, "test", tmp_path, *here.words]
    with subprocess.Popen(words, start_new_session=True, preexec_fn=heed_ctrl_c) as test:
        while not started.is_symlink():
            assert test.poll() is None
            time.sleep(0.05)
        assert len(here.files()) == 1
        whom(test.pid, signal.SIGINT if whom is os.killpg else signal.SIGTERM)
        assert test.wait() == 130
    # With ssh gone, nothing here can tell when the machine has tidied up.
    for _ in range(1200):
        if not here.files():
            break
        time.sleep(0.05)
    assert here.files() == [] and not Path("/proc", os.readlink(started)).exists()
