"""Assembles a recipe's sources and patches in its work folder."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from torchport.cross.job import Job
from torchport.errors import BuildError, InputError
from torchport.formats.archives import unpack
from torchport.formats.records import to_plain
from torchport.model.recipe import Recipe, Source
from torchport.sources.download import Downloader
from torchport.system.files import empty_folder, key_of, move_changes, remove, write_if_changed

SNAPSHOTS = "sources"
"""The part of the cache that holds copies of users' projects."""


def source_key(recipe: Recipe) -> str:
    edits = [recipe.edits] if recipe.edits else []
    project = [recipe.project.snapshot] if recipe.project else []
    return key_of([to_plain(source) for source in recipe.sources], recipe.patches, *edits, *project)


def unpack_source(recipe: Recipe, source: Source, downloader: Downloader, scratch: Path, tree: Path) -> None:
    archive = downloader.file(*source.places)
    unpack(archive, empty_folder(scratch))
    matches = [scratch] if source.take == "." else [path for path in scratch.glob(source.take) if path.is_dir()]
    if len(matches) != 1:
        raise BuildError(
            f"{archive.name} has {len(matches)} folders that match {source.take!r}, not one.",
            f"Correct `take` in the recipe {recipe.label}.",
        )
    shutil.copytree(matches[0], tree / source.into, symlinks=True, copy_function=os.replace, dirs_exist_ok=True)
    remove(scratch)


def apply_edits(edits: Mapping[str, str | None], tree: Path) -> None:
    for name, edited in edits.items():
        if edited is None:
            (tree / name).unlink(missing_ok=True)
        else:
            write_if_changed(tree / name, edited, executable=os.access(tree / name, os.X_OK))


def prepare_source(job: Job, downloader: Downloader) -> None:
    """Only files that differ are replaced, so a new patch recompiles only what it touches."""
    stamp, key = job.work / "source.key", source_key(job.recipe)
    if stamp.exists() and stamp.read_text() == key:
        return
    stamp.unlink(missing_ok=True)
    scratch = empty_folder(job.work / "unpacking")
    fresh = scratch / "tree"
    if job.recipe.project:
        shutil.copytree(downloader.cache.root / SNAPSHOTS / job.recipe.project.snapshot, fresh)
    for source in job.recipe.sources:
        unpack_source(job.recipe, source, downloader, scratch / "archive", fresh)
    apply_edits(job.recipe.edits, fresh)
    for number, (name, text) in enumerate(job.recipe.patches.items(), 1):
        _apply(job, name, write_if_changed(scratch / f"{number}.patch", text), fresh)
    move_changes(fresh, job.source, job.work / "source.json")
    remove(scratch)
    write_if_changed(stamp, key)


def _apply(job: Job, name: str, patch: Path, tree: Path) -> None:
    try:
        job.run(["patch", "-p1", "--batch", "--forward", "--fuzz=0", "--no-backup-if-mismatch", "-i", patch], cwd=tree)
    except BuildError:
        if clashing := [file for file in job.recipe.edits if f" b/{file}\n" in patch.read_text()]:
            raise InputError(
                f"torchport's patch {name} does not apply to your version of {', '.join(clashing)}.",
                f"Start from the unpatched file, and keep clear of the lines in {patch}",
            ) from None
        raise
