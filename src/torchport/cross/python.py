"""The target's Python, described as data, since the build never runs it."""

import ast
import shutil
from dataclasses import dataclass
from pathlib import Path

from torchport.cross.inputs import key_of_files
from torchport.errors import BuildError
from torchport.formats.archives import unpack_deb
from torchport.model.lock import Lock
from torchport.sources.download import Downloader
from torchport.system.files import remove


@dataclass(frozen=True)
class PythonHeaders:
    version: str
    extension_suffix: str
    include: Path

    @classmethod
    def unpack(cls, lock: Lock, downloader: Downloader) -> "PythonHeaders":
        python = lock.python

        def fill(folder: Path) -> None:
            root = folder / "root"
            for package in python.headers:
                unpack_deb(downloader.file(package), root)
            _check_description(root, lock)
            # Debian keeps pyconfig.h apart from the other headers.
            for part in ("", lock.instruction_set.triple):
                headers = root / "usr/include" / part / f"python{python.version}"
                shutil.copytree(headers, folder / "include", dirs_exist_ok=True)
            remove(root)

        folder = downloader.cache.ensure("python", key_of_files(python.headers), fill)
        return cls(python.version, python.extension_suffix, folder / "include")


def _check_description(root: Path, lock: Lock) -> None:
    described = {
        "EXT_SUFFIX": lock.python.extension_suffix,
        "SIZEOF_VOID_P": lock.instruction_set.pointer_size,
    }
    for path in root.glob("usr/lib/python3*/_sysconfigdata_*.py"):
        actual = ast.literal_eval(path.read_text().split("build_time_vars =", 1)[1].strip())
        for key, value in described.items():
            if actual[key] != value:
                raise BuildError(
                    f"The lock gives the target's Python {key} = {value}, but that Python has {actual[key]}.",
                    "Correct the instruction set's entry in the catalog.",
                )
