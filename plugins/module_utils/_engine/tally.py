"""Counts a sweep's findings. Finished findings move to temporary files, because there may be a million of them."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

from .._census import INSTANCE
from .._db.deployment import Cell
from .finding import FAILED, OUTCOMES, PLANNED, SKIPPED, Finding
from .subject import Subject

_IN_MEMORY_BYTES = 8 << 20


class Tally:
    """Counts all findings, and keeps up to `most` of each outcome. If `most` is None, it keeps all."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._lines: dict[str, IO[str]] = {}
        self.counts: Counter[str] = Counter()
        self.by_cell: Counter[tuple[Cell | None, str]] = Counter()
        self.against_cap = 0
        self.failures: list[str] = []
        self.unfixed: set[str] = set()
        """Dead instances that still have leftovers, inside or outside this run's scope."""
        self.planned: set[str] = set()
        """Dead instances whose leftovers were not fixed, because this run makes no changes."""
        self.guests: dict[str, set[str]] = {}
        """For each instance whose leftovers wait for a guest, the hosts that may have it."""
        self.accepted = 0
        self.evidence: set[str] = set()
        """The instances of accepted findings, including live instances."""
        self.changed = False
        self.error: str | None = None
        self.not_checked: str | None = None
        self.stopped: str | None = None
        """If the sweep stopped early without an error: the reason, and the work that is left."""
        self.left: int | None = 0

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in sorted(findings, key=lambda one: not one.verdict.facts.urgent):
            outcome = finding.outcome
            self.counts[outcome] += 1
            self.by_cell[finding.subject.cell, outcome] += 1
            self.against_cap += finding.counted
            if outcome == FAILED and finding.reason:
                self.failures.append(f"{finding.id}: {finding.reason.text}")
            if outcome in (SKIPPED, FAILED):
                self.leave(finding.subject)
            elif outcome == PLANNED and finding.subject.type == INSTANCE and not finding.subject.alive:
                self.planned.add(finding.subject.id)
            if finding.reason and finding.reason.hosts is not None:
                self.guests.setdefault(finding.subject.id, set()).update(finding.reason.hosts)
            if finding.accepted:
                self.accepted += 1
                self.evidence.update([finding.subject.id] if finding.subject.type == INSTANCE else ())
            if self._most is None or self.counts[outcome] <= self._most:
                if outcome not in self._lines:
                    self._lines[outcome] = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, "w+")  # noqa: SIM115
                self._lines[outcome].write(json.dumps(finding.result()) + "\n")

    def leave(self, subject: Subject) -> None:
        if subject.type == INSTANCE and not subject.alive:
            self.unfixed.add(subject.id)

    def lines(self) -> Iterator[str]:
        """Yield the findings as JSON lines, the failed ones first."""
        for file in (self._lines[outcome] for outcome in OUTCOMES if outcome in self._lines):
            file.seek(0)
            yield from iter(file.readline, "")  # not `from file`: a reader that stops early would close the file
