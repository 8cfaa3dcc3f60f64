from typing import TextIO

from torchport.model.answers import Code, Diagnosis, Explanation
from torchport.model.target import Target
from torchport.stages.explain.search import Sighting, search
from torchport.stages.explain.sharpen import Planner, Sharpener


def diagnose(log: TextIO, target: Target | None, planner: Planner) -> Explanation:
    """One diagnosis for each code. The earliest fault is the likeliest cause of the others."""
    sightings, first_error = search(log)
    seen = {sighting.rule.code for sighting in sightings}
    by_code: dict[Code, list[Sighting]] = {}
    for sighting in sightings:
        rule = sighting.rule
        elsewhere = target and rule.only_on and target.arch not in rule.only_on.split()
        if not elsewhere and not seen.intersection(rule.unless):
            by_code.setdefault(rule.code, []).append(sighting)
    ordered = sorted(by_code.values(), key=lambda same: (same[0].rule.late, min(each.line for each in same)))
    sharpener = Sharpener(target, planner)
    return Explanation(tuple(_diagnosis(same[0], sharpener) for same in ordered), first_error)


def _diagnosis(sighting: Sighting, sharpener: Sharpener) -> Diagnosis:
    rule, groups = sighting.rule, sighting.groups
    found = Diagnosis(
        rule.code, rule.cause.format(**groups), rule.fix.format(**groups), sighting.evidence, sighting.line
    )
    return getattr(sharpener, rule.sharpen)(found, groups) if rule.sharpen else found
