"""What the official wheels did when they were audited and run."""

import functools

from torchport.catalog import data
from torchport.catalog.cpus import nearest
from torchport.formats.records import from_plain, read_json
from torchport.formats.versions import minor, numbers
from torchport.model.survey import Surveyed, Trial
from torchport.model.target import Target


@functools.cache
def _table() -> dict[tuple[str, str], Surveyed]:
    path = data.DATA / "survey.json"
    return {(each.torch, each.arch): each for each in from_plain(read_json(path), list[Surveyed], path)}


@functools.cache
def nearest_entry(build: str, arch: str | None) -> Surveyed | None:
    """Of that very build, or else of PyPI's wheel of that release, or else of the newest in its series."""
    alike = [each for (name, its_arch), each in _table().items() if its_arch == arch and minor(name) == minor(build)]
    usable = [each for each in alike if each.torch == build or "+" not in each.torch]
    release = build.partition("+")[0]
    return max(usable, key=lambda each: (each.torch == build, each.torch == release, numbers(each.torch)), default=None)


def trial_for(entry: Surveyed, target: Target) -> Trial | None:
    """On the richest CPU that has nothing which the target lacks. None if no run says anything of the target."""
    has, trials = set(target.cpu.features or ()), entry.trials
    if not trials:
        return None
    trial = [trials[0], *(each for each in trials if set(_features(each.cpu, entry.arch)) <= has)][-1]
    if trial.code == "not-checked":
        return None
    if trial.code != "illegal-instruction":
        return trial
    if trial.feature:
        return None if trial.feature in has else trial
    like = nearest(target.cpu, entry.arch) or trial.cpu
    return trial if len(_features(like, entry.arch)) <= len(_features(trial.cpu, entry.arch)) else None


def _features(cpu: str, arch: str) -> tuple[str, ...]:
    return data.cpus()[cpu].modes[arch].features
