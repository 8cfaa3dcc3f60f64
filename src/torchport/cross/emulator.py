"""qemu-user, playing one CPU."""

from dataclasses import dataclass
from pathlib import Path

from torchport.cross.inputs import debian_root
from torchport.model.testbed import Testbed
from torchport.sources.download import Downloader
from torchport.system.files import write_if_changed
from torchport.system.process import Command, shell_line


@dataclass(frozen=True)
class Emulator:
    qemu: Path
    busybox: Path

    @classmethod
    def unpack(cls, testbed: Testbed, downloader: Downloader) -> "Emulator":
        root = debian_root(downloader, testbed.emulator)
        return cls(root / "usr/bin" / f"{testbed.qemu}-static", root / "bin/busybox")

    def command(self, model: str, root: Path) -> list[str | Path]:
        return [self.qemu, "-cpu", model, "-L", root]


def write_launcher(path: Path, command: Command, program: Path | None = None) -> Path:
    """The host's kernel cannot start a target's program, but it can start this script."""
    words = f'-0 "$0" {shell_line([program])} ' if program else ""
    return write_if_changed(path, f'#!/bin/sh\nexec {shell_line(command)} {words}"$@"\n', executable=True)
