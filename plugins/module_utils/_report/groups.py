"""Sorts findings into the groups that the report shows."""

from __future__ import annotations

from .._base.reasons import Code
from .._base.shapes import FindingResult
from .._engine.catalog import DESTROYING

PERSON, FIX, DESTROY, WAITING, ACCEPTED = "needs a person", "fix", "destroy", "waiting", "accepted"


def group_of(finding: FindingResult) -> str:
    code = Code.of(finding.get("reason_code"))
    if finding["outcome"] in ("planned", "done"):
        return DESTROY if finding["action"] in DESTROYING else FIX
    if code is Code.ACCEPTED:
        return ACCEPTED
    # Someone may start that host before a later run has ended the evacuation.
    waits = not (code.needs_person or (finding["kind"] == "lost_evacuation" and code is not Code.GONE))
    return WAITING if finding["outcome"] == "skipped" and waits else PERSON
