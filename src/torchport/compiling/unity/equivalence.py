"""The IR equivalence check: a file must refer to the same things in its unity batch as it does alone."""

import gzip
import json
import re
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchport.compiling.log import first_error
from torchport.compiling.precompiling import PRECOMPILE_FLAGS, header_text
from torchport.compiling.toolchain import HUGE_PAGES
from torchport.compiling.unity.apply import batch_text
from torchport.compiling.unity.llvm_ir import Definition, read_definitions
from torchport.compiling.unity.scan import reads_cuda
from torchport.errors import BuildError
from torchport.system import process
from torchport.system.files import atomic_file, key_of, write_if_changed
from torchport.system.logs import first_error_in

_UNOPTIMISED = ("-O0", "-g0", "-w", "-fno-color-diagnostics", "-fno-caret-diagnostics", "-ferror-limit=100")
_EMIT_IR = ("-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-fdiscard-value-names")
_REVISION = 3
# The compiler's guards, and the standard library's objects such as the one that <iostream> puts in every file.
_BOOKKEEPING = "^(_ZGV|__tls_guard|_ZStL|_ZNSt|_ZN<__gnu_cxx>)"


@dataclass(frozen=True)
class Member:
    path: Path
    key: str
    """Changes with anything that the compiler would read."""
    baseline: Callable[[], Sequence[str]] = tuple
    """Headers that it includes anyway, and that may therefore be precompiled when it is alone."""


class EquivalenceCheck:
    """For the files that one command line compiles. Safe to use from several threads."""

    def __init__(
        self, compiler: Sequence[str], cwd: Path, scratch: Path, results: Path, constants: Sequence[str]
    ) -> None:
        """`constants` name the variables that files may share, since every copy has the same value."""
        self._harmless = re.compile("|".join([_BOOKKEEPING, *map(re.escape, constants)]))
        self._compiler = [*compiler, *_UNOPTIMISED]
        self._cwd = cwd
        self._scratch = scratch
        self._results = results
        self._headers: dict[tuple[str, ...], Path | str] = {}
        self._header_lock = threading.Lock()

    def problems(
        self, batch: Sequence[Member], precompile: Sequence[str], compare: Sequence[Member]
    ) -> dict[Path, str]:
        """Why each file of `compare` cannot stay in `batch`. Any member may fail to compile."""
        members = [[(str(member.path), member.key) for member in each] for each in (batch, compare)]
        key = key_of(_REVISION, self._compiler, members, precompile, self._harmless.pattern)
        saved = self._results / f"batch-{key}.json"
        if not saved.exists():
            found = self._find_problems(batch, precompile, compare)
            write_if_changed(saved, json.dumps({str(path): problem for path, problem in found.items()}))
        return {Path(path): problem for path, problem in json.loads(saved.read_text()).items()}

    def _find_problems(
        self, batch: Sequence[Member], precompile: Sequence[str], compare: Sequence[Member]
    ) -> dict[Path, str]:
        paths = [member.path for member in batch]
        if precompile and isinstance(header := self._precompiled(tuple(precompile)), str):
            return dict.fromkeys(paths, f"its flags forbid the precompiled header: {first_error_in(header)}")
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            source = Path(folder, "batch.cpp")
            source.write_text(batch_text(paths))
            together = self._compile(source, precompile)
            if isinstance(together, str):
                return _blame(together, paths)
        known: dict[str, list[tuple[str, ...]]] = {}
        for definition in together:
            known.setdefault(definition.name, []).append(definition.mentions)
        problems, copies = {}, Counter[str]()
        for member in compare:
            for alone in self._alone(member):
                versions = known.get(alone.name, [])
                if alone.mentions not in versions and (versions or not alone.optional):
                    problems[member.path] = _difference(alone, versions)
                    break
                if alone.private_state and not self._harmless.search(alone.name):
                    copies[alone.name] += 1
                    if copies[alone.name] > len(versions):
                        problems[member.path] = f"it would share its variable {alone.name} with another file"
        return problems

    def _alone(self, member: Member) -> list[Definition]:
        saved = self._results / f"{key_of(_REVISION, self._compiler, str(member.path), member.key)}.json.gz"
        if saved.exists():
            rows = json.loads(gzip.decompress(saved.read_bytes()))
            return [Definition(name, tuple(mentions), *flags) for name, mentions, *flags in rows]
        result = self._compile(member.path, member.baseline())
        if isinstance(result, str) and member.baseline():
            result = self._compile(member.path, ())
        if isinstance(result, str):
            error = first_error(result.splitlines())
            raise BuildError(f"{member.path} does not compile alone:\n{error}", "Fix it first.")
        with atomic_file(saved) as partial:
            partial.write_bytes(gzip.compress(json.dumps([[*vars(each).values()] for each in result]).encode(), 1))
        return result

    def _compile(self, source: Path, precompile: Sequence[str]) -> list[Definition] | str:
        """The definitions, or the compiler's complaints."""
        precompiled = self._precompiled(tuple(precompile)) if precompile else None
        if isinstance(precompiled, str):
            return precompiled
        header = ["-include-pch", str(precompiled)] if precompiled else []
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            output = Path(folder, "out.ll")
            command: process.Command = ["env", HUGE_PAGES, *self._compiler, *header, *_EMIT_IR, source, "-o", output]
            finished = process.run(command, cwd=self._cwd)
            return finished.output if finished.status else read_definitions(output.read_text())

    def _precompiled(self, headers: tuple[str, ...]) -> Path | str:
        with self._header_lock:
            if headers not in self._headers:
                source = self._scratch / f"{key_of(self._compiler, headers)}.hpp"
                source.write_text(header_text(headers))
                output = source.with_suffix(".pch")
                # clang has no language for a CUDA header.
                cuda = ("-x", "cuda", "-S", "-emit-llvm", "-Xclang", "-emit-pch") if reads_cuda(self._compiler) else ()
                command: process.Command = [*self._compiler, *PRECOMPILE_FLAGS, *cuda, "-c", source, "-o", output]
                finished = process.run(command, cwd=self._cwd)
                self._headers[headers] = finished.output if finished.status else output
            return self._headers[headers]


def _difference(alone: Definition, versions: list[tuple[str, ...]]) -> str:
    if not versions:
        return f"{alone.name} is missing from the batch"
    before = Counter(alone.mentions)
    after = max(map(Counter, versions), key=lambda counts: (counts & before).total())
    lost, gained = (next(iter(counts), "nothing else") for counts in (before - after, after - before))
    return f"{alone.name} refers to {lost} alone, but to {gained} in the batch"


def _blame(complaints: str, members: Sequence[Path]) -> dict[Path, str]:
    """The member that each error is in, was included from, or was instantiated for."""
    names = {str(member): member for member in members}
    blamed: dict[Path, str] = {}
    included_from: Path | None = None
    unplaced = ""
    for line in complaints.splitlines():
        place = names.get(line.partition(":")[0])
        if line.startswith("In file included from "):
            included_from = names.get(line.split()[4].partition(":")[0], included_from)
        elif " error: " in line and "too many errors" not in line:
            unplaced = line.partition(" error: ")[2]
            if culprit := place or included_from:
                blamed.setdefault(culprit, unplaced)
                unplaced = ""
        elif unplaced and place:
            blamed.setdefault(place, unplaced)
            unplaced = ""
        if " note: " in line or " error: " in line:
            included_from = None
    return blamed or {members[-1]: first_error(complaints.splitlines()).strip()}
