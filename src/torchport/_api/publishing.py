"""The command that shares finished builds."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchport._api.shared import clear_errors
from torchport.errors import InputError
from torchport.events import Listener, ignore

if TYPE_CHECKING:
    from torchport.model.site import Published


def publish(
    folders: str | Path | Sequence[str | Path], to: str | Path, *, force: bool = False, on_event: Listener | None = None
) -> Published:
    """Adds the output folders of `build` to the static site in the folder `to`: all of them, or none."""
    from torchport.catalog.targets import for_anyone
    from torchport.stages.plan.commands import site_command
    from torchport.stages.publish.evidence import read_build
    from torchport.stages.publish.update import update_site

    paths = [Path(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    if not paths:
        raise InputError("There is nothing to publish.", "Name the --out folder of a finished `torchport build`.")
    if not str(to) or "://" in str(to):
        raise InputError(f"{str(to)!r} is not a folder.", "Publish to a folder, and then serve or upload that.")
    if os.name == "nt":
        raise InputError("Publishing needs file locks that Windows lacks.", "Run it in WSL.")
    builds = []
    with clear_errors():
        for path in dict.fromkeys(paths):
            build, target = read_build(path, on_event or ignore)
            builds.append((path, replace(build, command=site_command(build, for_anyone(target)))))
        return update_site(Path(to), builds, on_event or ignore, force=force)
