"""Writes the pages that come from the code: run `.venv/bin/python docs/generate.py`. A test fails if they are stale."""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import get_args

import torchport
from torchport.cli.main import COMMANDS, examples_of, make_parser, name_of, summary_of
from torchport.resolve.plan.answer import Plan
from torchport.target import catalog

NOTICE = "<!-- docs/generate.py writes this page. Edit that, and run it. -->"
EVERYWHERE = ("help", "verbose", "quiet")
# What is shown beside a board's usual system, which a server lacks: a system, and any other Python.
OTHER_SYSTEMS = {
    "x86_64": [("rhel-7", "3.11"), ("rhel-8", "3.11"), ("ubuntu-18.04", "3.11"), ("debian-12", None)],
    "s390x": [("rhel-8", "3.11"), ("debian-12", None)],
    "ppc64le": [("rhel-8", "3.11"), ("debian-12", None)],
    "riscv64": [("debian-13", None)],
    "armv6l": [("raspberry-pi-os-12", None)],
}
ROUTES = {"install": "official", "adapt": "adapted", "build": "built", "manual": "by hand", "impossible": "none"}


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def option_row(action: argparse.Action) -> tuple[str, str]:
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    if action.option_strings:
        spelling = ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")
    else:
        spelling = {"*": f"[{value}…]", "+": f"{value}…", "?": f"[{value}]"}.get(str(action.nargs), str(value))
    return f"`{spelling}`", action.help or ""


def reference() -> Iterator[str]:
    parser = make_parser()
    (commands,) = (each.choices for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    yield "# Command reference"
    yield "`torchport COMMAND --help` prints the same text. Every command takes these options:"
    yield table(("Option", "Meaning"), [option_row(each) for each in parser._actions if each.dest in EVERYWHERE])
    yield (
        "The exit status is 0 when the work is done, 1 when the answer is no, 2 for bad input, "
        "3 when a download failed, 4 when a build failed, and 130 after Ctrl-C."
    )
    for module in COMMANDS:
        yield f"## {name_of(module)}"
        yield summary_of(module)
        examples = "\n".join(f"# {purpose}\n{command}" for command, purpose in examples_of(module).items())
        yield f"```sh\n{examples}\n```"
        actions = [each for each in commands[name_of(module)]._actions if each.dest not in EVERYWHERE]
        yield table(("Option", "Meaning"), [option_row(each) for each in actions])


def systems_of(board: catalog.Board) -> list[tuple[str, str | None]]:
    arch = next(iter(catalog.cpus()[board.cpu].modes))
    usual: list[tuple[str, str | None]] = [(board.system, None)] if board.system else []
    if board.gpu:
        return usual
    return usual + [each for each in OTHER_SYSTEMS.get(arch, [("debian-12", None)]) if each not in usual]


def proof(plan: Plan, board: catalog.Board, system: str) -> str:
    if plan.action == "install":
        return "not run" if "not been run" in (plan.evidence or "not been run") else "run under QEMU"
    if plan.action == "build":
        # The weaker of what was shown for the CPU and for the system.
        levels = get_args(catalog.Proof)
        weaker = min(board.proven, catalog.systems()[system].proven, key=levels.index)
        return {"planned": "not run", "built": "built, not run"}.get(weaker, weaker)
    return {"adapt": "tested by `get`", "manual": "reported by others"}.get(plan.action, "")


def route_of(plan: Plan, board: catalog.Board, system: str) -> tuple[str, str, str, str]:
    """Its name, its release, its proof and the other routes. A bundle comes before what torchport cannot test."""
    others = dict.fromkeys(f"{each.route} {each.torch}" for each in plan.alternatives)
    bundle = next((each for each in plan.alternatives if each.route == "bundle"), None)
    if bundle and plan.action in ("manual", "impossible"):
        del others[f"bundle {bundle.torch}"]
        by_hand = [f"by hand {plan.torch}"] if plan.torch else []
        return "bundle", bundle.torch, "tested by `bundle`", ", ".join([*by_hand, *others])
    return ROUTES[plan.action], plan.torch or "", proof(plan, board, system), ", ".join(others)


def support() -> Iterator[str]:
    machines: dict[tuple[str, ...], list[str]] = defaultdict(list)
    plans: dict[object, Plan] = {}
    for name, board in catalog.boards().items():
        for system, python in systems_of(board):
            # Planning is slow, and most boards differ in nothing that it reads.
            kind = (board.cpu, board.page_size, board.gpu, system)
            plan = plans[kind] = plans.get(kind) or torchport.plan(f"{name}:{system}", python=python)
            words = f"`{system}`" + (f" with `--python {python}`" if python else "")
            arch = next(iter(catalog.cpus()[board.cpu].modes))
            row = (arch, words, *route_of(plan, board, system))
            machines[row].append(f"`{name}`")
    yield "# Supported machines"
    yield (
        "This is what `torchport plan MACHINE:SYSTEM` answers for each board, with its usual systems and with no "
        "added GPU. Other pairs work too: `torchport targets` lists every name. Nothing has been run on a real board."
    )
    yield (
        "The route says where PyTorch comes from: an **official** wheel, an **adapted** one, one that torchport has "
        "**built** from source, a **bundle** with its own Python, or someone else's, which you install **by hand**. "
        "The proof is for PyTorch on that kind of CPU, and ARMv6 can be run only as a newer one. "
        "Whatever it says, `get` and `build` test the wheels under QEMU before you receive them, wherever "
        "that Python can be run. The other routes are a `bundle`, another `python`, `conda`, a "
        "`vendor`'s build, or a newer `system`. `plan` prints the command for each."
    )
    for arch in dict.fromkeys(row[0] for row in machines):
        yield f"## {arch}"
        rows = [(", ".join(names), *row[1:]) for row, names in machines.items() if row[0] == arch]
        yield table(("Machine", "System", "Route", "Newest release", "Proof", "Other routes"), rows)


PAGES: dict[str, Callable[[], Iterator[str]]] = {"reference.md": reference, "support.md": support}


def page(name: str) -> str:
    return "\n\n".join([NOTICE, *PAGES[name]()]) + "\n"


if __name__ == "__main__":
    # The pages describe the data that ships with torchport, not what this computer has learnt since.
    os.environ["TORCHPORT_REFRESH"] = "never"
    for filename in PAGES:
        Path(__file__).with_name(filename).write_text(page(filename), "utf-8")
