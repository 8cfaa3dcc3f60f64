"""Brings a recipe's stored unity batches up to date, passing each through the IR equivalence check."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchport.compiling.job import Job
from torchport.compiling.ninja_graph import read_graph
from torchport.compiling.unity.apply import is_compiled_alike, steps_by_file
from torchport.compiling.unity.choose import choose_batches, defined_names, group_of, still_allowed
from torchport.compiling.unity.equivalence import EquivalenceCheck, Member
from torchport.compiling.unity.llvm_ir import mangled
from torchport.compiling.unity.precompiled import Baselines, Headers
from torchport.compiling.unity.scan import Scan, Scanner, compiler_for, generate_headers, readers_of
from torchport.compiling.unity.stored import Batch, BatchRules, StoredBatches, checked_key, checked_name, usable_batches
from torchport.errors import InputError
from torchport.events import Note, Step, tell
from torchport.system import process
from torchport.system.files import empty_folder

_ROUNDS = (1, 2, 4)
"""Files that were turned away try again, in unity batches this many times smaller, and at last each alone."""


class BatchMaintainer:
    def __init__(self, job: Job, rules: BatchRules, results: Path) -> None:
        self._job = job
        self._rules = rules
        self._steps = steps_by_file(job, read_graph(job.binary / "build.ninja"))
        self._files = [file for file in sorted(self._steps) if group_of(file, self._steps[file].target, rules)]
        self._scanner = Scanner(job.work, results, rules.generated)
        self._scans: dict[str, Scan] = {}
        self._baselines = Baselines(job, self._scanner, rules.harmless_macros)
        scratch = empty_folder(job.work / "tmp/check")
        one_of_each = {step.settings: file for file, step in self._steps.items()}
        self._checks = {
            settings: [
                EquivalenceCheck(reader, job.binary, scratch, results, rules.constants)
                for reader in readers_of(job, self._steps[file])
            ]
            for settings, file in one_of_each.items()
        }
        self.compared = 0
        generate_headers(job, [self._steps[file] for file in self._files])

    def try_batch(self, files: Sequence[str]) -> dict[str, str]:
        """The problems of one batch of the maintainer's own choosing."""
        if unknown := [file for file in files if file not in self._files]:
            raise InputError(f"{unknown[0]} is in no group of fastpath.toml.", "Give its path in the source tree.")
        return self._problems(Batch(self._group(files[0]), tuple(files)), files)

    def update(self, stored: StoredBatches | None) -> StoredBatches:
        stored = still_allowed(stored, self._rules, {file: step.target for file, step in self._steps.items()})
        placed = {file for batch in stored.batches for file in batch.files}
        waiting = [file for file in self._files if file not in placed and file not in stored.left_alone]
        # Another configuration may use those that are not built here.
        settled = [batch for batch in stored.batches if not self._is_built(batch)]
        settled += filter(self._is_built, usable_batches(self._job, stored))
        pending = [batch for batch in stored.batches if batch not in settled]
        to_scan = [*waiting, *(file for batch in pending for file in batch.files)]
        tell(Step(f"Preprocessing {len(to_scan)} files"))
        process.in_parallel(self._scan, to_scan, self._job.jobs)
        turned_away: dict[str, str] = {}
        for divisor in (*_ROUNDS, self._rules.max_files):
            pending += self._new_batches(waiting, divisor)
            tell(Step(f"Checking {len(pending)} batches"))
            turned_away = {}
            for batch, problems in process.in_parallel(self._settle, pending, self._job.jobs):
                settled += [batch] if batch.files else []
                turned_away |= problems
            pending, waiting = [], sorted(turned_away)
        batches = tuple(sorted(settled, key=lambda batch: (batch.group, batch.files)))
        checked = {**stored.with_batches(batches).checked, checked_name(self._job): checked_key(self._job.recipe)}
        left_alone = dict(sorted({**stored.left_alone, **turned_away}.items()))
        return StoredBatches(self._rules.groups, checked, batches, left_alone)

    def _is_built(self, batch: Batch) -> bool:
        return is_compiled_alike(batch, self._steps) and (self._job.recipe.uses_cuda or not batch.cuda_only)

    def _new_batches(self, files: Sequence[str], divisor: int) -> list[Batch]:
        alike: dict[tuple[str, tuple[str, ...]], dict[str, str]] = {}
        for file in files:
            alike.setdefault((self._group(file), self._steps[file].settings), {})[file] = self._code(file)
        sharing = [(self._group(file), self._steps[file].settings) for file in self._files]
        return [
            Batch(group, tuple(chosen), cuda_only=self._job.recipe.uses_cuda)
            for (group, settings), code in alike.items()
            # A precompiled header does not pay for a few files with flags of their own.
            if sharing.count((group, settings)) > 3
            for chosen in choose_batches(code, self._most_files(next(iter(code)), divisor), self._rules.max_kb)
        ]

    def _most_files(self, member: str, divisor: int) -> int:
        most = self._rules.max_cuda_files if self._steps[member].is_cuda else self._rules.max_files
        return 1 if self._rules.groups[self._group(member)].one_by_one else max(1, most // divisor)

    def _settle(self, batch: Batch) -> tuple[Batch, dict[str, str]]:
        """Drops files until the rest pass."""
        if choices := self._rules.groups[batch.group].one_by_one:
            # This is how the check compiles a file alone, so there is nothing to compare.
            if headers := self._baseline(batch.files[0], choices):
                return replace(batch, own_headers=headers), {}
            return Batch(batch.group, ()), {batch.files[0]: "none of its group's headers can go first"}
        dropped: dict[str, str] = {}
        while batch.files and (doubtful := self._doubtful(batch)):
            problems = self._problems(batch, doubtful)
            if not problems:
                tell(Step(f"Passed: {batch.files[0]} and {len(batch.files) - 1} more"))
                signatures = {self._signature(batch, file) for file in batch.files}
                return replace(batch, passed=tuple(sorted(signatures.union(batch.passed)))), dropped
            for file, problem in problems.items():
                tell(Note(f"{file} leaves its batch: {problem[:600]}"))
            dropped |= problems
            batch = replace(batch, files=tuple(file for file in batch.files if file not in problems), passed=())
        return batch, dropped

    def _doubtful(self, batch: Batch) -> list[str]:
        changed = [file for file in batch.files if self._signature(batch, file) not in batch.passed]
        return self._reached_by(changed, batch)

    def _reached_by(self, changed: Sequence[str], batch: Batch) -> list[str]:
        """Those files, and the batch's others that use a name which one of them defines."""
        names = set().union(*(defined_names(self._code(file)) for file in changed))
        return [file for file in batch.files if file in changed or names & set(re.findall(r"\w+", self._code(file)))]

    def _signature(self, batch: Batch, file: str) -> str:
        return batch.signature_of(file, self._scan(file).signature)

    def _problems(self, batch: Batch, compare: Sequence[str]) -> dict[str, str]:
        precompile = self._rules.groups[batch.group].precompile
        # That is how it compiles anyway, and clang cannot read every file that nvcc can.
        if len(batch.files) == 1 and not precompile:
            return {}
        self.compared += len(compare)
        members = {file: self._member(file) for file in batch.files}
        problems: dict[Path, str] = {}
        # The third reading is for the newest GPU, which only a file that asks for the GPU can tell from the oldest.
        by_gpu = self._reached_by([file for file in batch.files if "__CUDA_ARCH__" in self._code(file)], batch)
        readings = (compare, compare, [file for file in compare if file in by_gpu])
        for check, files in zip(self._checks[self._steps[batch.files[0]].settings], readings, strict=False):
            if files and not problems:
                problems = check.problems(list(members.values()), precompile, [members[file] for file in files])
        return {str(path.relative_to(self._job.source)): self._readable(why) for path, why in problems.items()}

    def _readable(self, problem: str) -> str:
        demangler = self._job.toolchain.tool("llvm-cxxfilt")
        text = problem.replace(f"{self._job.work}/", "")
        return re.sub(r"_Z[\w$<>]+", lambda name: process.output_of([demangler, mangled(name[0])]).strip()[:200], text)

    def _member(self, file: str) -> Member:
        choices = [(header,) for header in self._rules.baselines]
        return Member(self._job.source / file, self._scan(file).signature, lambda: self._baseline(file, choices))

    def _baseline(self, file: str, choices: Sequence[Headers]) -> Headers:
        return self._baselines.largest(self._job.source / file, self._steps[file], choices)

    def _scan(self, file: str) -> Scan:
        if file not in self._scans:
            self._scans[file] = self._scanner.scan(self._compiler(file), self._job.source / file, self._job.binary)
        return self._scans[file]

    def _compiler(self, file: str) -> list[str]:
        return compiler_for(self._job, self._steps[file])

    def _group(self, file: str) -> str:
        group = group_of(file, self._steps[file].target, self._rules)
        assert group
        return group

    def _code(self, file: str) -> str:
        return (self._job.source / file).read_text(errors="replace")
