"""Which findings are the operator's business in this run, and which may be fixed. Pure logic."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .._base.times import Cutoff, iso
from .._census import ALIVE, UNKNOWN, Instance
from .._db.deployment import Cell
from .finding import SKIPPED, Finding
from .sweep import ANY_AGE, REPORT, Candidate, Verdict


@dataclass(frozen=True)
class Policy:
    """None means no limit. An empty collection lets nothing through."""

    cutoff: Cutoff
    include_unknown: bool = False
    hold_down_hosts: bool = True
    max_changes: int | None = None
    cells: Collection[Cell] | None = None
    instance_uuids: Collection[str] | None = None
    project_ids: Collection[str] | None = None

    def covers(self, instance: Instance) -> bool:
        return (self.instance_uuids is None or instance.uuid in self.instance_uuids) and (
            self.cells is None or instance.cell in self.cells
        )

    def covers_project(self, finding: Finding) -> bool:
        return self.project_ids is None or finding.project_id in self.project_ids

    def decide(self, candidate: Candidate, instance: Instance, verdict: Verdict | None) -> Finding | None:
        if not verdict or (instance.state in ALIVE and not verdict.about_live):
            return None
        finding = Finding(candidate, instance, verdict)
        too_young = self._too_young(instance, verdict)
        if verdict.action == REPORT:
            # On a live server, a young one is most likely work in progress.
            return None if too_young and instance.state in ALIVE else finding.ended(SKIPPED, verdict.obstacle)
        obstacle = self._obstacle(instance, verdict) or too_young
        return finding.ended(SKIPPED, obstacle) if obstacle else finding

    def _obstacle(self, instance: Instance, verdict: Verdict) -> str | None:
        if instance.doubt:
            return instance.doubt
        if instance.state == UNKNOWN and not (self.include_unknown or verdict.proven):
            return (
                "Nova has no record of this server: it was purged long ago, was deleted before it reached a cell, "
                "or is not this Nova's. If you know that it is gone, set include_unknown."
            )
        if self.hold_down_hosts and instance.hold and verdict.needed_by_guest:
            return instance.hold
        return verdict.obstacle

    def _too_young(self, instance: Instance, verdict: Verdict) -> str | None:
        since = instance.dead_since or verdict.since
        if verdict.since == ANY_AGE or self.cutoff.passes(since):
            return None
        if not since:
            return "Its age is not known. It goes only with older_than set to 0."
        return f"It is too recent: it dates from {iso(since)}, and the cut-off is {iso(self.cutoff.moment)}."
