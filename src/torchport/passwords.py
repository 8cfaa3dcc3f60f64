"""Keeps the passwords in addresses out of all that torchport prints or stores."""

import re

_ADDRESS = re.compile(r"\b(?!file:)[a-z][a-z0-9+]*://\S+", re.I)
_SCHEME = re.compile(r"\s*[a-z][a-z0-9+]*:/+", re.I)


def login_in(address: str) -> str:
    """The `user:password@` of an address, even of one that is malformed or has no scheme. It may be empty."""
    scheme = _SCHEME.match(address)
    login, at, _ = address[scheme.end() if scheme and "//" in scheme[0] else 0 :].rpartition("@")
    # A path may hold an @ too, but it follows a plain host.
    in_a_path = re.fullmatch(r"[\w.-]*(/.*)?/|[\w-]*\.[\w.-]+/.*|([\w-]*\.[\w.-]+|localhost):\d+(/.*)?/|/.*", login)
    is_an_ssh_user = address.startswith("ssh://") and ":" not in login
    return "" if in_a_path or is_an_ssh_user or address.startswith("file:") else login + at


def without_login(address: str) -> str:
    return address.replace(login_in(address), "", 1)


def without_passwords(text: str) -> str:
    return _ADDRESS.sub(lambda found: without_login(found[0]), text)
