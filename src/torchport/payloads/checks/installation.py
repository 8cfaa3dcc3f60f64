"""Each wheel is installed at its version, and each of its libraries loads on the bare system."""

import functools
import glob
import json
import os
import re
import subprocess
import sys

SITE = os.environ["PYTHONPATH"]


def is_installed(name: str, version: str) -> None:
    found = [os.path.basename(path)[: -len(".dist-info")].split("-") for path in glob.glob(SITE + "/*.dist-info")]
    assert [name, version] in [[re.sub(r"[_.]", "-", each[0]).lower(), each[1]] for each in found], found


CHECKS = {
    name + "_is_installed": functools.partial(is_installed, name, version)
    for name, version in sorted(json.loads(os.environ["TORCHPORT_PACKAGES"]).items())
}


def check_every_library_finds_what_it_needs() -> None:
    for parent, _, names in os.walk(SITE):
        for path in (os.path.join(parent, name) for name in names if re.search(r"\.so(\.\d+)*$", name)):
            # With this variable, the loader lists what it would load in place of running the program.
            traced = {**os.environ, "QEMU_SET_ENV": "LD_TRACE_LOADED_OBJECTS=1,LD_PRELOAD=" + path}
            listing = subprocess.check_output([sys.executable], env=traced, stderr=subprocess.STDOUT).decode()
            assert path in listing and "not found" not in listing and "ERROR" not in listing, listing
