"""The parts of the cache, and which of them are cheap to lose."""

from dataclasses import dataclass

from torchport.system.cache import Cache
from torchport.system.files import files_under, remove


@dataclass(frozen=True)
class Part:
    holds: str
    precious: bool = False


PARTS = {
    "resolved": Part("the versions that the indexes gave", precious=True),
    "downloads": Part("files, by hash", precious=True),
    "prefixes": Part("compiled packages", precious=True),
    "ccache": Part("compiled files", precious=True),
    "own": Part("the hashes of wheels that were built here", precious=True),
    "checks": Part("results of the check on batches", precious=True),
    "upstream": Part("lists of PyTorch's own tests, and the results of interrupted runs", precious=True),
    "suites": Part("PyTorch's own tests, unpacked"),
    "work": Part("source trees and objects"),
    "wheels": Part("packed wheels"),
    "sdks": Part("packed SDKs"),
    "toolchains": Part("what the SDKs' toolchain files use"),
    "sources": Part("unedited sources, to compare --source with"),
    "kits": Part("the compiler, packed for --hosts"),
    "tools": Part("compilers and other host tools"),
    "cuda": Part("NVIDIA's toolkits, unpacked"),
    "conda": Part("unpacked conda packages"),
    "roots": Part("unpacked systems, and copies of --root"),
    "python": Part("the targets' Python headers"),
    "machines": Part("emulated machines"),
    "installations": Part("wheels installed for tests"),
    "logs": Part("build logs"),
    "tmp": Part("scratch files"),
}


def sizes_mb(cache: Cache) -> dict[str, int]:
    """Hard links count once."""
    seen: set[int] = set()
    sizes = {}
    for name in PARTS:
        if (cache.root / name).is_dir():
            files = {
                status.st_ino: status.st_size for status in (path.lstat() for path in files_under(cache.root / name))
            }
            sizes[name] = sum(size for inode, size in files.items() if inode not in seen) >> 20
            seen |= files.keys()
    return sizes


def prune(cache: Cache, *, everything: bool) -> None:
    """Only torchport's own folders, in case TORCHPORT_CACHE holds others."""
    with cache.in_use(exclusively=True):
        for name, part in PARTS.items():
            if everything or not part.precious:
                # The marks go first, so that an interrupted removal leaves nothing that looks whole.
                for mark in [*(cache.root / name).glob("*.done"), *(cache.root / name).glob("*/*.key")]:
                    mark.unlink()
                remove(cache.root / name)
