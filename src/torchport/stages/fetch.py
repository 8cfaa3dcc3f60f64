"""Fills the cache with every input of a lock."""

from torchport.model.lock import Lock
from torchport.sources.download import Downloader


def fetch(lock: Lock, downloader: Downloader) -> None:
    # Sources first: they are the likeliest to have gone.
    for locked in lock.recipes:
        for source in locked.recipe.sources:
            downloader.ensure(source.places)
    testbed = lock.testbed
    groups = [
        lock.wheels,
        lock.sysroot,
        lock.python.headers,
        testbed.root,
        testbed.python,
        testbed.wheels,
        testbed.emulator,
        testbed.sandbox,
        lock.tools,
        lock.sdk.host_packages if lock.sdk else (),
        (*lock.cuda.host_compiler, *lock.cuda.nvidia_files) if lock.cuda else (),
    ]
    groups += [packages for locked in lock.recipes for packages in (locked.system_packages, locked.host_packages)]
    for artifacts in groups:
        for artifact in artifacts:
            downloader.ensure([artifact])
