"""--hosts, with real distcc and an sshd on loopback whose login is not root."""

import os
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import TARGET, assert_clear_error
from loopback_ssh import ssh_server
from tiny_project import FILES, VALUES, write_recipe

NOBODY = 65534
# `behave` decides the fate of each compile after the trial one.
LOGIN = """
export HOME={home} XDG_CACHE_HOME=
cd
case $SSH_ORIGINAL_COMMAND in *serve*)
    [ -e {folder}/served ] && . {folder}/behave
    echo >> {folder}/served
esac
exec {drop_root} sh -c "$SSH_ORIGINAL_COMMAND"
"""


@pytest.fixture(scope="module")
def helper(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("helper")
    with tempfile.TemporaryDirectory(suffix=" home") as home:
        drop_root = ""
        if os.getuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            drop_root = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
        with ssh_server(folder, LOGIN.format(home=f"'{home}'", folder=folder, drop_root=drop_root)) as server:

            def build(out, behave="", hosts=f"{server.address}/3", changes=None, env=None, whole=False):
                (folder / "served").unlink(missing_ok=True)
                (folder / "behave").write_text(behave)
                # A new macro, so that the compiler cache has none of it.
                fresh = f"{FILES['CMakeLists.txt']}target_compile_definitions(_tiny PRIVATE A{uuid.uuid4().hex})\n"
                recipe = write_recipe(tiny.folder, "0.8", {"CMakeLists.txt": fresh, **(changes or {})})
                if whole:
                    (recipe / "batches.json").write_bytes((tiny.recipe / "batches.json").read_bytes())
                    assert tiny.run("batches", TARGET, "--torch", "0.8").returncode == 0
                words = [
                    "build",
                    TARGET,
                    "--torch",
                    "0.8",
                    "--out",
                    out,
                    "--hosts",
                    hosts,
                    *([] if whole else ["--preflight"]),
                ]
                return tiny.run(*words, env={"PATH": server.path, **(env or {})})

            yield SimpleNamespace(build=build, folder=folder, home=Path(home), address=server.address)


def log_of(tiny):
    text = next(Path(tiny.env["TORCHPORT_CACHE"]).glob("logs/torch-0.8-*.log")).read_text()
    return text.rpartition("$ cmake --fresh")[2]


def assert_compiled_here_instead(tiny, result, complaint):
    assert result.returncode == 0, result.stderr
    assert complaint in log_of(tiny)
    assert next(Path(tiny.env["TORCHPORT_CACHE"]).glob("work/torch-0.8-*/out/*/*/module.cpp.o")).stat().st_size


def test_a_helper_is_sent_the_compiler_and_compiles_batches_too(tiny, helper, tmp_path):
    result = helper.build(tmp_path, hosts=f"{helper.address}/8,127.0.0.1:9", whole=True)
    assert result.returncode == 0, result.stderr
    script = "import torch; print(torch.values())"
    shown = tiny.run("run", TARGET, "--with", tmp_path, "--", "python", "-c", script, cwd=tmp_path)
    assert shown.stdout == f"{VALUES}\n", shown.stderr
    assert "takes 8 jobs" in result.stderr and "Building without 127.0.0.1:9: " in result.stderr
    assert next(helper.home.glob(".cache/torchport-helper/*/bin/clang")).stat().st_uid != 0
    log = log_of(tiny)
    compiles = log.count("Building CXX object") - log.count(".pch\n")
    assert "fastpath/all-" in log and "distcc[" not in log
    assert len((helper.folder / "served").read_text()) == 1 + compiles


def test_a_helper_that_dies_in_a_compile(tiny, helper, tmp_path):
    result = helper.build(tmp_path, "head -c 100 > /dev/null; kill -9 $$")
    assert_compiled_here_instead(tiny, result, "server provided no answer")


def test_a_helper_that_never_answers(tiny, helper, tmp_path):
    result = helper.build(tmp_path, "cat > /dev/null; exit", env={"DISTCC_IO_TIMEOUT": "3"})
    assert_compiled_here_instead(tiny, result, "IO timeout")


def test_a_compile_error_is_still_the_first_thing_shown(tiny, helper, tmp_path):
    result = helper.build(tmp_path, changes={"module.cpp": "int plain() { return undeclared; }\n"})
    assert_clear_error(result, 4, "failed:\n  ", "module.cpp:1:22", "undeclared identifier")
    assert "module.cpp:1:22" in result.stderr.split("failed:\n")[1].splitlines()[0]
