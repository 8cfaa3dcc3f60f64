"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

from __future__ import annotations

import contextlib
import json
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from torchport.events import Event, Listener, Progress, Step

if TYPE_CHECKING:
    from torchport.model.answers import Finding
    from torchport.model.report import TestReport
    from torchport.model.upstream import UpstreamReport

_LINE_EVERY_S = 60


def time_left(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 1:
        return "under a minute left"
    return f"about {minutes // 60} h {minutes % 60} min left" if minutes >= 60 else f"about {minutes} min left"


def plain_lines() -> Listener:
    last = time.monotonic()

    def show(event: Event) -> None:
        nonlocal last
        if isinstance(event, Step) and event.minor:
            return
        if not isinstance(event, Progress):
            # In one write, since threads report too.
            sys.stderr.write(f"{event.title if isinstance(event, Step) else event.text}\n")
        elif time.monotonic() - last >= _LINE_EVERY_S:
            last = time.monotonic()
            print(f"  {event.fraction:.0%}, {time_left(event.seconds_left)}", file=sys.stderr, flush=True)

    return show


@contextlib.contextmanager
def progress_display() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield plain_lines()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
        task = bar.add_task("Starting", total=None, left="")

        def show(event: Event) -> None:
            if isinstance(event, Progress):
                left = f"{event.fraction:.0%}, {time_left(event.seconds_left)}" if event.fraction < 1 else ""
                bar.update(task, total=1.001, completed=event.fraction, left=left)
            elif isinstance(event, Step):
                bar.update(task, description=event.title)
            else:
                bar.console.print(event.text, markup=False, highlight=False)

        yield show


def print_json(record: Any) -> None:
    print(json.dumps(asdict(record), indent=1))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        print(f"{finding.severity} [{finding.code}] {finding.file}: {finding.message}")


def print_tests(tests: TestReport) -> None:
    for check in tests.checks:
        if check.outcome != "passed":
            print(f"{check.outcome}: {check.name}: {check.detail}")
    print(f"{_counts(tests)}.")


def print_upstream(tests: UpstreamReport) -> None:
    for cause, count in Counter(check.cause for check in tests.checks if check.cause).most_common():
        print(f"{count} failed with a known cause: {cause}")
    for check in tests.checks:
        if check.outcome == "timed_out":
            print(f"timed out: {check.name}")
        elif check.is_new_failure:
            print(f"new failure: {check.name}\n{textwrap.indent(check.detail, '    ')}")
    if tests.selection.sample and tests.selection.sample < tests.available:
        print(f"This is a sample of {tests.available} tests, with seed {tests.selection.seed}.")
    print(f"{_counts(tests)}, {tests.timed_out} timed out. New failures: {tests.new_failures}. See {tests.junit}")


def _counts(tests: TestReport | UpstreamReport) -> str:
    where = "isolated" if tests.isolated else "not isolated, since this host forbids namespaces"
    place = f"on {tests.ran_on}" if tests.ran_on.lower().startswith("ssh://") else f"under {tests.ran_on} ({where})"
    return f"Run {place}: {tests.passed} passed, {tests.failed} failed, {tests.skipped} skipped"
