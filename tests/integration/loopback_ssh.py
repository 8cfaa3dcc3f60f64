"""An sshd on loopback, and an ssh set up to reach only that."""

import contextlib
import getpass
import os
import shlex
import socket
import subprocess
from types import SimpleNamespace

from programs import folder_of

LOGIN = 'echo "Welcome to the board"; export {settings}; cd "$HOME"; eval "$SSH_ORIGINAL_COMMAND"'


@contextlib.contextmanager
def ssh_server(folder, login_script):
    """Yields its `address`, and the `path` on which ssh is the one that knows it."""
    for key in ("host", "user"):
        subprocess.run(
            [folder_of("ssh") / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
        )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (folder / "login").write_text(login_script)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        f"StrictModes no\nPidFile none\nPasswordAuthentication no\nUsePAM no\nForceCommand . {folder}/login\n"
    )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    client = shlex.quote(str(folder_of("ssh") / "ssh"))
    options = f"-F none -i {folder}/user -o UserKnownHostsFile={folder}/known -o BatchMode=yes"
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {client} {options} "$@"\n')
    (folder / "ssh").chmod(0o755)
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    me = f"{getpass.getuser()}:x:{os.getuid()}:{os.getgid()}::{folder}:/bin/bash"
    (folder / "passwd").write_text(f"{me}\nsshd:x:65534:65534::/run/sshd:/bin/false\n")
    users = {"NSS_WRAPPER_PASSWD": folder / "passwd", "NSS_WRAPPER_GROUP": "/etc/group"}
    command = [folder_of("ssh") / "sshd", "-D", "-e", "-f", folder / "sshd_config"]
    with subprocess.Popen(command, env=users, stderr=subprocess.PIPE) as sshd:
        try:
            assert any(b"Server listening" in line for line in sshd.stderr)
            address = f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
            yield SimpleNamespace(address=address, path=f"{folder}:{os.environ['PATH']}")
        finally:
            sshd.terminate()


@contextlib.contextmanager
def logging_in_to(folder, monkeypatch, **settings):
    home, disk = folder / "home", folder / "disk"
    for each in (home, disk):
        each.mkdir()
    words = shlex.join(f"{name}={value}" for name, value in {**settings, "HOME": home, "TMPDIR": disk}.items())
    with ssh_server(folder, LOGIN.format(settings=words)) as server:
        monkeypatch.setenv("PATH", server.path)
        yield SimpleNamespace(address=server.address, files=lambda: [*home.iterdir(), *disk.iterdir()], disk=disk)
