import functools
import re
from dataclasses import dataclass

from torchport.catalog import data
from torchport.model.answers import Code


@dataclass(frozen=True)
class Rule:
    """data/diagnoses.toml explains the keys."""

    code: Code
    keywords: tuple[str, ...]
    pattern: str
    cause: str
    fix: str
    sharpen: str | None = None
    only_on: str | None = None
    unless: tuple[Code, ...] = ()
    late: bool = False

    @functools.cached_property
    def expression(self) -> re.Pattern[str]:
        return re.compile(
            re.sub(r" (\?)?", lambda space: r"\s{0,200}" if space[1] else r"\s{1,200}", self.pattern), re.I
        )


@functools.cache
def rules() -> tuple[Rule, ...]:
    return data.load("diagnoses", dict[str, tuple[Rule, ...]])["rules"]
