"""Decides which findings are in this run's scope, and which of them may be fixed. This file does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from .._base.naming import named
from .._base.reasons import Reason
from .._base.times import Cutoff, iso
from .._db.deployment import Cell
from .._nova.guest_holds import Hold
from .accepted import CODE, Accepted
from .finding import SKIPPED, Finding
from .target import Candidate, Target
from .verdict import ANY_AGE, Removal, Repair, Report, Verdict

GUEST_MAY_RUN, GUEST_EXISTS = "guest_may_run", "guest_exists"


def guest_may_run(hold: Hold) -> Reason:
    return Reason(GUEST_MAY_RUN, hold.text, hold.hosts)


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

    def covers(self, candidate: Candidate, target: Target) -> bool:
        pairs = ((self.target_ids, target.id), (self.cells, target.cell), (self.only, candidate))
        within = all(allowed is None or one in allowed for allowed, one in pairs)
        return within and (not self.in_scope or self.in_scope(candidate))

    def covers_project(self, finding: Finding) -> bool:
        return self.project_ids is None or (finding.project_id or "").lower() in self.project_ids

    def decide(self, candidate: Candidate, target: Target, verdict: Verdict | None) -> Finding | None:
        finding = self._finding(candidate, target, verdict)
        if finding and self.accepted:
            entry = self.accepted.match(finding.id, finding.verdict.facts.kind, finding.about())
            return finding.ended(SKIPPED, Reason(CODE, entry.text)) if entry else finding
        return finding

    def _finding(self, candidate: Candidate, target: Target, verdict: Verdict | None) -> Finding | None:
        about_live = isinstance(verdict, Repair) or (isinstance(verdict, Report) and verdict.about_live)
        if not verdict or (target.alive and not about_live):
            return None
        finding = Finding(candidate, target, verdict, verdict.action)
        too_young = self._too_young(target, verdict)
        if isinstance(verdict, Report):
            # A recent finding on a live target is most likely an operation that is still in progress.
            reason = Reason(verdict.facts.report_code, verdict.advice)
            return None if too_young and target.alive else finding.ended(SKIPPED, reason)
        obstacle = self._obstacle(target, verdict) or too_young
        return finding.ended(SKIPPED, obstacle) if obstacle else finding

    def _obstacle(self, target: Target, verdict: Removal | Repair) -> Reason | None:
        removal = verdict if isinstance(verdict, Removal) else None
        if removal and target.sighting:
            return Reason(GUEST_EXISTS, target.sighting)
        if target.doubt:
            return Reason("doubt", target.doubt)
        if target.unknown and not (self.include_unknown or (removal and removal.proven)):
            return Reason("unknown", target.unknown)
        names_more_hosts = verdict.obstacle and verdict.obstacle.code == GUEST_MAY_RUN
        if self.hold_down_hosts and target.hold and removal and removal.needed_by_guest and not names_more_hosts:
            return guest_may_run(target.hold)
        return verdict.obstacle

    def _too_young(self, target: Target, verdict: Verdict) -> Reason | None:
        since = target.dead_since or verdict.facts.since
        if verdict.facts.since == ANY_AGE or self.cutoff.passes(since):
            return None
        if not since:
            age = named("older_than", "sweep_older_than")
            return Reason("no_age", f"Its age is not known, so it is left alone. To have it fixed, set {age} to 0.")
        dates = f"it dates from {iso(since)}, and the cut-off is {iso(self.cutoff.moment)}"
        return Reason("too_recent", f"It is too recent: {dates}. It is left alone until it is old enough.")
