"""Pins the Python and the C library of a bundle."""

from torchport.catalog import data
from torchport.catalog.buildable import suite_of
from torchport.catalog.bundles import debians_of
from torchport.model.bundle import Runtime
from torchport.model.target import Target
from torchport.sources.debian import DebianIndex
from torchport.sources.mirrors import Mirrors
from torchport.system.cache import Cache


def make_runtime(inside: Target, cache: Cache, mirrors: Mirrors) -> Runtime:
    architecture, platform = data.architectures()[inside.arch or ""].debian, data.platform()
    assert architecture
    python, c = debians_of(inside)
    headers = [name.format(python=python.python) for name in platform.python_headers]
    with DebianIndex(cache, mirrors) as debian:
        packages = (
            *debian.resolve(suite_of(python), architecture, platform.bundle_python),
            *debian.resolve(suite_of(python), architecture, headers, alone=True),
        )
        c_packages = debian.resolve(suite_of(c), architecture, platform.bundle_c)
    return Runtime(python.python, c.glibc, tuple(dict.fromkeys(packages)), c_packages)
