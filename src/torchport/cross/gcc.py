"""The cross GCC of the sysroot's own Debian, as a user's extension or a stock build would use."""

from pathlib import Path

from torchport.catalog import data
from torchport.cross.inputs import debian_root
from torchport.cross.toolchain import Toolchain
from torchport.sources.debian import DebianIndex
from torchport.sources.download import Downloader
from torchport.system import host
from torchport.system.files import write_if_changed
from torchport.system.process import shell_line


def write_gcc(toolchain: Toolchain, downloader: Downloader, folder: Path) -> None:
    """Writes `cc` and `c++` into `folder`."""
    isa = toolchain.isa
    suite = data.systems()[isa.sysroot_system].suite
    assert suite
    with DebianIndex(downloader.cache, downloader.mirrors) as debian:
        packages = debian.resolve(suite, host.debian_architecture(), [f"g++-{isa.gcc}-{isa.triple}"])
    root = debian_root(downloader, packages)
    # GCC's own libraries are under usr/lib. That Debian's glibc is not, so the host's is used.
    libraries = ":".join(map(str, root.glob("usr/lib/*-linux-gnu")))
    # The cross packages lack headers that the target's libc6-dev brings, such as the crypt.h of Python.h.
    flags = [f"--sysroot={root}", "-idirafter", f"{toolchain.sysroot}/usr/include", *isa.flags]
    for name, driver in (("cc", "gcc"), ("c++", "g++")):
        line = shell_line([root / f"usr/bin/{isa.triple}-{driver}-{isa.gcc}", *flags])
        write_if_changed(folder / name, f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {line} "$@"\n', executable=True)
