"""Runs Ninja, and turns its output into progress."""

import fnmatch
import re
from collections.abc import Sequence

from torchport.compiling.job import Job, OnFraction
from torchport.events import ignore
from torchport.system import process
from torchport.system.process import Command, shell_line

_STATUS = "@ninja "


def run(job: Job, targets: Sequence[str], on_fraction: OnFraction = ignore, file: str = "build.ninja") -> None:
    """Steps are weighed, since one file takes a thousand times as long as another."""
    command: list[str] = ["ninja", "-f", file, "-j", str(job.jobs + (job.farm.slots if job.farm else 0)), *targets]
    env = {"NINJA_STATUS": _STATUS, **(job.farm.environment(job.work, job.jobs) if job.farm else {})}
    planned = process.run([*command, "-n"], env={**job.environment(), **env}, cwd=job.binary).output
    pending = {line: weight_of(job, line) for line in planned.splitlines() if line.startswith(_STATUS)}
    # The recipe's weights are seconds, so a resumed build starts part of the way along.
    left = sum(pending.values())
    total = max(left, job.recipe.cost.cpu_s if job.recipe.cost.weights else 0, 1e-9)
    on_fraction(1 - left / total)

    def advance(line: str) -> None:
        nonlocal left
        if weight := pending.pop(line.rstrip("\n"), 0):
            left -= weight
            on_fraction(1 - left / total)

    job.run(command, cwd=job.binary, env=env, on_line=advance)


def weight_of(job: Job, description: str) -> float:
    """`description` ends with the step's output."""
    weights = job.recipe.cost.weights
    return next((weight for pattern, weight in weights.items() if fnmatch.fnmatchcase(description, pattern)), 1.0)


def command_line(words: Command) -> str:
    """As the value of a variable, which the shell then reads."""
    return shell_line(words).replace("$", "$$")


def escaped(text: object) -> str:
    return re.sub(r"([$ :])", r"$\1", str(text))
