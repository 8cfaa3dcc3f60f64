"""The command to paste on the target."""

import shlex
from collections.abc import Sequence

from torchport.catalog import data
from torchport.formats.versions import is_older, minor, numbers
from torchport.model.target import Target

PYTORCH_DOWNLOADS = "https://download.pytorch.org"
_NEW_VENV = "~/torch-env"
# The first that reads every manylinux tag.
_PIP_NEEDED = "20.3"


def kept_packages(target: Target) -> dict[str, tuple[str, str]]:
    """For each package that the system depends on: its version, and a requirement that leaves it in place."""
    if target.system is None or target.numpy is None or "numpy" not in data.systems()[target.system].keeps:
        return {}
    # Not the exact version: if the catalog's were out by a patch number, pip would replace the real one.
    return {"numpy": (target.numpy, f"numpy<{numbers(target.numpy)[0] + 1}")}


def install_command(
    target: Target, requirements: Sequence[str], indexes: Sequence[str] = (), folder: str | None = None
) -> str:
    system = data.systems()[target.system] if target.system else None
    own_python = system is None or minor(target.python or "") == system.python
    python = shlex.quote(
        target.interpreter
        or (
            f"{target.venv}/bin/python3"
            if target.venv
            else "python3"
            if own_python
            else f"python{minor(target.python or '')}"
        )
    )
    steps = []
    if system and system.needs_root and own_python and target.venv in (None, system.venv):
        python = f"sudo {python}"
    elif target.externally_managed and not target.venv:
        steps.append(f"{python} -m venv {_NEW_VENV}")
        python = f"{_NEW_VENV}/bin/python"
    if folder is not None:
        if needs_newer_pip(target):
            steps.append(f"{python} -m pip install --upgrade --no-index --find-links {shlex.quote(folder)} pip")
        sources = ["--no-index", "--find-links", folder]
    else:
        if needs_newer_pip(target):
            steps.append(f"{python} -m pip install --upgrade pip")
        sources = [word for index in indexes for word in ("--extra-index-url", index)]
    return " && ".join([*steps, f"{python} -m pip install {shlex.join([*sources, *requirements])}"])


def needs_newer_pip(target: Target) -> bool:
    return is_older(target.pip, _PIP_NEEDED)
