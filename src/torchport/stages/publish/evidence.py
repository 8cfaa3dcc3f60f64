"""Reads a build's folder, and vouches for no more than its report does."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchport.catalog import data
from torchport.errors import InputError
from torchport.events import Listener, Note
from torchport.formats.records import from_stored, read_json
from torchport.formats.versions import is_older, minor, numbers
from torchport.model.lock import LOCK_NAME, Lock
from torchport.model.recipe import Recipe
from torchport.model.report import REPORT_NAME, Report, TestReport
from torchport.model.site import Changes, Needs, SiteBuild, SiteWheel, StandIn, Tested
from torchport.model.target import Target
from torchport.system.files import sha256_of

_BUILD_AGAIN = "Run its `torchport build` again, which reuses what was compiled."


def read_build(folder: Path, listener: Listener) -> tuple[SiteBuild, Target]:
    report, lock = _read_records(folder)
    if lock.cuda:
        raise InputError(
            f"The build in {folder} has CUDA, and an index cannot tell its wheels from those for the CPU.",
            "Share the folder itself.",
        )
    if error := next((each for each in report.findings if each.severity == "error"), None):
        raise InputError(
            f"The build in {folder} failed its audit: {error.file}: {error.message}.",
            f"Wheels that fail are not published. {folder / REPORT_NAME} has the details.",
        )
    tests = _tested(report.tests, folder) if report.reached == "tested" and report.tests else None
    stand_in = None if tests else _stand_in(report, folder)
    changes = {each.recipe.label: _changes(each.recipe, report) for each in lock.recipes}
    try:
        build = SiteBuild(
            index=_index_name(lock),
            target=lock.target.name,
            cpu=lock.target.cpu.name,
            needs=_needs(lock, folder),
            install=tuple(canonicalize_name(name) for name in report.install),
            wheels=tuple(_checked_wheels(folder, report, lock)),
            tests=tests,
            stand_in=stand_in,
            changes={label: each for label, each in changes.items() if each != Changes({}, (), ())},
        )
    except ValueError as error:
        raise InputError(f"{folder / REPORT_NAME}: {error}.", _BUILD_AGAIN) from None
    for path in sorted(set(folder.glob("*.whl")) - {folder / wheel.file for wheel in build.wheels}):
        listener(Note(f"Leaving out {path}, which is not in its folder's report."))
    return build, lock.target


def _read_records(folder: Path) -> tuple[Report, Lock]:
    report_path, lock_path = folder / REPORT_NAME, folder / LOCK_NAME
    for path in (report_path, lock_path):
        if not path.is_file():
            problem = f"has no {path.name}" if folder.is_dir() else "is not a folder"
            raise InputError(f"{folder} {problem}.", "Name the --out folder of a finished `torchport build`.")
    report = from_stored(read_json(report_path), Report, report_path)
    lock = from_stored(read_json(lock_path), Lock, lock_path)
    if report.sdk and not report.wheels:
        raise InputError(f"The build in {folder} made only an SDK.", "An index holds wheels: build without --sdk-only.")
    if report.reached not in ("built", "tested") or not report.wheels:
        raise InputError(
            f"The last build into {folder} stopped before it made wheels.",
            "Run it again without --fetch-only or --preflight.",
        )
    locked = {(each.recipe.name, each.recipe.version) for each in lock.recipes}
    if report.target != lock.target or any((each.name, each.version) not in locked for each in report.packages):
        raise InputError(f"The report and the lock in {folder} are of different builds.", _BUILD_AGAIN)
    return report, lock


def _tested(tests: TestReport, folder: Path) -> Tested:
    failed = [check.name for check in tests.checks if check.outcome == "failed"]
    if failed or tests.failed:
        raise InputError(
            f"The build in {folder} failed {len(failed) or tests.failed} of its checks"
            + (f", first {failed[0]}." if failed else "."),
            f"Wheels that fail are not published. {folder / REPORT_NAME} has the details.",
        )
    if tests.passed < 1:
        raise InputError(f"The build in {folder} passed no check.", _BUILD_AGAIN)
    skipped = {check.name: check.detail for check in tests.checks if check.outcome == "skipped"}
    return Tested(ran_on=tests.ran_on, isolated=tests.isolated, passed=tests.passed, skipped=skipped)


def _stand_in(report: Report, folder: Path) -> StandIn:
    if (not_run := report.not_run) is None:
        raise InputError(f"The tests of the build in {folder} did not finish.", _BUILD_AGAIN)
    return StandIn(
        reason=not_run.reason,
        python=not_run.stand_in_python,
        same_libraries=not_run.same_libraries,
        tests=_tested(not_run.stand_in_tests, folder),
    )


def _index_name(lock: Lock) -> str:
    """One board and system may run two instruction sets, and several Pythons."""
    words = f"{lock.target.name[:80]} {lock.instruction_set_name} {lock.python.tag}".lower()
    return "-".join(re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", words))


def _needs(lock: Lock, folder: Path) -> Needs:
    isa = lock.instruction_set
    if (sysroot := data.systems().get(isa.oldest_system)) is None:
        raise InputError(
            f"{folder} was built against {isa.oldest_system}, which this torchport does not know.",
            "Publish it with the torchport that built it.",
        )
    return Needs(
        arch=isa.arch,
        cpu_features=isa.needs,
        glibc=sysroot.glibc,
        libstdcxx=sysroot.libstdcxx,
        python=lock.python.version,
        numpy=_usable_numpy(lock),
    )


def _usable_numpy(lock: Lock) -> str | None:
    companions = (Requirement(text) for each in lock.recipes for text in each.recipe.companions)
    if stated := next((each.specifier for each in companions if each.name == "numpy"), None):
        return str(stated)
    headers = next((each.recipe.version for each in lock.recipes if each.recipe.name == "numpy"), lock.target.numpy)
    if headers is None:
        return None
    # The headers of NumPy 1.25 to 2.0 keep to the interface of 1.19. Others are trusted from their own version on.
    oldest = "1.19" if (1, 25) <= numbers(headers) < (2, 1) else minor(headers)
    return f">={oldest},<{2 if is_older(headers, '2') else numbers(headers)[0] + 1}"


def _checked_wheels(folder: Path, report: Report, lock: Lock) -> Iterator[SiteWheel]:
    downloaded = {artifact.sha256 for artifact in lock.wheels}
    for wheel in report.wheels:
        path = folder / wheel.file
        if not path.is_file():
            raise InputError(f"{path} is in the report, and is missing.", _BUILD_AGAIN)
        listed = SiteWheel(wheel.file, wheel.sha256, path.stat().st_size, wheel.sha256 not in downloaded, wheel.bundled)
        if sha256_of(path) != wheel.sha256:
            raise InputError(f"{path} is not the file that the report describes: its hash differs.", _BUILD_AGAIN)
        yield listed


def _changes(recipe: Recipe, report: Report) -> Changes:
    patches = {name: _first_paragraph(text) for name, text in recipe.patches.items()}
    return Changes(patches, tuple(sorted(recipe.edits)), report.compiled_out.get(recipe.name, ()))


def _first_paragraph(patch: str) -> str:
    opening = re.split(r"\n\s*\n|^(?:--- |diff )", patch.lstrip("\ufeff \r\n"), maxsplit=1, flags=re.MULTILINE)[0]
    return " ".join(opening.split())[:400]
