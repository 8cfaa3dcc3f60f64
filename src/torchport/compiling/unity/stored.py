"""A recipe's rules and stored unity batches, and which of those a build may use."""

import fnmatch
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchport.compiling.job import Job
from torchport.compiling.source_tree import source_key
from torchport.resolve.builds.recipe import CUDA, Recipe
from torchport.system.files import key_of
from torchport.system.records import from_plain, read_json, read_toml

STORED_NAME = "batches.json"


@dataclass(frozen=True)
class Group:
    """Files that may be batched together."""

    targets: tuple[str, ...]
    files: tuple[str, ...]
    precompile: tuple[str, ...] = ()
    uses_python: bool = False
    link_first: tuple[str, ...] = ()
    """Files whose static initialisers others rely on. Batching changes the order in which those run."""
    one_by_one: tuple[tuple[str, ...], ...] = ()
    """In place of batches: each file is compiled after the largest of these sets of headers that it includes anyway."""


@dataclass(frozen=True)
class FileFlags:
    """More compiler flags for some files, such as those that run too seldom to be worth optimising."""

    files: tuple[str, ...]
    add: tuple[str, ...]
    instruction_set: str | None = None
    but_not: tuple[str, ...] = ()
    links_last: bool = False
    """The linker keeps the first copy of an inline function, and hot code must not get an unoptimised one."""
    header: str | None = None
    """One that a patch adds, to include first. A lock from before that patch builds without it."""

    def words(self, tree: Path) -> list[str]:
        if self.header and (tree / self.header).exists():
            return [*self.add, "-include", str(tree / self.header)]
        return list(self.add)

    def has(self, source: Path) -> bool:
        def is_among(patterns: tuple[str, ...]) -> bool:
            return any(fnmatch.fnmatchcase(str(source), f"*/{each}") for each in patterns)

        return is_among(self.files) and not is_among(self.but_not)


@dataclass(frozen=True)
class BatchRules:
    """fastpath.toml, which a maintainer writes."""

    groups: dict[str, Group]
    alone: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    """Headers that the check may precompile for files that include them anyway."""
    harmless_macros: tuple[str, ...] = ()
    """Macros that only police includes, or that make no difference with our toolchains."""
    constants: tuple[str, ...] = ()
    """Static variables of headers that never change once set, so that files may share them."""
    generated: tuple[str, ...] = ()
    """Headers that configuring writes into the source tree. Their text does not count towards a file's signature."""
    precompiled_headers: tuple[tuple[str, ...], ...] = ()
    """A file outside any unity batch gets the largest set whose every header it includes."""
    flags: tuple[FileFlags, ...] = ()
    max_files: int = 16
    max_cuda_files: int = 8
    max_kb: int = 300


@dataclass(frozen=True)
class Batch:
    group: str
    files: tuple[str, ...]
    passed: tuple[str, ...] = ()
    """For each file, the signatures of its code under which it has passed the check here."""
    own_headers: tuple[str, ...] = ()
    """What is precompiled for it, in a group that goes one by one."""
    cuda_only: bool = False
    """A build without CUDA has not checked it, and never uses it."""

    @property
    def layout(self) -> tuple[tuple[str, ...], ...]:
        """All that a build takes from it."""
        return self.files, self.own_headers

    def signature_of(self, file: str, scanned: str) -> str:
        """What `passed` records for one of its files, given the signature of that file's scan."""
        return key_of(scanned, file, self.files)[:10]


@dataclass(frozen=True)
class StoredBatches:
    """batches.json, which `torchport batches` writes."""

    groups: dict[str, Group]
    checked: dict[str, str] = field(default_factory=dict)
    """For each "instruction set/Python[/CUDA/features…]" that passed, the key of its sources and options."""
    batches: tuple[Batch, ...] = ()
    left_alone: dict[str, str] = field(default_factory=dict)
    """The files that the check turned away, and why."""

    def open_to(self, *, cuda: bool) -> list[Batch]:
        return [batch for batch in self.batches if cuda or not batch.cuda_only]

    def with_batches(self, batches: tuple[Batch, ...]) -> "StoredBatches":
        """A configuration's check holds only while the batches that are open to it stay the same."""
        updated = replace(self, batches=batches)

        def layouts(stored: StoredBatches, name: str) -> list[object]:
            return [batch.layout for batch in stored.open_to(cuda=CUDA in name.split("/"))]

        checked = {name: key for name, key in self.checked.items() if layouts(self, name) == layouts(updated, name)}
        return replace(updated, checked=checked)

    def precompiled_for(self, batch: Batch) -> tuple[str, ...]:
        return batch.own_headers or self.groups[batch.group].precompile


@dataclass(frozen=True)
class BatchFindings:
    compared: int
    problems: dict[str, str]


def read_stored(folder: Path | None) -> StoredBatches | None:
    if folder is None or not (path := folder / STORED_NAME).exists():
        return None
    return from_plain(read_json(path), StoredBatches, path)


def read_rules(folder: Path | None) -> BatchRules | None:
    if folder is None or not (path := folder / "fastpath.toml").exists():
        return None
    return from_plain(read_toml(path), BatchRules, path)


def checked_name(job: Job) -> str:
    cuda = [job.cuda.release.version, *job.recipe.features] if job.cuda else []
    return "/".join([job.instruction_set_name, job.python.version, *cuda])


def checked_key(recipe: Recipe) -> str:
    return key_of(source_key(recipe.as_checked), recipe.options)


def usable_batches(job: Job, stored: StoredBatches) -> list[Batch]:
    """Only what passed the check with these very sources, on this instruction set."""
    is_python_checked = stored.checked.get(checked_name(job)) == checked_key(job.recipe)
    batches = batches_for_any_python(job, stored)
    return [batch for batch in batches if is_python_checked or not stored.groups[batch.group].uses_python]


def batches_for_any_python(job: Job, stored: StoredBatches) -> list[Batch]:
    """The same, with the bindings even if they passed only with another Python."""
    passed = [_without_python(name) for name, key in stored.checked.items() if key == checked_key(job.recipe)]
    return stored.open_to(cuda=job.recipe.uses_cuda) if _without_python(checked_name(job)) in passed else []


def _without_python(name: str) -> list[str]:
    instruction_set, _, *cuda = name.split("/")
    return [instruction_set, *cuda]
