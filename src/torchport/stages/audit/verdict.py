from collections.abc import Sequence
from dataclasses import replace

from torchport.model.answers import Audit, Finding

_ORDER = ("error", "warning", "note")


def conclude(findings: Sequence[Finding], suspicions: Sequence[Finding], *, ran_cleanly: bool = False) -> Audit:
    if ran_cleanly:
        suspicions = [
            replace(each, severity="note", message=f"{each.message}. The run reached none") for each in suspicions
        ]
    ordered = tuple(sorted(dict.fromkeys([*findings, *suspicions]), key=lambda finding: _ORDER.index(finding.severity)))
    worst = ordered[0].severity if ordered else "note"
    return Audit("fails" if worst == "error" else "risky" if worst == "warning" else "runs", ordered)
