"""A recipe's rules and stored batches, and which of those a build may use."""

from pathlib import Path

from torchport.cross.job import Job
from torchport.cross.source_tree import source_key
from torchport.formats.records import from_plain, read_json, read_toml
from torchport.model.batches import Batch, BatchRules, StoredBatches
from torchport.model.recipe import Recipe
from torchport.system.files import key_of

STORED_NAME = "batches.json"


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
    passed = [name for name, key in stored.checked.items() if key == checked_key(job.recipe)]
    native = _without_python(checked_name(job)) in map(_without_python, passed)
    bindings = checked_name(job) in passed
    batches = stored.open_to(cuda=job.recipe.uses_cuda)
    return [batch for batch in batches if (bindings if stored.groups[batch.group].uses_python else native)]


def _without_python(name: str) -> list[str]:
    instruction_set, _, *cuda = name.split("/")
    return [instruction_set, *cuda]
