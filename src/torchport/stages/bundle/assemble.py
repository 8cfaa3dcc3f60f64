"""Writes a bundle's archive."""

import itertools
import lzma
import tarfile
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from torchport.events import Step
from torchport.formats.archives import write_tar
from torchport.formats.records import to_json
from torchport.model.bundle import BUNDLE_NAME, Bundle
from torchport.sources.download import Downloader
from torchport.stages.bundle import launchers, runtime
from torchport.stages.bundle.environment import install_wheels
from torchport.system.files import write_if_changed


def assemble(bundle: Bundle, wheels: Sequence[Path], downloader: Downloader, archive: Path) -> None:
    listener, python = downloader.cache.listener, bundle.runtime.python
    with tempfile.TemporaryDirectory(dir=downloader.cache.scratch()) as scratch:
        top = Path(scratch, bundle.folder)
        listener(Step(f"Installing {len(wheels)} wheels beside Python {python} and glibc {bundle.runtime.glibc}"))
        runtime.lay_out(top / launchers.BASE, bundle.runtime, downloader)
        install_wheels(top, python, wheels)
        launchers.write_python(top, python)
        launchers.write_kernel_registration(top, bundle.torch)
        write_if_changed(top / BUNDLE_NAME, to_json(bundle))
        listener(Step(f"Writing {archive.name}"))
        write_tar(top, archive)


def is_a_bundle(archive: Path) -> bool:
    try:
        with tarfile.open(archive) as tar:
            top = tar.next()
            if top is None or not top.name.startswith("torch-"):
                return False
            inside = itertools.takewhile(lambda member: member.name.startswith(top.name), tar)
            return any(member.name == f"{top.name}/{BUNDLE_NAME}" for member in inside)
    except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error):
        return False
