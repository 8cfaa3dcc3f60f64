"""Reads the user's own CppExtension project into a recipe, and keeps a snapshot of it in the cache."""

import importlib.metadata
import json
import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from torchport.cross.source_tree import SNAPSHOTS
from torchport.errors import InputError
from torchport.events import Note, Step
from torchport.formats.elf import is_elf
from torchport.formats.wheel import stem_of
from torchport.model.recipe import Cost, Project, Recipe, WheelInfo
from torchport.sources.download import Downloader
from torchport.stages.extras.modules import Module, Translator
from torchport.stages.extras.project_files import copy_project, hash_project
from torchport.stages.extras.requirements import ONLINE, sort_requirements
from torchport.stages.extras.setup_script import check_is_project, run_setup
from torchport.system.files import copy_file, files_under, key_of, remove, sha256_of, write_if_changed

_MOST_TEST_MB = 2
_FILE_COST_S = 25


@dataclass(frozen=True)
class Basis:
    """What the project is built with."""

    python: str
    arch: str
    versions: Mapping[str, str]
    """Of the compiled packages."""
    known: Collection[str]
    """The packages that can be put in the output folder."""


def read_project(folder: Path, basis: Basis, downloader: Downloader) -> Recipe:
    cache = downloader.cache
    check_is_project(folder)
    cache.listener(Step(f"Reading the project in {folder}"))
    files = hash_project(folder, cache.root)
    with tempfile.TemporaryDirectory(dir=cache.scratch()) as name:
        scratch = Path(name).resolve()
        copy, site = scratch / "project", scratch / "site"
        copy_project(folder, list(files), copy)
        modules = run_setup(folder, scratch, basis.versions, basis.arch, downloader)
        translator = Translator(folder, copy, scratch / "needs")
        extensions = tuple(map(translator.extension, modules))
        for flag, reason in translator.dropped.items():
            cache.listener(Note(f"{folder.name} is built without {flag}: {reason}."))
        if binaries := [path.relative_to(site) for path in files_under(site) if is_elf(path)]:
            raise InputError(
                f"{folder} would ship {binaries[0]}, which was not compiled for the target.",
                "Build it as a CppExtension, or leave it out of the package.",
            )

        info = next(site.glob("*.dist-info"))
        distribution = importlib.metadata.PathDistribution(info)
        metadata = {key.lower(): value for key, value in distribution.metadata.json.items()}
        name, version = canonicalize_name(distribution.name), distribution.version
        requirements = sort_requirements(distribution.requires or (), basis.known, basis.python, basis.arch)
        if requirements.lacking:
            cache.listener(
                Note(
                    f"{name} needs {', '.join(requirements.lacking)}, which torchport cannot put in the folder. "
                    f"On the machine, with a network, run: pip install '{name}[{ONLINE}]'"
                )
            )
        entry_points: dict[str, dict[str, str]] = {}
        for entry in distribution.entry_points:
            entry_points.setdefault(entry.group, {})[entry.name] = entry.value
        wheel = WheelInfo(
            summary=_first_line(metadata.get("summary")) or name,
            licence=_first_line(metadata.get("license_expression") or metadata.get("license")) or "UNKNOWN",
            # A compiled extension works with only the PyTorch that it was built against.
            requires=(f"torch=={basis.versions['torch']}", *requirements.for_wheel),
            entry_points=entry_points,
            checks=("own_extensions",),
        )

        if (info / "licenses").is_dir():
            (info / "licenses").rename(scratch / "licences")
        remove(info)
        _add_checks(scratch, name, version, modules, downloader)
        # These have the host in their names, or the version of its Python.
        for product in (*copy.glob("build/lib*"), *copy.glob("build/scripts*"), *copy.rglob("*.egg-info")):
            remove(product)
        snapshot = _keep_snapshot(scratch, downloader)
    words = " ".join(word for extension in extensions for word in (*extension.flags, *extension.link))
    return Recipe(
        name=name,
        version=version,
        builder="project",
        python=_first_line(metadata.get("requires_python")) or ">=3",
        needs=tuple(need for need in basis.versions if need == "torch" or f"{{needs[{need}]}}" in words),
        sources=(),
        project=Project(str(folder), files, snapshot),
        extensions=extensions,
        licences=(),
        compiled_out=tuple(f"its dependency {text}" for text in requirements.lacking),
        wheel=wheel,
        cost=Cost(cpu_s=_FILE_COST_S * sum(len(extension.sources) for extension in extensions), job_mb=1500),
    )


def _first_line(value: object) -> str:
    return str(value or "").strip().partition("\n")[0]


def _add_checks(scratch: Path, name: str, version: str, modules: Sequence[Module], downloader: Downloader) -> None:
    """What payloads/checks/own_extensions.py reads. It travels in the wheel, so that a board can run it too."""
    copy, site = scratch / "project", scratch / "site"
    packages = [path.parent.name for path in site.glob("*/__init__.py")] + [path.stem for path in site.glob("*.py")]
    tests = [path for top in ("test", "tests") for path in files_under(copy / top)] + sorted(copy.glob("test_*.py"))
    if sum(path.stat().st_size for path in tests) > _MOST_TEST_MB << 20:
        text = f"The tests of {name} are larger than {_MOST_TEST_MB} MB, so the build leaves them to `torchport run`."
        downloader.cache.listener(Note(text))
        tests = []
    folder = site / f"{stem_of(name, version)}.dist-info/torchport"
    for path in tests:
        copy_file(path, folder / path.relative_to(copy))
    contents = {
        "name": name,
        "packages": sorted(packages),
        "modules": {module.name: module.stem + (module.suffix or ".cpython-*.so") for module in modules},
        "tests": [str(path.relative_to(copy)) for path in tests if path.match("test*.py") or path.match("*_test.py")],
    }
    write_if_changed(folder / "contents.json", json.dumps(contents))


def _keep_snapshot(scratch: Path, downloader: Downloader) -> str:
    parts = [scratch / name for name in ("project", "site", "licences") if (scratch / name).is_dir()]
    files = [path for part in parts for path in files_under(part) if path.is_file() and path.suffix != ".pyc"]
    key = key_of([(str(path.relative_to(scratch)), sha256_of(path), os.access(path, os.X_OK)) for path in files])

    def fill(folder: Path) -> None:
        for path in files:
            copy_file(path, folder / path.relative_to(scratch))

    downloader.cache.ensure(SNAPSHOTS, key, fill)
    return key
