"""Running PyTorch's own tests on finished wheels."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from torchport.catalog.recipes import recipes_named, upstream_suite
from torchport.catalog.targets import kept_by
from torchport.cross.board import Board
from torchport.cross.board_fit import require_fit
from torchport.cross.installation import packages_in, wheels_in
from torchport.cross.trust import Consent
from torchport.errors import InputError
from torchport.events import Listener
from torchport.formats.junit import is_our_junit
from torchport.formats.records import from_stored, read_json, to_plain
from torchport.model.lock import LOCK_NAME, Lock
from torchport.model.recipe import Recipe
from torchport.model.target import Target
from torchport.model.upstream import Selection, UpstreamReport
from torchport.pipeline.testing import emulated
from torchport.sources.download import Downloader
from torchport.stages.upstream.folder import suite_folder
from torchport.stages.upstream.places import Place
from torchport.stages.upstream.suite import files_for, run_suite
from torchport.system import host
from torchport.system.files import key_of, prepare_folder, sha256_of
from torchport.system.outputs import check_replaceable


def test(
    folder: Path,
    target: Target,
    selection: Selection,
    downloader: Downloader,
    *,
    junit: Path,
    force: bool,
    jobs: int | None,
    consent: Consent,
    root: Path | None,
    on: str | None,
    here: bool,
) -> UpstreamReport:
    wheels, cache = wheels_in(folder), downloader.cache
    recipe = _recipe_of(folder, wheels)
    suite = upstream_suite(recipe)
    files_for(suite, selection)
    prepare_folder(junit.parent)
    if junit.is_dir():
        raise InputError(f"{junit} is a folder.", "Give --junit the name of a file.")
    check_replaceable(junit, "a report of `torchport test`", is_our_junit, force=force)
    tests = suite_folder(recipe, suite, downloader)

    with contextlib.ExitStack() as stack:
        if here or on is not None:
            board = stack.enter_context(_prepared_board(on, target, wheels, tests, cache.listener))
            place, where = Place(board, Path(board.send_folder(tests)), suite.shared), on or board.description
        else:
            machine = emulated(target, folder, cache, downloader.mirrors, consent, root)
            place, where = Place(machine, tests, suite.shared), machine.view.name
        key = key_of([sha256_of(wheel) for wheel in wheels], tests.name, where, to_plain(target))
        # A board may not have the memory for two tests.
        jobs = jobs or (1 if on else host.job_count(host.cores(), host.memory_mb(), recipe.cost.job_mb))
        return run_suite(place, suite, selection, key=key, arch=target.arch, jobs=jobs, junit=junit, cache=cache)


@contextlib.contextmanager
def _prepared_board(
    address: str | None, target: Target, wheels: Sequence[Path], tests: Path, listener: Listener
) -> Iterator[Board]:
    with Board.connect(address, target, list(kept_by(target))) as board:
        require_fit(address, board.prepare(wheels, tests), target, wheels)
        board.install(wheels, listener)
        yield board


def _recipe_of(folder: Path, wheels: Sequence[Path]) -> Recipe:
    """The lock's, which has the user's changes. Others' wheels get the recipe of their version."""
    if (version := packages_in(wheels).get("torch")) is None:
        raise InputError(f"{folder} has no wheel of torch.", "Name the folder that `torchport build` wrote.")
    path = folder / LOCK_NAME
    locked = [each.recipe for each in from_stored(read_json(path), Lock, path).recipes] if path.exists() else []
    for recipe in (*locked, *recipes_named("torch")):
        if (recipe.name, recipe.version) == ("torch", Version(version).public):
            return recipe
    known = ", ".join(recipe.version for recipe in recipes_named("torch"))
    raise InputError(f"torchport does not have the source of torch {version}.", f"It has that of {known}.")
