"""Runs the checks on the emulated machine."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchport.cross.installation import packages_in
from torchport.cross.machine import Machine, ending_of
from torchport.events import Listener, Step
from torchport.model.recipe import Recipe
from torchport.model.report import CheckResult, TestReport
from torchport.system.process import in_parallel

_MARK = "@check "
_SUITE_LIMIT_S = 1800


def run_checks(
    machine: Machine, wheels: Sequence[Path], recipes: Iterable[Recipe], jobs: int, listener: Listener
) -> TestReport:
    """`recipes` say which suites test each of the installed `wheels`."""
    request = {"packages": packages_in(wheels), "keeps": machine.keeps}
    suites = dict.fromkeys(suite for recipe in recipes if recipe.wheel for suite in recipe.wheel.checks)
    listener(Step(f"Testing under QEMU as a {machine.emulation.model}"))
    results = list(run_canaries(machine))
    runs = [partial(_run_suite, machine, suite, {**request, "suite": suite}) for suite in (*suites, "installation")]
    for size in machine.page_sizes:
        paged = {**request, "suite": "page_size", "page_size": size}
        runs.append(partial(_run_suite, replace(machine, page_size=size), f"pages_of_{size >> 10}k", paged))
    for found in in_parallel(lambda run: run(), runs, jobs):
        results += found
    return summarise(machine, results)


def summarise(machine: Machine, results: Iterable[CheckResult]) -> TestReport:
    checks = tuple(results)
    outcomes = [check.outcome for check in checks]
    return TestReport(
        passed=outcomes.count("passed"),
        failed=outcomes.count("failed"),
        skipped=outcomes.count("skipped"),
        ran_on=machine.description,
        isolated=machine.isolated,
        checks=checks,
    )


def run_canaries(machine: Machine) -> Iterator[CheckResult]:
    """An emulator that ran everything would pass wheels that crash on the board."""
    emulation = machine.emulation
    for verb, wanted, features in (("runs", "status 0", emulation.has), ("traps", "SIGILL", emulation.lacks)):
        for feature, code in features.items():
            finished = machine.run_payload("canary.py", code, 120)
            ending = ending_of(finished.status)
            detail = "" if ending == wanted else f"it ended with {ending_of(finished.status)}: {finished.output[-300:]}"
            yield CheckResult(f"canary.{feature}_{verb}", "failed" if detail else "passed", detail)


def _run_suite(machine: Machine, suite: str, request: Mapping[str, object]) -> list[CheckResult]:
    """A check that ends the process fails, and a new process goes on after it."""
    results: list[CheckResult] = []
    while True:
        finished = machine.run_payload("run_checks.py", json.dumps({**request, "skip": len(results)}), _SUITE_LIMIT_S)
        running, complete, chatter = None, False, []
        for line in finished.output.splitlines():
            if not line.startswith(_MARK):
                chatter.append(line)
                continue
            state, name, detail = json.loads(line.removeprefix(_MARK))
            running, complete = name if state == "started" else None, state == "complete"
            if state in ("passed", "failed", "skipped"):
                results.append(CheckResult(f"{suite}.{name}", state, detail))
        if complete and finished.status == 0:
            return results
        detail = f"the process ended with {ending_of(finished.status)}: " + "\n".join(filter(None, chatter))[-1500:]
        results.append(CheckResult(f"{suite}.{running or ('exit' if complete else 'import')}", "failed", detail))
        if running is None:
            return results
