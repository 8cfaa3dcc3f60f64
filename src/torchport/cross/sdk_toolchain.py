"""The compiler and the emulator that an SDK's toolchain file finds in the cache."""

import string
from pathlib import Path

from torchport.cross.emulator import write_launcher
from torchport.cross.machine import Machine
from torchport.cross.toolchain import Toolchain, toolchain_key
from torchport.formats.records import to_plain
from torchport.model.lock import Lock
from torchport.model.sdk import Sdk
from torchport.sources.download import Downloader
from torchport.system.files import key_of, point_link, write_if_changed

_TEMPLATE = Path(__file__).parent.parent / "data/toolchain.cmake"


class _Template(string.Template):
    delimiter = "@"


def describe_sdk(lock: Lock, version: str) -> Sdk:
    return Sdk(
        target=lock.target,
        version=version,
        toolchain=key_of(toolchain_key(lock), to_plain(lock.testbed)),
        host=lock.host,
        instruction_set=lock.instruction_set,
        tools=lock.tools,
        sysroot=lock.sysroot,
        testbed=lock.testbed,
    )


def toolchain_file(sdk: Sdk) -> str:
    return _Template(_TEMPLATE.read_text()).substitute(entry=sdk.toolchain, processor=sdk.instruction_set.arch)


def bring_toolchain(sdk: Sdk, downloader: Downloader) -> Path:
    """SDKs that users have kept rely on the names in this folder."""
    toolchain, machine = Toolchain.unpack(sdk, downloader), Machine.unpack(sdk.testbed, downloader)
    folder = downloader.cache.root / "toolchains" / sdk.toolchain
    # Written every time, since they name the cache, which may have moved.
    for name, driver in (("cc", "clang"), ("c++", "clang++")):
        write_launcher(folder / name, toolchain.compiler(driver, folder))
    write_launcher(folder / "emulate", machine.qemu)
    point_link(folder / "sysroot", toolchain.sysroot)
    point_link(folder / "tools", toolchain.tools)
    write_if_changed(folder / "sdk.key", sdk.toolchain)
    return folder
