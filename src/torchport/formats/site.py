"""Which of a published build's needs keep it off a target."""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from torchport.formats.tags import Problem, parts_of_name, tag_problems
from torchport.formats.versions import is_older, matches
from torchport.model.site import SiteBuild
from torchport.model.target import Target


def build_problems(build: SiteBuild, target: Target, keeps_numpy: bool) -> list[Problem]:
    """What the target leaves unknown is no problem. `unknown_needs` lists that."""
    problems = [each for wheel in build.wheels for each in tag_problems(parts_of_name(wheel.file)[2], target)]
    needs = build.needs
    if target.arch == needs.arch and (lacking := [each for each in needs.cpu_features if target.lacks(each)]):
        problems.append(("illegal-instruction", f"it uses {', '.join(lacking)}, which the target's CPU lacks"))
    if is_older(target.glibc, needs.glibc):
        problems.append(("glibc-too-old", f"it needs glibc {needs.glibc}"))
    if is_older(target.libstdcxx, needs.libstdcxx):
        problems.append(("libstdcxx-too-old", f"it needs GLIBCXX {needs.libstdcxx}"))
    if target.gpus:
        problems.append(("gpu-unsupported", "it has no CUDA"))
    if needs.numpy is not None and (keeps_numpy or "numpy" not in build.versions):
        problems += _numpy_problems(needs.numpy, target)
    return list(dict.fromkeys(problems))


def _numpy_problems(wanted: str, target: Target) -> Iterator[Problem]:
    # Where pip refuses to touch the system, the wheels go into a new, empty environment.
    if target.numpy is None or (target.externally_managed and not target.venv):
        yield "numpy-missing", "it has no NumPy wheel, and the target is not known to have NumPy"
        return
    for limit in SpecifierSet(wanted):
        if not matches(target.numpy, str(limit)):
            message = f"it needs NumPy {limit}, and the target has {target.numpy}"
            yield "numpy-too-new" if limit.operator.startswith("<") else "numpy-too-old", message


def unknown_needs(build: SiteBuild, target: Target) -> list[str]:
    needs = build.needs
    pairs = (
        (target.cpu.features, f"a CPU with {', '.join(needs.cpu_features)}" if needs.cpu_features else ""),
        (target.glibc, f"glibc {needs.glibc}"),
        (target.libstdcxx, f"GLIBCXX {needs.libstdcxx}"),
    )
    return [need for has, need in pairs if has is None and need]
