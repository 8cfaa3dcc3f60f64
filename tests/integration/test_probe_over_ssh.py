import pytest
from helpers import assert_clear_error, command
from loopback_ssh import ssh_server

import torchport


@pytest.fixture
def address(tmp_path, monkeypatch):
    with ssh_server(tmp_path, 'echo "Welcome to the board"; eval "$SSH_ORIGINAL_COMMAND"') as server:
        monkeypatch.setenv("PATH", server.path)
        yield server.address


def test_it_finds_what_a_local_probe_finds(address):
    there, here = torchport.probe(address), torchport.probe()
    assert (there.arch, there.cpu, there.glibc, there.page_size) == (here.arch, here.cpu, here.glibc, here.page_size)
    assert there.python and there.interpreter


def test_a_refused_login(address):
    assert_clear_error(command("probe", address.replace("//", "//no-")), 2, "Permission denied")
