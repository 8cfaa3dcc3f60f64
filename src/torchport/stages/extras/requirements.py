"""Which of a project's dependencies the output folder can supply."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ONLINE = "online"
"""The optional group for the others, since pip refuses a wheel whose dependencies it cannot find."""


@dataclass(frozen=True)
class Sorted:
    supplied: tuple[str, ...]
    lacking: tuple[str, ...]
    optional: tuple[str, ...]

    @property
    def for_wheel(self) -> tuple[str, ...]:
        lacking = (f'{text} ; extra == "{ONLINE}"' for text in self.lacking)
        return (*self.supplied, *lacking, *self.optional)


def sort_requirements(declared: Iterable[str], known: Collection[str], python: str, arch: str) -> Sorted:
    """Markers are settled here, for the target. `known` are the packages that torchport has."""
    environment = {
        "python_version": python,
        "python_full_version": f"{python}.9",
        "platform_machine": arch,
        "extra": "",
    }
    supplied: list[str] = []
    lacking: list[str] = []
    optional = []
    for requirement in map(Requirement, declared):
        if re.search(r"\bextra ==", str(requirement.marker)):
            optional.append(str(requirement))
        elif requirement.marker is None or requirement.marker.evaluate(environment):
            requirement.marker = None
            is_known = canonicalize_name(requirement.name) in known and not (requirement.url or requirement.extras)
            (supplied if is_known else lacking).append(str(requirement))
    return Sorted(tuple(supplied), tuple(lacking), tuple(optional))
