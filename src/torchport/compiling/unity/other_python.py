"""Batches of the bindings for a Python that the IR equivalence check has not seen on this instruction set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchport.compiling.job import Job
from torchport.compiling.ninja_graph import Compile
from torchport.compiling.unity.scan import Scanner, compiler_for, generate_headers
from torchport.compiling.unity.stored import Batch, BatchRules
from torchport.system import process


def without_new_code(
    job: Job, rules: BatchRules, batches: Sequence[Batch], steps: Mapping[str, Compile]
) -> list[Batch]:
    """Each batch less the files that the check would have to compare again, because their signature is new."""
    files = [file for batch in batches for file in batch.files]
    generate_headers(job, [steps[file] for file in files])
    scanner = Scanner(job.work, job.work / "scans", rules.generated)

    def scan(file: str) -> str:
        return scanner.scan(compiler_for(job, steps[file]), job.source / file, job.binary).signature

    scanned = dict(zip(files, process.in_parallel(scan, files, job.jobs), strict=True))
    return [
        replace(batch, files=known)
        for batch in batches
        if (known := tuple(file for file in batch.files if batch.signature_of(file, scanned[file]) in batch.passed))
    ]
