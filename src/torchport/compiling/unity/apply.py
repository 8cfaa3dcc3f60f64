"""Rewrites CMake's build graph to compile stored unity batches, with precompiled headers."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchport.compiling.builders.ninja import command_line
from torchport.compiling.job import Job
from torchport.compiling.ninja_graph import Compile, Graph, compile_statement, read_graph, replace_inputs
from torchport.compiling.precompiling import PRECOMPILE_FLAGS, header_text
from torchport.compiling.unity.edited import reached_by_edits
from torchport.compiling.unity.other_python import without_new_code
from torchport.compiling.unity.precompiled import choose_precompiled_headers
from torchport.compiling.unity.scan import macros_set_by
from torchport.compiling.unity.stored import (
    Batch,
    BatchRules,
    FileFlags,
    StoredBatches,
    batches_for_any_python,
    read_rules,
    read_stored,
    usable_batches,
)
from torchport.system.files import key_of, write_if_changed

LONE_FOLDER = "lone/"
"""For the objects of files outside any unity batch whose command was changed."""


def steps_by_file(job: Job, graph: Graph) -> dict[str, Compile]:
    """By path in the source tree. A file that several targets compile is left out."""
    found: dict[str, list[Compile]] = {}
    for step in graph.compiles_for(job.recipe.targets):
        if (source := _real_source(Path(step.source))).is_relative_to(job.source):
            found.setdefault(str(source.relative_to(job.source)), []).append(step)
    return {name: steps[0] for name, steps in found.items() if len(steps) == 1}


def is_compiled_alike(batch: Batch, steps: dict[str, Compile]) -> bool:
    """Whether this configuration has all its files, and gives them the same flags."""
    return all(name in steps for name in batch.files) and len({steps[name].settings for name in batch.files}) == 1


def _real_source(file: Path) -> Path:
    """CMake compiles a file with other flags through a wrapper that only includes it."""
    small = file.is_file() and file.stat().st_size < 4096
    wrapped = re.fullmatch(rb'#include "(/[^"]*)"\s*', file.read_bytes()) if small else None
    return Path(os.fsdecode(wrapped[1])) if wrapped else file


class _Rewrite:
    """Statements to add to a graph, and the objects that theirs replace."""

    def __init__(self, job: Job, graph: Graph, rules: BatchRules) -> None:
        self._job = job
        self._rules = rules
        self._graph = graph
        self._statements: dict[str, str] = {}
        self._replacements: dict[str, str] = {}
        self._early: dict[str, list[str]] = {}
        self._late: dict[str, list[str]] = {}

    def add_batches(self, stored: StoredBatches) -> None:
        job, steps = self._job, steps_by_file(self._job, self._graph)
        for batch in _batches_to_build(job, stored, self._rules, self._graph, steps):
            members = [steps[name] for name in batch.files]
            source = f"fastpath/{batch.group}-{Path(batch.files[0]).stem}-{key_of(batch.files)[:6]}"
            source += ".cu" if members[0].is_cuda else ".cpp"
            write_if_changed(job.binary / source, batch_text([job.source / name for name in batch.files]))
            like = self._with_own_flags(members)
            self._add(like, f"{source}.o", source, _header_of(job, stored, batch, like))
            self._replacements |= {member.output: "" for member in members}
            if set(batch.files) & set(stored.groups[batch.group].link_first):
                first = next(step for step in self._graph.compiles if step.target == members[0].target)
                self._early.setdefault(first.output, []).append(f"{source}.o")
            else:
                self._replacements[members[0].output] = f"{source}.o"

    def add_lone_files(self) -> None:
        job = self._job
        alone = [step for step in self._graph.compiles_for(job.recipe.targets) if step.output not in self._replacements]
        tuned = [(_real_source(Path(step.source)), self._with_own_flags([step])) for step in alone]
        chosen = choose_precompiled_headers(job, self._rules, tuned)
        for stock, (_, step) in zip(alone, tuned, strict=True):
            headers, output = chosen.get(step.output), LONE_FOLDER + step.output
            if not headers and step == stock:
                continue
            self._add(
                step, output, step.source, _write_header(job, "start", headers, step, *headers) if headers else None
            )
            self._replacements[step.output] = output
            if (own := self._flags_of([step])) and own.links_last:
                last = next(each for each in reversed(self._graph.compiles) if each.target == step.target)
                self._late.setdefault(last.output, []).append(output)
                self._replacements[step.output] = ""

    def _flags_of(self, steps: Sequence[Compile]) -> FileFlags | None:
        """The first that are for all of them."""
        sources = [_real_source(Path(each.source)) for each in steps]
        rules = (each for each in self._rules.flags if each.instruction_set in (None, self._job.instruction_set_name))
        return next((each for each in rules if steps[0].is_cpp and all(map(each.has, sources))), None)

    def _with_own_flags(self, steps: Sequence[Compile]) -> Compile:
        own = self._flags_of(steps)
        return steps[0].with_flags(command_line(own.words(self._job.source))) if own else steps[0]

    def text(self) -> str:
        replacements = dict(self._replacements)
        for output, objects in self._early.items():
            replacements[output] = " ".join([*objects, replacements.get(output, output)]).strip()
        for output, objects in self._late.items():
            replacements[output] = " ".join([replacements.get(output, output), *objects]).strip()
        return replace_inputs(self._graph.text, replacements) + "".join(self._statements.values())

    def _add(self, like: Compile, output: str, source: str, header: str | None) -> None:
        flags = needs = ""
        if header:
            needs = f"{header}.pch"
            flags = f"-include-pch {needs}"
            self._statements[needs] = compile_statement(like, needs, header, " ".join(PRECOMPILE_FLAGS))
        self._statements[output] = compile_statement(like, output, source, flags, needs)


def write_fast_graph(job: Job) -> str:
    """Returns the name of the Ninja file to build from."""
    stored, rules = read_stored(job.recipe_folder), read_rules(job.recipe_folder)
    if not (stored or rules):
        return "build.ninja"
    rewrite = _Rewrite(job, read_graph(job.binary / "build.ninja"), rules or BatchRules({}))
    if stored:
        rewrite.add_batches(stored)
    rewrite.add_lone_files()
    write_if_changed(job.binary / "fast.ninja", rewrite.text())
    return "fast.ninja"


def _batches_to_build(
    job: Job, stored: StoredBatches, rules: BatchRules, graph: Graph, steps: dict[str, Compile]
) -> list[Batch]:
    """Those that this configuration compiles alike, less the files that an unchecked change reaches."""
    alike = [batch for batch in batches_for_any_python(job, stored) if is_compiled_alike(batch, steps)]
    checked = usable_batches(job, stored)
    batches = [batch for batch in alike if batch in checked]
    if for_another_python := [batch for batch in alike if batch not in checked]:
        batches += without_new_code(job, rules, for_another_python, steps)
    if not job.recipe.unchecked_files:
        return batches
    to_scan = {job.source / name: steps[name] for batch in batches for name in batch.files}
    headers = {}
    for batch in batches:
        if header := _header_of(job, stored, batch, steps[batch.files[0]]):
            headers[batch] = job.binary / header
            to_scan[headers[batch]] = steps[batch.files[0]]
    reached = reached_by_edits(job, graph, to_scan)
    return [
        replace(batch, files=files)
        for batch in batches
        if headers.get(batch) not in reached
        and (files := tuple(name for name in batch.files if job.source / name not in reached))
    ]


def _header_of(job: Job, stored: StoredBatches, batch: Batch, step: Compile) -> str | None:
    headers = stored.precompiled_for(batch)
    return _write_header(job, batch.group, headers, step, *batch.own_headers) if headers else None


def _write_header(job: Job, label: str, headers: Sequence[str], step: Compile, *distinction: str) -> str:
    """One to precompile, by its path in the build folder."""
    name = f"fastpath/{label}-{key_of(step.settings, *distinction)[:8]}.hpp"
    write_if_changed(job.binary / name, header_text(headers))
    return name


def batch_text(sources: Sequence[Path]) -> str:
    """Each file's own macros end with it."""
    lines = []
    for source in sources:
        macros = sorted(macros_set_by(source.read_text(errors="replace")))
        lines += [f'#pragma push_macro("{macro}")' for macro in macros]
        lines.append(f'#include "{source}"')
        lines += [f'#pragma pop_macro("{macro}")' for macro in macros]
    return "\n".join(lines) + "\n"
