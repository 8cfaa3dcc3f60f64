"""Lists and runs the tests, and keeps each result as it comes, so that an interrupted run resumes."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torchport.events import Listener, Note, Progress, Step
from torchport.model.upstream import UpstreamResult
from torchport.stages.upstream.places import Place
from torchport.system.files import write_if_changed


def list_tests(place: Place, file: str, kept: Path) -> list[str] | UpstreamResult:
    """The names, or else the failure of the file's import. `kept` is a folder for these wheels on this machine."""
    path = kept / f"{file}.json"
    if not path.exists():
        ending = place.ask({"file": file}, lambda said: _keep_names(said, path))
        if not path.exists():
            return UpstreamResult(f"{file}.import", "failed", ending)
    return list(json.loads(path.read_text()))


def _keep_names(said: Any, path: Path) -> None:
    write_if_changed(path, json.dumps(said["names"]))


def run_tests(
    place: Place, chosen: Mapping[str, Sequence[str]], timeout_s: float, jobs: int, journal: Path, listener: Listener
) -> dict[str, UpstreamResult]:
    results = _recorded_in(journal)
    total, earlier, start = sum(map(len, chosen.values())), len(results), time.monotonic()
    if earlier:
        listener(Note(f"Resuming: {earlier:,} of {total:,} tests have run."))

    def hear(said: Any) -> None:
        results[said["name"]] = UpstreamResult(**said)
        with journal.open("a") as lines:
            lines.write(json.dumps(said) + "\n")
        seconds_each = (time.monotonic() - start) / (len(results) - earlier)
        listener(Progress(len(results) / total, (total - len(results)) * seconds_each))

    unreached: dict[str, UpstreamResult] = {}
    for file, tests in chosen.items():
        while waiting := [test for test in tests if test not in results]:
            listener(Step(f"Running {len(waiting):,} tests of {file}"))
            ending = place.ask({"file": file, "tests": waiting, "jobs": jobs, "limit_s": timeout_s}, hear)
            if not any(test in results for test in waiting):
                unreached |= {test: UpstreamResult(test, "failed", f"It was not reached. {ending}") for test in waiting}
                break
    return results | unreached


def _recorded_in(journal: Path) -> dict[str, UpstreamResult]:
    """A kill or a full disk can cut the last line off."""
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    write_if_changed(journal, "".join(f"{line}\n" for line in lines))
    return {said["name"]: UpstreamResult(**said) for said in map(json.loads, lines)}
