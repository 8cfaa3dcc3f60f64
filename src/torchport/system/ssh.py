"""The user's own ssh, with the user's own settings."""

import re
import shutil

from torchport.errors import InputError

_ADDRESS = re.compile(r"(?:ssh://)?((?:\w[\w.-]*@)?(?:\w[\w.-]*|\[[\w:]+\])(?::\d{1,5})?)/?", re.I | re.A)


def command_for(address: str, options: tuple[str, ...] = (), *, without_ssh: str = "Install it.") -> list[str]:
    """Add the remote command to it. `without_ssh` is the advice for a machine that has none."""
    if not (found := _ADDRESS.fullmatch(address)):
        raise InputError(f"{address!r} is not an address that ssh takes.", "Write ssh://[user@]host[:port].")
    if (program := shutil.which("ssh")) is None:
        raise InputError("There is no ssh on this machine.", without_ssh)
    settings = [word for option in ("ConnectTimeout=20", *options) for word in ("-o", option)]
    return [program, *settings, "--", f"ssh://{found[1]}"]
