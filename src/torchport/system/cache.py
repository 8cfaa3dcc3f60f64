"""The folder that holds downloads, tools and results, each under the key of its inputs."""

import contextlib
import os
import re
import stat
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import platformdirs

from torchport.errors import InputError
from torchport.events import Note, tell
from torchport.system.files import empty_folder, key_of, point_link
from torchport.system.locks import locked

C = TypeVar("C", bound="Cache")

_PLAIN_PATH = re.compile(r"[A-Za-z0-9_./-]+")


@dataclass(frozen=True)
class Cache:
    root: Path

    @staticmethod
    def location() -> Path:
        return (
            Path(os.environ.get("TORCHPORT_CACHE") or platformdirs.user_cache_dir("torchport")).expanduser().resolve()
        )

    @classmethod
    def open(cls: type[C], folder: Path | None = None) -> C:
        folder = folder.expanduser().resolve() if folder else cls.location()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(
                f"Cannot use {folder} as the cache: {error.strerror}.",
                "Set TORCHPORT_CACHE to a folder that you can write.",
            ) from None
        return cls(_plain_alias(folder))

    def lock(self, kind: str, name: str) -> contextlib.AbstractContextManager[None]:
        waiting = Note(f"Waiting for another torchport, which is working on {name}.")
        return locked(self.root / "locks" / f"{kind}-{name}", lambda: tell(waiting))

    def in_use(self, *, exclusively: bool = False) -> contextlib.AbstractContextManager[None]:
        """Held by every command that works here, so that pruning waits for them."""
        waiting = Note("Waiting for another torchport that is using the cache.")
        return locked(self.root / "locks" / "all", lambda: tell(waiting), shared=not exclusively)

    def scratch(self) -> Path:
        """A folder of its own, since random names cannot be told from a user's."""
        folder = self.root / "tmp" / ".torchport-scratch"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def has_locked(self, kind: str, name: str) -> bool:
        """Lock files stay, so they show what torchport made, finished or not."""
        return (self.root / "locks" / f"{kind}-{name}").is_file()

    def has(self, kind: str, name: str) -> bool:
        return (self.root / kind / f"{name}.done").exists() and (self.root / kind / name).is_dir()

    def ensure(self, kind: str, name: str, fill: Callable[[Path], object]) -> Path:
        """The folder `kind/name`. It is filled in place, since conda's files record their own path."""
        folder = self.root / kind / name
        if not self.has(kind, name):
            with self.lock(kind, name):
                if not self.has(kind, name):
                    done = self.root / kind / f"{name}.done"
                    done.unlink(missing_ok=True)
                    fill(empty_folder(folder))
                    done.touch()
        return folder


def _plain_alias(folder: Path) -> Path:
    """Makefiles and shebang lines cannot hold spaces, so builds reach such a cache through a link."""
    if sys.platform != "linux" or _PLAIN_PATH.fullmatch(str(folder)):
        return folder
    links = Path(f"/tmp/torchport-{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    status = links.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
        raise InputError(
            f"The cache's path needs a link in {links}, but that folder is not yours alone.",
            "Remove it, or set TORCHPORT_CACHE to a path of letters, digits and dashes.",
        )
    return point_link(links / key_of(str(folder)), folder)
