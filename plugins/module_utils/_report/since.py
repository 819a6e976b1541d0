"""Finds which findings are new, and which have disappeared, since the last audit."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from .._base.errors import CleanupError
from .._base.result import Values
from .._base.shapes import FindingResult
from .._db.deployment import same_deployment
from . import spreadsheet
from .names import AUDIT, OK
from .report import read_report
from .shapes import JsonReport, OldFinding, SinceLastAudit

_MOST_GONE = 1000
_SHOWN = ("id", "kind", "instance_uuid", "server", "project_id", "project", "cell", "evidence")


def _key(finding: Values) -> int:
    """Return a finding's key, as a number to save memory. It leaves out the action, which depends on the options."""
    return hash((finding["kind"], spreadsheet.as_text(finding["id"]).partition(":")[2]))


def _looked(report: JsonReport) -> set[str]:
    return {name for name, step in report["steps"].items() if step["status"] == OK}


class LastAudit:
    def __init__(self, started: str, steps: set[str], findings: Callable[[], Iterable[Values]]) -> None:
        self._started = started
        self._steps = steps
        self._findings = findings
        self._then = set(map(_key, findings()))
        self._now: set[int] = set()
        self._new = 0

    @classmethod
    def read(cls, folder: Path, report: JsonReport) -> LastAudit | None:
        """Return the last audit, or None if there is none.

        A damaged audit is ignored, so this report is still written.
        """
        with suppress(CleanupError, OSError, csv.Error, LookupError, TypeError, ValueError, AttributeError):
            path = (folder / f"{AUDIT}-latest.json").resolve()
            last, table = read_report(path), path.with_suffix(".csv")
            if _looked(last) and same_deployment(last["deployment"] or (), report["deployment"] or ()):
                started, steps = str(last["started"]), _looked(last)
                if table.exists():
                    return cls(started, steps, partial(spreadsheet.read, table))
                return cls(started, steps, lambda: last["findings"])  # an earlier release wrote no CSV
        return None

    def mark(self, finding: FindingResult) -> FindingResult:
        """Mark the finding as new or not new, but only if its step also completed in the last audit."""
        finding.pop("new", None)
        if finding["step"] in self._steps:
            finding["new"] = _key(finding) not in self._then
        return finding

    def counting(self, findings: Iterable[FindingResult]) -> Iterator[FindingResult]:
        """Mark and count the findings. Pass every finding through this before you call `changes`."""
        for finding in map(self.mark, findings):
            self._now.add(_key(finding))
            self._new += finding.get("new", False)
            yield finding

    def changes(self, report: JsonReport, *, whole: bool) -> SinceLastAudit:
        """Return the new and the gone findings. A finding counts as gone only if this run checked its step and cell."""
        steps, cells = _looked(report), {"", None, *(cell["name"] for cell in report["cells"])}
        count, listed = 0, list[OldFinding]()
        with suppress(OSError):  # another run may have removed the old CSV file
            if whole:
                for old in self._findings():
                    if old.get("step") in steps and old.get("cell") in cells and _key(old) not in self._now:
                        count += 1
                        listed += (
                            [{key: str(old.get(key) or "") or None for key in _SHOWN}] if count <= _MOST_GONE else []
                        )
        return {"started": self._started, "new": self._new, "gone": count if whole else None, "gone_findings": listed}
