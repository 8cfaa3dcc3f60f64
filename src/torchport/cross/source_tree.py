"""Assembles a recipe's sources and patches in its work folder."""

from torchport.cross.job import Job
from torchport.errors import BuildError
from torchport.formats.archives import unpack
from torchport.formats.records import to_plain
from torchport.model.recipe import Recipe
from torchport.sources.download import Downloader
from torchport.system.files import empty_folder, files_under, key_of, move_changes, remove, write_if_changed


def source_key(recipe: Recipe) -> str:
    return key_of([to_plain(source) for source in recipe.sources], recipe.patches)


def prepare_source(job: Job, downloader: Downloader) -> None:
    """Only files that differ are replaced, so a new patch recompiles only what it touches."""
    stamp, key = job.work / "source.key", source_key(job.recipe)
    if stamp.exists() and stamp.read_text() == key:
        return
    stamp.unlink(missing_ok=True)
    scratch = empty_folder(job.work / "unpacking")
    fresh = scratch / "tree"
    for source in job.recipe.sources:
        archive = downloader.file(*source.places)
        unpacked = empty_folder(scratch / "archive")
        unpack(archive, unpacked)
        matches = [unpacked] if source.take == "." else [path for path in unpacked.glob(source.take) if path.is_dir()]
        if len(matches) != 1:
            raise BuildError(
                f"{archive.name} has {len(matches)} folders that match {source.take!r}, not one.",
                f"Correct `take` in the recipe {job.recipe.label}.",
            )
        for file in files_under(matches[0]):
            destination = fresh / source.into / file.relative_to(matches[0])
            destination.parent.mkdir(parents=True, exist_ok=True)
            file.replace(destination)
    for number, text in enumerate(job.recipe.patches.values(), 1):
        patch = write_if_changed(scratch / f"{number}.patch", text)
        job.run(
            ["patch", "-p1", "--batch", "--forward", "--fuzz=0", "--no-backup-if-mismatch", "-i", patch],
            cwd=fresh,
        )
    move_changes(fresh, job.source, job.work / "source.json")
    remove(scratch)
    write_if_changed(stamp, key)
