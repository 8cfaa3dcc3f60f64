"""The user's own ssh, with the user's own settings."""

import contextlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator

from torchport.errors import InputError

_ADDRESS = re.compile(r"(?:ssh://)?((?:\w[\w.-]*@)?(?:\w[\w.-]*|\[[\w:]+\])(?::\d{1,5})?)/?", re.I | re.A)
_TIDYING_S = 120


def command_for(address: str, options: tuple[str, ...] = (), *, without_ssh: str = "Install it.") -> list[str]:
    """Add the remote command to it. `without_ssh` is the advice for a machine that has none."""
    if not (found := _ADDRESS.fullmatch(address)):
        raise InputError(f"{address!r} is not an address that ssh takes.", "Write ssh://[user@]host[:port].")
    if (program := shutil.which("ssh")) is None:
        raise InputError("There is no ssh on this machine.", without_ssh)
    settings = [word for option in ("ConnectTimeout=20", *options) for word in ("-o", option)]
    return [program, *settings, "--", f"ssh://{found[1]}"]


class Session:
    """A command to converse with. It keeps the user's environment and terminal, which ssh needs."""

    def __init__(self, address: str | None, command: str) -> None:
        """With no address, it runs on this machine."""
        # Three minutes of silence end it, as when a board loses power.
        options = ("RequestTTY=no", "ServerAliveInterval=60", "ServerAliveCountMax=3")
        login = ["/bin/sh", "-c"] if address is None else command_for(address, options)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        self._ssh = subprocess.Popen([*login, command], stdin=pipe, stdout=pipe, stderr=self._errors)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._errors.close()

    def send(self, blocks: Iterable[bytes]) -> None:
        """A connection that has ended shows in `lines`."""
        assert self._ssh.stdin
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._ssh.stdin.writelines(blocks)
            self._ssh.stdin.flush()

    def lines(self) -> Iterator[bytes]:
        assert self._ssh.stdout
        with self._ssh.stdout as output:
            yield from output

    def last_words(self) -> str:
        self.close()
        self._errors.seek(0)
        return (self._errors.read().decode(errors="replace").strip().splitlines() or ["it said nothing"])[-1]

    def close(self) -> None:
        """Ends the command's input, and gives it time to tidy up."""
        assert self._ssh.stdin
        try:
            with contextlib.suppress(BrokenPipeError):
                self._ssh.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._ssh.wait(_TIDYING_S)
        finally:
            self._ssh.kill()
            self._ssh.wait()
