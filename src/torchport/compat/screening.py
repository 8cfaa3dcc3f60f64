"""The static audit of one wheel that the resolver has chosen, kept in the cache."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from torchport.binary.elf import is_elf
from torchport.compat.binaries import Binary, read_binary
from torchport.compat.contents import unpack_package
from torchport.compat.findings import Finding
from torchport.compat.gpus import check_gpus
from torchport.compat.usage import findings_by_use, off_the_run_path, used_binaries
from torchport.system.cache import Cache
from torchport.system.files import key_of, write_if_changed
from torchport.system.records import from_plain, read_json, to_json, to_plain
from torchport.target import Target
from torchport.target.libraries import is_on_any_system

_REVISION = 3


@dataclass(frozen=True)
class Screening:
    findings: tuple[Finding, ...] = ()
    """Its errors and warnings."""
    suspicions: tuple[Finding, ...] = ()
    """Warnings that only a run can settle."""
    provides: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    """Libraries that neither it nor a bare system has."""
    always_needs: tuple[str, ...] = ()
    """Those without which none of its modules loads."""
    numpy: str = ""

    @property
    def refusal(self) -> Finding | None:
        """An instruction in code that every operator shares counts too, since a run may miss it."""
        return next(
            (each for each in self.findings if each.severity == "error" or each.code == "illegal-instruction"), None
        )


def screen(wheel: Path, sha256: str, target: Target, cache: Cache) -> Screening:
    # Which NumPy it meets is for the resolver to say.
    target = replace(target, numpy=None)
    kept = cache.root / "audits" / f"{key_of(sha256, to_plain(target), _REVISION)}.json"
    if not kept.exists():
        with tempfile.TemporaryDirectory(dir=cache.scratch()) as scratch:
            write_if_changed(kept, to_json(_screen(wheel, Path(scratch), target)))
    return from_plain(read_json(kept), Screening, kept)


def _screen(wheel: Path, scratch: Path, target: Target) -> Screening:
    package = unpack_package(wheel, scratch, whole=False)
    paths = {f"{package.label}/{name}": path for name, path in package.files.items() if is_elf(path)}
    binaries = [read_binary(file, path, target, with_notes=False) for file, path in paths.items()]
    findings = [*findings_by_use(package, binaries, None), *off_the_run_path(package, binaries, is_on_any_system)]
    findings += check_gpus([package], {package.label: binaries}, target)[0]
    provides = {name for each in binaries for name in each.names} | {Path(each).name for each in package.links}

    def lacking(start: list[str]) -> set[str]:
        for name in start:
            start += {more for each in binaries if name in each.names for more in each.needed} - set(start)
        return {name for name in start if name not in provides and not is_on_any_system(name)}

    def matters(binary: Binary) -> object:
        return binary.suspicions or binary.needs.numpy or lacking([*binary.needed])

    used = [each for each in used_binaries(package, binaries, matters=matters) if not each.is_foreign]
    by_module = [lacking([*each.needed]) for each in used if each.is_module]
    return Screening(
        findings=tuple(each for each in findings if each.severity != "note"),
        suspicions=tuple(finding for each in used for finding in each.suspicions),
        provides=tuple(sorted(provides)),
        needs=tuple(sorted(lacking([name for each in used for name in each.needed]))),
        always_needs=tuple(sorted(set.intersection(*by_module) if by_module else ())),
        numpy=",".join(sorted({each.needs.numpy for each in used} - {""})),
    )
