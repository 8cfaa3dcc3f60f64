"""Runs one suite on the target, and prints a line as each check starts and ends.

A suite is a module with `check_*` functions, or with a dictionary CHECKS.
"""

import importlib
import json
import os
import sys
import traceback
import unittest
from typing import Any, Callable, Dict


def say(state: str, name: str = "", detail: str = "") -> None:
    print("\n@check " + json.dumps([state, name, detail]), flush=True)


def no_host_library_is_loaded() -> None:
    """Where the root lacks a file, QEMU takes the host's, which the board will not have."""
    folders = os.environ["TORCHPORT_SYSTEM"].split(":") + [os.environ["PYTHONPATH"]]
    allowed = tuple(os.path.realpath(folder) + "/" for folder in folders)
    with open("/proc/self/maps") as maps:
        files = {line.split(None, 5)[5].strip() for line in maps if len(line.split(None, 5)) == 6}
    libraries = [path for path in files if ".so" in os.path.basename(path)]
    assert libraries, "no library was seen at all"
    strays = [path for path in libraries if not os.path.realpath(path).startswith(allowed)]
    assert not strays, "loaded from the host: {}".format(strays)


def main(request: Dict[str, Any]) -> None:
    os.environ["TORCHPORT_PACKAGES"] = json.dumps(request["packages"])
    os.environ["TORCHPORT_REQUEST"] = json.dumps(request)
    suite = importlib.import_module("checks." + request["suite"])
    checks: Dict[str, Callable[[], None]] = dict(getattr(suite, "CHECKS", {}))
    checks.update((name[6:], check) for name, check in vars(suite).items() if name.startswith("check_"))
    checks["no_host_library_is_loaded"] = no_host_library_is_loaded
    for name, check in list(checks.items())[request["skip"] :]:
        say("started", name)
        try:
            check()
        except unittest.SkipTest as reason:
            say("skipped", name, str(reason))
        except Exception:
            say("failed", name, "".join(traceback.format_exc().splitlines(True)[-5:])[-1200:].strip())
        else:
            say("passed", name)
    say("complete")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
