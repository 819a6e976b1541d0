"""Finds which findings are new, and which have disappeared, since the last audit."""

from __future__ import annotations

import csv
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from .._base.errors import CleanupError
from .._base.result import Values
from .._base.shapes import FindingResult
from .._base.spool import Spool
from .._db.deployment import same_deployment
from . import spreadsheet
from .names import AUDIT, OK
from .shapes import JsonReport, OldFinding, SinceLastAudit
from .stored import read_report

_MOST_GONE = 1000
_DAMAGED = (CleanupError, OSError, csv.Error, LookupError, TypeError, ValueError, AttributeError)
_SHOWN = ("id", "kind", "instance_uuid", "server", "project_id", "project", "cell", "evidence")


def _key(finding: Values) -> int:
    """Return a finding's key, as a number to save memory. It leaves out the action, which depends on the options."""
    return hash((finding["kind"], spreadsheet.as_text(finding["id"]).partition(":")[2]))


def _looked(report: JsonReport) -> set[str]:
    return {name for name, step in report["steps"].items() if step["status"] == OK}


def _cells(report: JsonReport) -> set[str | None]:
    return {"", None, *(cell["name"] for cell in report["cells"])}


class LastAudit:
    def __init__(self, report: JsonReport, findings: Callable[[], Iterable[Values]]) -> None:
        self._started, self._steps = str(report["started"]), _looked(report)
        self._count = int(report["totals"]["findings"])
        self._with_findings = {name for name, step in report["steps"].items() if step["counts"].get("found")}
        self._cells = _cells(report)
        self._findings = findings
        self._now: set[int] = set()
        self._new = 0

    @classmethod
    def read(cls, folder: Path, deployment: Sequence[str] | None) -> LastAudit | None:
        """Return the last audit, or None if there is none.

        A damaged audit is ignored, so this report is still written.
        """
        with suppress(*_DAMAGED):
            path = (folder / f"{AUDIT}-latest.json").resolve()
            last, table = read_report(path), path.with_suffix(".csv")
            if _looked(last) and same_deployment(last["deployment"] or (), deployment or ()):
                if table.exists():
                    return cls(last, partial(spreadsheet.read, table))
                read_report(path, (stored := Spool()).add)  # an earlier release wrote no CSV
                return cls(last, lambda: stored)
        return None

    @cached_property
    def _then(self) -> Sequence[int] | None:
        """The keys of its findings, in order. A run with no findings never reads them."""
        with suppress(*_DAMAGED):
            return array("q", sorted(map(_key, self._findings())))
        return None

    def mark(self, finding: FindingResult) -> FindingResult:
        """Mark the finding as new or not new, but only if its step also completed in the last audit."""
        finding.pop("new", None)
        if finding["step"] in self._steps and (then := self._then) is not None:
            place = bisect_left(then, key := _key(finding))
            finding["new"] = place == len(then) or then[place] != key
        return finding

    def counting(self, findings: Iterable[FindingResult]) -> Iterator[FindingResult]:
        """Count the marked findings. Pass every finding through this before you call `changes`."""
        for finding in findings:
            self._now.add(_key(finding))
            self._new += finding.get("new", False)
            yield finding

    def changes(self, report: JsonReport, *, whole: bool) -> SinceLastAudit:
        """Return the new and the gone findings. A finding counts as gone only if this run checked its step and cell."""
        steps, cells = _looked(report), _cells(report)
        count, listed = None, list[OldFinding]()
        with suppress(*_DAMAGED):  # another run may also have removed the old CSV file
            olds = (old for old in self._findings() if old.get("step") in steps and old.get("cell") in cells)
            gone = (old for old in olds if _key(old) not in self._now)
            if whole:
                listed = [{key: str(old.get(key) or "") or None for key in _SHOWN} for old in islice(gone, _MOST_GONE)]
                all_gone = not self._now and self._with_findings <= steps and self._cells <= cells
                rest = self._count - _MOST_GONE if all_gone and len(listed) == _MOST_GONE else sum(1 for _old in gone)
                count = len(listed) + rest
        return {"started": self._started, "new": self._new, "gone": count, "gone_findings": listed}
