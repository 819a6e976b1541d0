"""What a finding means for whoever reads the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._engine.accepted import CODE

PERSON, FIX, DESTROY, WAITING, ACCEPTED = "needs a person", "fix", "destroy", "waiting", "accepted"
_FOR_GOOD = ("delete_volume", "delete_port", "finish_delete")
# A later run settles these by itself, or the operator has asked for them.
_NOBODY_NEEDED = ("too_recent", "busy", "changed", "gone", "excluded", "out_of_time", "stopped")


def group_of(finding: Mapping[str, Any]) -> str:
    code = finding.get("reason_code")  # an older plan has none
    if finding["outcome"] in ("planned", "done"):
        return DESTROY if finding["action"] in _FOR_GOOD else FIX
    if code == CODE:
        return ACCEPTED
    return WAITING if finding["outcome"] == "skipped" and code in _NOBODY_NEEDED else PERSON
