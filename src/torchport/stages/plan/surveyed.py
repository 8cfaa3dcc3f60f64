"""What the survey of official wheels says of a build on a target."""

from collections.abc import Iterator

from torchport.catalog.survey import nearest_entry, trial_for
from torchport.formats.versions import is_older
from torchport.model.answers import Reason
from torchport.model.survey import Trial
from torchport.model.target import Target


def surveyed_faults(build: str, target: Target, refuse: bool, sdk: bool) -> Iterator[Reason]:
    if (entry := nearest_entry(build, target.arch)) is None:
        return
    same = entry.torch == build
    whose = "it" if same else f"PyPI's wheel of {entry.torch}"
    if (trial := trial_for(entry, target)) and trial.code and _rules_out(trial) == refuse:
        outcome = "failed" if trial.verdict == "fails" or trial.code == "load-failure" else "was found risky"
        yield Reason(trial.code, f"{whose} {outcome} under {trial.ran_on}: {trial.message}", confirmed=same)
    if refuse and entry.executable_stack and not sdk and target.glibc and not is_older(target.glibc, "2.41"):
        message = f"{whose} asks for an executable stack, which glibc 2.41 refuses (read from the wheel)"
        yield Reason("load-failure", message, confirmed=same)
    if refuse and not entry.fits_64k_pages and (target.page_size or 0) > 4096:
        yield Reason("page-size", f"{whose} loads only with 4 KiB pages (read from the wheel)", confirmed=same)


def _rules_out(trial: Trial) -> bool:
    """So does an operator that raises, and an instruction in code that every operator shares, which a run may miss."""
    return trial.verdict == "fails" or trial.code in ("illegal-instruction", "load-failure")


def evidence_for(build: str, target: Target) -> tuple[str, bool]:
    """What a plan to install it rests on, and whether that is a clean run of that very build."""
    entry = nearest_entry(build, target.arch)
    trial = trial_for(entry, target) if entry else None
    if entry is None or trial is None or trial.verdict != "runs":
        return "No fault is recorded for this build, but it has not been run on such a CPU", False
    if entry.torch != build:
        return f"This build has not been run. PyPI's wheel of {entry.torch} ran under {trial.ran_on}", False
    return f"This release's wheel was audited, and ran under {trial.ran_on}", True
