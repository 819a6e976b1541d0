"""Sorts findings into the groups that the report shows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._engine.accepted import CODE

PERSON, FIX, DESTROY, WAITING, ACCEPTED = "needs a person", "fix", "destroy", "waiting", "accepted"
_FOR_GOOD = ("delete_volume", "delete_port", "finish_delete")
# These need no action: a later run handles them, or the operator asked to skip them.
_NOBODY_NEEDED = ("too_recent", "busy", "changed", "gone", "excluded", "out_of_time", "stopped")


def group_of(finding: Mapping[str, Any]) -> str:
    code = finding.get("reason_code")  # a plan from an older release has no reason codes
    if finding["outcome"] in ("planned", "done"):
        return DESTROY if finding["action"] in _FOR_GOOD else FIX
    if code == CODE:
        return ACCEPTED
    return WAITING if finding["outcome"] == "skipped" and code in _NOBODY_NEEDED else PERSON
