"""Rewrites CMake's build graph to compile stored batches, with precompiled headers."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from torchport.cross.fastpath.edited import reached_by_edits
from torchport.cross.job import Job
from torchport.cross.source_tree import source_key
from torchport.formats.ninja import Compile, Graph, compile_statement, read_graph, replace_inputs
from torchport.formats.records import from_plain, read_json
from torchport.model.batches import Batch, StoredBatches
from torchport.model.recipe import Recipe
from torchport.system.files import key_of, write_if_changed

PRECOMPILE_FLAGS = ("-x", "c++-header", "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp")
STORED_NAME = "batches.json"


def read_stored(folder: Path | None) -> StoredBatches | None:
    if folder is None or not (path := folder / STORED_NAME).exists():
        return None
    return from_plain(read_json(path), StoredBatches, path)


def checked_name(job: Job) -> str:
    cuda = [job.cuda.release.version, *job.recipe.features] if job.cuda else []
    return "/".join([job.instruction_set_name, job.python.version, *cuda])


def checked_key(recipe: Recipe) -> str:
    return key_of(source_key(replace(recipe, edits={})), recipe.options)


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


def steps_by_file(job: Job, graph: Graph) -> dict[str, Compile]:
    """By path in the source tree. A file that several targets compile is left out."""
    found: dict[str, list[Compile]] = {}
    for step in graph.compiles_for(job.recipe.targets):
        if (source := _real_source(Path(step.source))).is_relative_to(job.source):
            found.setdefault(str(source.relative_to(job.source)), []).append(step)
    return {name: steps[0] for name, steps in found.items() if len(steps) == 1}


def _real_source(file: Path) -> Path:
    """CMake compiles a file with other flags through a wrapper that only includes it."""
    small = file.is_file() and file.stat().st_size < 4096
    wrapped = re.fullmatch(rb'#include "(/[^"]*)"\s*', file.read_bytes()) if small else None
    return Path(os.fsdecode(wrapped[1])) if wrapped else file


def write_fast_graph(job: Job) -> str:
    """Returns the name of the Ninja file to build from."""
    stored = read_stored(job.recipe_folder)
    if stored is None:
        return "build.ninja"
    graph = read_graph(job.binary / "build.ninja")
    steps = steps_by_file(job, graph)
    statements: dict[str, str] = {}
    replacements: dict[str, str] = {}
    early: dict[str, list[str]] = {}
    for batch in _batches_to_build(job, stored, graph, steps):
        members = [steps[name] for name in batch.files]
        flags = needs = ""
        if header := _write_header(job, stored, batch, members[0]):
            needs = f"{header}.pch"
            flags = f"-include-pch {needs}"
            statements[needs] = compile_statement(members[0], needs, header, " ".join(PRECOMPILE_FLAGS))
        source = f"fastpath/{batch.group}-{Path(batch.files[0]).stem}-{key_of(batch.files)[:6]}"
        source += ".cu" if members[0].is_cuda else ".cpp"
        write_if_changed(job.binary / source, batch_text([job.source / name for name in batch.files]))
        statements[source] = compile_statement(members[0], f"{source}.o", source, flags, needs)
        replacements |= {member.output: "" for member in members}
        if set(batch.files) & set(stored.groups[batch.group].link_first):
            first = next(step for step in graph.compiles if step.target == members[0].target)
            early.setdefault(first.output, []).append(f"{source}.o")
        else:
            replacements[members[0].output] = f"{source}.o"
    for output, objects in early.items():
        replacements[output] = " ".join([*objects, replacements.get(output, output)]).strip()
    write_if_changed(job.binary / "fast.ninja", replace_inputs(graph.text, replacements) + "".join(statements.values()))
    return "fast.ninja"


def _batches_to_build(job: Job, stored: StoredBatches, graph: Graph, steps: dict[str, Compile]) -> list[Batch]:
    """Those that this configuration compiles alike, less the files that the user's edits reach."""
    batches = [
        batch
        for batch in usable_batches(job, stored)
        if all(name in steps for name in batch.files) and len({steps[name].settings for name in batch.files}) == 1
    ]
    if not job.recipe.edits:
        return batches
    to_scan = {job.source / name: steps[name] for batch in batches for name in batch.files}
    headers = {}
    for batch in batches:
        if header := _write_header(job, stored, batch, steps[batch.files[0]]):
            headers[batch] = job.binary / header
            to_scan[headers[batch]] = steps[batch.files[0]]
    reached = reached_by_edits(job, graph, to_scan)
    return [
        replace(batch, files=files)
        for batch in batches
        if headers.get(batch) not in reached
        and (files := tuple(name for name in batch.files if job.source / name not in reached))
    ]


def _write_header(job: Job, stored: StoredBatches, batch: Batch, step: Compile) -> str | None:
    """What the batch has precompiled, by its path in the build folder."""
    if not (headers := stored.precompiled_for(batch)):
        return None
    name = f"fastpath/{batch.group}-{key_of(step.settings, *batch.own_headers)[:8]}.hpp"
    write_if_changed(job.binary / name, header_text(headers))
    return name


def header_text(headers: Iterable[str]) -> str:
    return "".join(f"#include <{header}>\n" for header in headers)


def batch_text(sources: Sequence[Path]) -> str:
    """Each file's own macros end with it."""
    lines = []
    for source in sources:
        macros = sorted(set(re.findall(r"^\s*#\s*(?:define|undef)\s+(\w+)", source.read_text(errors="replace"), re.M)))
        lines += [f'#pragma push_macro("{macro}")' for macro in macros]
        lines.append(f'#include "{source}"')
        lines += [f'#pragma pop_macro("{macro}")' for macro in macros]
    return "\n".join(lines) + "\n"
