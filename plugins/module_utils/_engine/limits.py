"""Decides which findings are in this run's scope, and which of them may be fixed. It does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from .._base.naming import named
from .._base.reasons import Code, Reason
from .._base.times import Cutoff, iso
from .._db.deployment import Cell
from .accepted import Accepted
from .finding import SKIPPED, Finding
from .target import Candidate, Target
from .verdict import ANY_AGE, Removal, Repair, Report, Verdict


@dataclass(frozen=True)
class Limits:
    """The limits of one run. None means no limit, and an empty collection matches nothing."""

    cutoff: Cutoff
    include_unknown: bool
    hold_down_hosts: bool
    max_changes: int | None
    cells: Collection[Cell] | None
    target_ids: Collection[str] | None
    project_ids: Collection[str] | None
    only: Mapping[Candidate, str] | None
    """The findings that the operator selected by id, each with its action."""
    in_scope: Callable[[Candidate], bool] | None = None
    accepted: Accepted | None = None
    erase: bool = False
    """An erasure touches nothing that is alive."""
    show_recent: bool = False
    """For explain: a ticket is often about something that has only just gone wrong."""

    def covers(self, candidate: Candidate, target: Target) -> bool:
        if (self.erase and target.alive) or (target.project_id and not self._has_project(target.project_id)):
            return False
        pairs = ((self.target_ids, target.id), (self.cells, target.cell), (self.only, candidate))
        within = all(allowed is None or one in allowed for allowed, one in pairs)
        return within and (not self.in_scope or self.in_scope(candidate))

    def covers_project(self, finding: Finding) -> bool:
        return self._has_project(finding.project_id or "")

    def _has_project(self, project_id: str) -> bool:
        return self.project_ids is None or project_id.lower() in self.project_ids

    def decide(self, candidate: Candidate, target: Target, verdict: Verdict | None) -> Finding | None:
        finding = self._finding(candidate, target, verdict)
        if finding and self.accepted:
            entry = self.accepted.match(finding.id, finding.verdict.facts.kind, finding.about())
            return finding.ended(SKIPPED, Reason(Code.ACCEPTED, entry.text)) if entry else finding
        return finding

    def _finding(self, candidate: Candidate, target: Target, verdict: Verdict | None) -> Finding | None:
        about_live = isinstance(verdict, Repair) or (isinstance(verdict, Report) and verdict.about_live)
        if not verdict or (target.alive and not about_live):
            return None
        finding = Finding(candidate, target, verdict, verdict.action.name)
        too_young = self._too_young(target, verdict)
        if isinstance(verdict, Report):
            # A recent finding on a live target is most likely an operation that is still in progress.
            if too_young and target.alive:
                return finding.ended(SKIPPED, too_young) if self.show_recent else None
            return finding.ended(SKIPPED, verdict.reason)
        obstacle = self._obstacle(target, verdict) or too_young
        return finding.ended(SKIPPED, obstacle) if obstacle else finding

    def _obstacle(self, target: Target, verdict: Removal | Repair) -> Reason | None:
        removal = verdict if isinstance(verdict, Removal) else None
        if removal and target.sighting:
            return Reason(Code.GUEST_EXISTS, target.sighting)
        if target.doubt:
            return Reason(Code.DOUBT, target.doubt)
        if target.unknown and not (self.include_unknown or (removal and removal.proven)):
            return Reason(Code.UNKNOWN, target.unknown)
        names_more_hosts = verdict.obstacle and verdict.obstacle.code == Code.GUEST_MAY_RUN
        if self.hold_down_hosts and target.hold and removal and removal.needed_by_guest and not names_more_hosts:
            return target.hold.reason
        return verdict.obstacle

    def _too_young(self, target: Target, verdict: Verdict) -> Reason | None:
        since = target.dead_since or verdict.facts.since
        if verdict.facts.since == ANY_AGE or self.cutoff.passes(since):
            return None
        if not since:
            age = named("older_than", "sweep_older_than")
            return Reason(Code.NO_AGE, f"Its age is not known, so it is left alone. To have it fixed, set {age} to 0.")
        dates = f"it dates from {iso(since)}, and the cut-off is {iso(self.cutoff.moment)}"
        return Reason(Code.TOO_RECENT, f"It is too recent: {dates}. It is left alone until it is old enough.")
