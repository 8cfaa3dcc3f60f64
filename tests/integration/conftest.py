import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import CACHE, TARGET, torchport
from loopback_ssh import logging_in_to
from tiny_project import write_recipe


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The tiny extension, batched and built for real. Every path has a space in it."""
    folder = tmp_path_factory.mktemp("tiny project")
    env = {"TORCHPORT_CACHE": CACHE, "TORCHPORT_RECIPES": str(folder), "CFLAGS": "-march=native", "PYTHONPATH": ""}

    def run(*words, **options):
        return torchport(*words, **{**options, "env": {**env, **options.get("env", {})}})

    recipe, out = write_recipe(folder, "0.1"), folder / "my wheels"
    batched = run("batches", TARGET, "--torch", "0.1")
    assert batched.returncode == 0, batched.stderr
    built = run("build", TARGET, "--torch", "0.1", "--out", out, "--json")
    assert built.returncode == 0, built.stderr + built.stdout
    return SimpleNamespace(run=run, env=env, folder=folder, recipe=recipe, out=out, batched=batched, built=built)


@pytest.fixture(scope="session")
def namespaces():
    """Whether this host lets a user have them."""
    return subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode == 0


@pytest.fixture
def here(tmp_path_factory, monkeypatch):
    """This machine and its own Python, which is much quicker."""
    folder = tmp_path_factory.mktemp("here")
    (folder / "here.toml").write_text(f'arch = "{os.uname().machine}"\n')
    with logging_in_to(folder, monkeypatch, PATH=f"{Path(sys.executable).parent}:/usr/bin:/bin") as server:
        server.words = ["--target", folder / "here.toml", "--on", server.address]
        yield server
