"""Which batched files the user's edits reach. The batches were checked without the edits."""

from collections.abc import Mapping
from pathlib import Path

from torchport.cross.fastpath.scan import Scanner, compiler_for, generate_headers
from torchport.cross.job import Job
from torchport.formats.ninja import Compile, Graph
from torchport.system import process


def reached_by_edits(job: Job, graph: Graph, steps: Mapping[Path, Compile]) -> set[Path]:
    """Of the files and precompiled headers in `steps`, each with a step that has its flags."""
    edits = job.recipe.edits
    inputs = {name for output in graph.generated for name in graph.inputs[output]}
    if any(_is_cmake(name) or f"{job.source}/{name}" in inputs for name in edits):
        # Flags and generated headers may have changed, for any file.
        return set(steps)
    if all(name.endswith((".py", ".pyi")) for name in edits):
        return set()
    generate_headers(job, list(steps.values()))
    scanner, edited = Scanner(job.work, job.work / "scans"), {f"src/{name}" for name in edits}

    def is_reached(file: Path) -> bool:
        return not edited.isdisjoint(scanner.scan(compiler_for(job, steps[file]), file, job.binary).headers)

    return {
        file for file, reached in zip(steps, process.in_parallel(is_reached, steps, job.jobs), strict=True) if reached
    }


def _is_cmake(name: str) -> bool:
    return name.endswith(("CMakeLists.txt", ".cmake", ".in"))
