import getpass
import os
import shutil
import socket
import subprocess

import pytest
from helpers import assert_clear_error, command

import torchport


@pytest.fixture
def address(tmp_path, monkeypatch):
    """An sshd on loopback, and the system's ssh set up to reach only that."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "StrictModes no\nPidFile none\nPasswordAuthentication no\nUsePAM no\n"
        'ForceCommand echo "Welcome to the board"; eval "$SSH_ORIGINAL_COMMAND"\n'
    )
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    options = f"-F none -i {tmp_path}/user -o UserKnownHostsFile={tmp_path}/known -o BatchMode=yes"
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} {options} "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    with subprocess.Popen(
        ["/usr/sbin/sshd", "-D", "-e", "-f", tmp_path / "sshd_config"], stderr=subprocess.PIPE
    ) as sshd:
        assert any(b"Server listening" in line for line in sshd.stderr)
        yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
        sshd.terminate()


def test_it_finds_what_a_local_probe_finds(address):
    there, here = torchport.probe(address), torchport.probe()
    assert (there.arch, there.cpu, there.glibc, there.page_size) == (here.arch, here.cpu, here.glibc, here.page_size)
    assert there.python and there.interpreter


def test_a_refused_login(address):
    assert_clear_error(command("probe", address.replace("//", "//no-")), 2, "Permission denied")
