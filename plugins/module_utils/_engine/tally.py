"""Counts a sweep's findings. Finished findings move to temporary files, because there may be a million of them."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO

from .._db.deployment import Cell
from .._nova.instance import INSTANCE
from .finding import FAILED, OUTCOMES, PLANNED, SKIPPED, Finding
from .target import Target

_IN_MEMORY_BYTES = 8 << 20


class Tally:
    """Counts all findings, and keeps up to `most` of each outcome in memory. With `every`, it also stores them all."""

    def __init__(
        self, most: int, *, every: bool = False, nameless: bool = False, watch: Callable[[Finding], None] | None = None
    ) -> None:
        self._watch = watch
        self._nameless = nameless
        self._most = most
        self._first: dict[str, list[str]] = {outcome: [] for outcome in OUTCOMES}
        self._files: dict[str, IO[str]] | None = {} if every else None
        self.unstored: str | None = None
        """Why the findings could not all be stored. The counts are still right."""
        self.counts: Counter[str] = Counter()
        self.by_cell: Counter[tuple[Cell | None, str]] = Counter()
        self.against_cap = 0
        self.journal_bytes = 0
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
            if self._watch:
                self._watch(finding)
            outcome = finding.outcome
            self.counts[outcome] += 1
            self.by_cell[finding.target.cell, outcome] += 1
            self.against_cap += finding.counted
            if outcome == FAILED and finding.reason:
                self.failures.append(f"{finding.id}: {finding.reason}")
            if outcome in (SKIPPED, FAILED):
                self.leave(finding.target)
            elif outcome == PLANNED and finding.target.type == INSTANCE and not finding.target.alive:
                self.planned.add(finding.target.id)
            if finding.reason and finding.reason.hosts is not None:
                self.guests.setdefault(finding.target.id, set()).update(finding.reason.hosts)
            if finding.accepted:
                self.accepted += 1
                self.evidence.update([finding.target.id] if finding.target.type == INSTANCE else ())
            if self._files is not None or self.counts[outcome] <= self._most:
                self._keep(outcome, json.dumps(finding.result(nameless=self._nameless)) + "\n")
        try:
            for file in (self._files or {}).values():
                file.flush()
        except OSError as error:
            self._stop_storing(error)

    def _keep(self, outcome: str, line: str) -> None:
        if self.counts[outcome] <= self._most:
            self._first[outcome].append(line)
        if self._files is not None:
            try:
                if outcome not in self._files:
                    self._files[outcome] = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, "w+")  # noqa: SIM115
                self._files[outcome].write(line)
            except OSError as error:
                self._stop_storing(error)

    def _stop_storing(self, error: OSError) -> None:
        for file in (self._files or {}).values():
            with suppress(OSError):
                file.close()
        self._files = None
        self.unstored = (
            f"Cannot store the findings in the temporary folder: {error.strerror}. The counts are right, but only the "
            "first findings are listed. Free some space there, or set TMPDIR, and run again."
        )

    def totals(self) -> dict[str, int]:
        return {"found": sum(self.counts.values()), **{outcome: self.counts[outcome] for outcome in OUTCOMES}}

    def leave(self, target: Target) -> None:
        if target.type == INSTANCE and not target.alive:
            self.unfixed.add(target.id)

    def lines(self) -> Iterator[str]:
        """Yield the findings that were kept as JSON lines, the failed ones first."""
        if self._files is None:
            yield from (line for outcome in OUTCOMES for line in self._first[outcome])
            return
        for file in (self._files[outcome] for outcome in OUTCOMES if outcome in self._files):
            file.seek(0)
            yield from iter(file.readline, "")  # not `from file`: a reader that stops early would close the file
