"""The command that packs PyTorch with its own Python and C library."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchport._api.shared import working_cache
from torchport.errors import InputError
from torchport.events import Listener

if TYPE_CHECKING:
    from torchport.model.bundle import Bundle
    from torchport.model.target import Target


def bundle(
    target: str | Path | Target,
    output: str | Path,
    *,
    torch: str | None = None,
    wheels: str | Path | None = None,
    python: str | None = None,
    arch: str | None = None,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    force: bool = False,
    mirror: str | None = None,
    archive_mirror: str | None = None,
    on_event: Listener | None = None,
) -> Bundle:
    """Writes the tar archive `output`, of official wheels or of the folder `wheels`. `python` is the bundle's own."""
    if torch and wheels is not None:
        raise InputError("The folder's wheels fix the version of torch.", "Give --torch or --with, not both.")
    with working_cache(on_event) as cache:
        from torchport.catalog.targets import load_target
        from torchport.formats.archives import compression_of
        from torchport.pipeline import bundles
        from torchport.sources.download import Downloader
        from torchport.sources.mirrors import Mirrors
        from torchport.stages.bundle.assemble import is_a_bundle
        from torchport.system.files import prepare_folder
        from torchport.system.outputs import check_replaceable

        machine, archive = load_target(target, arch=arch, gpus=gpus, driver=driver), Path(output)
        if archive.is_dir():
            raise InputError(f"{archive} is a folder.", "Name the archive itself, such as torch.tar.")
        compression_of(archive)
        check_replaceable(archive, "a bundle", is_a_bundle, force=force)
        prepare_folder(archive.parent)
        downloader = Downloader(cache, Mirrors(mirror, archive_mirror))
        return bundles.bundle(machine, torch, python, None if wheels is None else Path(wheels), archive, downloader)
