"""The tests of the source that was built, with the packages that they import."""

from pathlib import Path

from torchport.cross.source_tree import apply_edits, unpack_source
from torchport.events import Step
from torchport.formats.archives import unpack
from torchport.formats.records import to_plain
from torchport.model.recipe import Recipe
from torchport.model.upstream import UpstreamSuite
from torchport.sources.download import Downloader
from torchport.system.files import key_of, remove


def suite_folder(recipe: Recipe, suite: UpstreamSuite, downloader: Downloader) -> Path:
    """It holds `test` and `helpers`."""
    edits = {name: text for name, text in recipe.edits.items() if name.startswith("test/")}

    def fill(folder: Path) -> None:
        downloader.cache.listener(Step(f"Unpacking the tests of {recipe.label}"))
        tree = folder / "tree"
        unpack_source(recipe, recipe.sources[0], downloader, folder / "archive", tree)
        apply_edits(edits, tree)
        (tree / "test").rename(folder / "test")
        remove(tree)
        for wheel in suite.helpers:
            unpack(downloader.file(wheel), folder / "helpers")

    key = key_of(to_plain(recipe.sources[0]), edits, [wheel.sha256 for wheel in suite.helpers])
    return downloader.cache.ensure("suites", key, fill)
