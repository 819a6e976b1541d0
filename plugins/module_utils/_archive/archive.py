"""Moving one cell's deleted rows to its shadow tables, a whole tree at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from .._base.naming import named
from .._base.result import Result
from .._base.times import Cutoff, iso
from .._db.deployment import Cell, Deployment
from .._db.session import Row
from .._hosts import GUEST, guests_of, untidy_moves
from .._revived import REVIVED_REASON, revived_among
from . import api_rows, strays
from .eligibility import UNDATED_REASON, date_column, due, eligible, kept, newest_tasks, owner
from .forest import COMPUTE_NODES, INSTANCES, TASK_LOG
from .job import JobOptions, Phase, Step
from .mover import Batches, MovingJob


def archive_jobs(
    deployment: Deployment, options: JobOptions, discard: Cutoff | None, task_log: bool
) -> list[ArchiveJob]:
    return [ArchiveJob(deployment, cell, options, discard, task_log) for cell in deployment.selected]


def with_discard(result: Result, cutoff: Cutoff, discard: Cutoff | None) -> Result:
    warnings = result.warnings
    if discard and discard.moment >= cutoff.moment:
        warnings = [
            "With these ages, nothing will be kept in the shadow tables: every row that is old enough to archive is "
            "permanently deleted instead. To keep rows there, raise "
            f"{named('discard_older_than', 'purge_older_than')} above the archive's age.",
            *warnings,
        ]
    values = {**result.values, "discard_before": iso(discard.moment) if discard else None}
    return replace(result, values=values, warnings=warnings)


class ArchiveJob(MovingJob):
    COUNTS = (*MovingJob.COUNTS, "discarded_instances", "discarded_rows", "api_rows")

    def __init__(
        self, deployment: Deployment, cell: Cell, options: JobOptions, discard: Cutoff | None, task_log: bool
    ) -> None:
        super().__init__(deployment, cell, options)
        self._discard = discard
        self._task_log = task_log

    def steps(self) -> Iterator[Step]:
        forest, cutoff = self.forest, self.options.cutoff
        condition = f"{due(forest, INSTANCES, cutoff)} AND {self.in_scope(INSTANCES)}"
        self.total = self.cell.db.rows(f"SELECT COUNT(*) FROM instances t WHERE {condition}")[0][0]
        if self.export and self._discard and self.total:
            yield from self.export.find_split_trees()
        for ids in self.id_ranges([table for table in forest.in_use if self._task_log or table != TASK_LOG]):
            table, condition = ids[0], eligible(forest, ids[0], cutoff)
            old = self._discard.sql(date_column(table)) if self._discard else "FALSE"
            phases = self.phase(Batches(table, f"{condition} AND {old}", True)), self.phase(Batches(table, condition))
            more = {INSTANCES: f"t.host, {GUEST}", COMPUTE_NODES: "LOWER(t.uuid)"}.get(table, "NULL")
            columns = f"LOWER({owner(forest, table)}), {old}, {kept(forest, table, cutoff)}, {more}"
            yield from self.walk(ids, columns, due(forest, table, cutoff), partial(self._archive, table, *phases))
            yield None
        if not self.deployment.failures:  # their instance could be alive in a cell that cannot be read
            for stray in strays.find(self, forest):
                yield from self.batches(self.phase(Batches(stray.table, stray.condition)), stray.roots)

    def to_destroy(self) -> int:
        if not self._discard:
            return 0
        old = f"{eligible(self.forest, INSTANCES, self.options.cutoff)} AND {self._discard.sql(date_column(INSTANCES))}"
        count, hosts = 0, self.hosts()
        for page in self.cell.db.sift("LOWER(uuid)", "instances t", f"{old} AND {self.in_scope(INSTANCES)}"):
            uuids = {uuid for _id, uuid in page if uuid not in self.options.excluded}
            count += len(uuids) - len(guests_of(self.cell, hosts, uuids))
        return count

    def moved(self, kind: Batches, counts: Counter[str], roots: Sequence[Row]) -> None:
        self.count(counts, instances=counts[INSTANCES])
        if kind.discard:
            self.count(discarded_instances=counts[INSTANCES], discarded_rows=sum(counts.values()))

    def _archive(
        self, table: str, to_discard: Phase[Row], to_copy: Phase[Row], window: Sequence[Row], first: int, end: int
    ) -> Iterator[Step]:
        """Yield the batches for one window of rows.

        Each row has its id, its instance's UUID, whether to discard it, and whether it must stay although it is due.
        """
        if table == INSTANCES:
            reasons = {**{row[1]: UNDATED_REASON for row in window if row[3]}, **self._guests(window, first, end)}
        else:
            reasons = dict.fromkeys(revived_among(self.cell, (row[1] for row in window)), REVIVED_REASON)
        roots = [row for row in window if not self.holds(row[1], reasons.get(row[1])) and not row[3]]
        if table == COMPUTE_NODES:
            needed = self._with_held_devices([row[0] for row in roots])
            roots = [row for row in roots if row[4] not in self.options.exclude_compute_nodes and row[0] not in needed]
        if table == TASK_LOG and roots:
            newest = newest_tasks(self.cell)
            roots = [row for row in roots if row[0] not in newest]
        # Do not discard a tree whose instance mapping will stay. The mapping purge needs it as proof of the delete.
        old_uuids = (row[1] for row in roots if row[2] and table == INSTANCES)
        proof = api_rows.mapped_elsewhere(self.deployment, self.cell, old_uuids)
        yield from self.batches(to_discard, [row[:2] for row in roots if row[2] and row[1] not in proof])
        yield from self.batches(to_copy, [row[:2] for row in roots if not row[2] or row[1] in proof])

    def _with_held_devices(self, nodes: Sequence[int]) -> set[int]:
        """Return the compute nodes that must stay, because one of their PCI devices belongs to a held server."""
        select = "SELECT compute_node_id, LOWER(instance_uuid) FROM pci_devices WHERE compute_node_id IN %s"
        devices = self.cell.db.rows_for(select, nodes) if self.options.excluded else ()
        return {node for node, uuid in devices if uuid in self.options.excluded}

    def _guests(self, window: Sequence[Row], first: int, end: int) -> dict[str, str]:
        """Return the reason for each of these instances whose guest may still run."""
        hosts = self.hosts()
        moves = self.cell.db.rows(f"{untidy_moves(self.cell)} t.id BETWEEN %s AND %s", [first, end])
        own = {row[1]: why for row in window if (why := hosts.hold(row[1], row[4], row[5], archived=False))}
        return {**dict(hosts.move_holds(moves)), **own}
