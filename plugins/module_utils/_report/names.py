"""The names that a report gives to modes, steps and their statuses. It does no I/O."""

from __future__ import annotations

from typing import Final

from .._base.shapes import FindingResult

AUDIT, RUN = "audit", "run"
OK, INCOMPLETE, FAILED, NOT_RUN, NOT_CHECKED = "ok", "incomplete", "failed", "not run", "not checked"
ARCHIVE, TRIM, PURGE = "archive", "history_trim", "shadow_purge"
PURGING = (ARCHIVE, PURGE)
MORE: Final = "more_like_it"


def weight(finding: FindingResult) -> int:
    """Return how many findings this finding represents, including similar ones that are not listed."""
    return 1 + int(finding.get(MORE, 0))
