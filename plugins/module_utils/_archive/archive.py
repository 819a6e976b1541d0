"""Moving one cell's deleted rows to its shadow tables, a whole tree at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from .._base.naming import in_role, named
from .._base.reasons import Code, Reason
from .._base.result import Result
from .._base.shapes import StepResult
from .._base.times import Cutoff, iso
from .._db.deployment import Cell, Deployment
from .._db.session import Row
from .._nova.revived import REVIVED_REASON, revived_among
from .._nova.shares import how_to_release, shares_of_deleted
from . import api_rows, strays
from .eligibility import UNDATED_REASON, date_column, due, eligible, kept, newest_tasks, owner
from .forest import ACTIONS, COMPUTE_NODES, INSTANCES, TASK_LOG, shadow
from .job import JobOptions, Phase, Work, came_back_reason
from .mover import Batches, MovingJob
from .trees import Root

_SAME_AGE = timedelta(minutes=1)


class _DueRow(NamedTuple):
    """A row that is old enough to archive."""

    id: int
    owner: str
    discard: bool
    must_stay: bool
    date: datetime | None
    node: str | None
    """The UUID of a compute node."""

    @property
    def root(self) -> Root:
        return Root(self.id, self.owner)


def archive_jobs(
    deployment: Deployment, options: JobOptions, discard: Cutoff | None, task_log: bool
) -> list[ArchiveJob]:
    jobs: dict[Cell, ArchiveJob] = {}
    elsewhere = api_rows.OtherCells(deployment, lambda cell: jobs[cell].due_servers())
    jobs.update(
        (cell, ArchiveJob(deployment, cell, options, discard, task_log, elsewhere)) for cell in deployment.selected
    )
    return list(jobs.values())


def with_discard(result: Result[StepResult], cutoff: Cutoff, discard: Cutoff | None) -> Result[StepResult]:
    warnings = result.warnings
    if discard and discard.moment > cutoff.moment + _SAME_AGE:
        warnings = [
            "With these ages, nothing will be kept in the shadow tables: every row that is old enough to archive is "
            "purged instead. To keep rows there, raise "
            f"{named('discard_older_than', 'purge_older_than')} above the archive's age.",
            *warnings,
        ]
    values: StepResult = {**result.values, "discard_before": iso(discard.moment) if discard else None}
    return replace(result, values=values, warnings=warnings)


class ArchiveJob(MovingJob):
    COUNTS = (*MovingJob.COUNTS, "discarded_instances", "discarded_rows", "api_rows")

    def __init__(
        self,
        deployment: Deployment,
        cell: Cell,
        options: JobOptions,
        discard: Cutoff | None,
        task_log: bool,
        elsewhere: api_rows.OtherCells,
    ) -> None:
        super().__init__(deployment, cell, options)
        self._elsewhere = elsewhere
        self._discard = discard
        self._task_log = task_log

    def work(self) -> Iterator[Work]:
        forest, cutoff = self.forest, self.options.cutoff
        self.total = self.count_in_scope(INSTANCES, due(forest, INSTANCES, cutoff))
        if self.export and self._discard and self.total:
            yield from self.export.find_split_trees()
        for ids in self.id_ranges([table for table in forest.in_use if self._task_log or table != TASK_LOG]):
            table, condition = ids.table, eligible(forest, ids.table, cutoff)
            old = self._discard.sql(date_column(table)) if self._discard else "FALSE"
            phases = self.phase(Batches(table, f"{condition} AND {old}", True)), self.phase(Batches(table, condition))
            date = date_column(table) if table == INSTANCES else "NULL"
            node = "LOWER(t.uuid)" if table == COMPUTE_NODES else "NULL"
            columns = f"LOWER({owner(forest, table)}), {old}, {kept(forest, table, cutoff)}, {date}, {node}"
            handle = partial(self._instances, *phases) if table == INSTANCES else partial(self._others, table, *phases)
            yield from self.walk(ids, columns, due(forest, table, cutoff), handle)
            yield None
        if not self.deployment.failures:  # their instance could be alive in a cell that cannot be read
            for stray in strays.find(self, forest):
                yield from self.batches(self.phase(Batches(stray.table, stray.condition)), stray.roots)

    def due_servers(self) -> Iterator[str]:
        where = f"t.deleted <> 0 AND {self.options.cutoff.sql(date_column(INSTANCES))}"
        return (row[1] for page in self.cell.db.sift("LOWER(uuid)", "instances t", where) for row in page)

    def not_alive_elsewhere(self, uuids: Sequence[str]) -> Sequence[str]:
        return self._elsewhere.not_alive(self.cell, uuids)

    def to_destroy(self) -> int:
        if not (discard := self._discard):
            return 0
        cutoff, count = self.options.cutoff, 0
        old = f"{eligible(self.forest, INSTANCES, cutoff)} AND {discard.sql(date_column(INSTANCES))}"
        for page in self.cell.db.sift("LOWER(uuid)", "instances t", f"{old} AND {self.in_scope(INSTANCES)}"):
            ids = {uuid: id_ for id_, uuid in page if self.options.covers(uuid) and uuid not in self.options.excluded}
            back = self.unarchived(ids)
            young = {uuid for uuid, when in back.items() if not (cutoff.passes(when) and discard.passes(when))}
            count += len(ids.keys() - young - self.guests(ids, archived=False).keys())
        return count

    def moved(self, group: Batches, counts: Counter[str], roots: Sequence[Root]) -> None:
        self.count(counts, instances=counts[INSTANCES])
        if group.discard:
            self.count(discarded_instances=counts[INSTANCES], discarded_rows=sum(counts.values()))

    def _instances(self, to_discard: Phase[Root], to_copy: Phase[Root], rows: Sequence[Row]) -> Iterator[Work]:
        """Yield the batches for one window of instances."""
        window = list(map(_DueRow._make, rows))
        cutoff, ids = self.options.cutoff, {row.owner: row.id for row in window}
        dates = self.unarchived(ids)
        back = {
            row.owner: dates[row.owner]
            for row in window
            if row.owner in dates and row.date and dates[row.owner] > row.date
        }
        shares = shares_of_deleted(self.cell, (row.owner for row in window if row.must_stay))
        reasons: dict[str, Reason] = {
            **{uuid: came_back_reason(when) for uuid, when in back.items() if not cutoff.passes(when)},
            **{row.owner: UNDATED_REASON for row in window if row.must_stay},
            **{
                uuid: Reason(Code.HAS_SHARE, how_to_release(self.cell, *min(its_own.items())))
                for uuid, its_own in shares.items()
            },
            **self.guests(ids, archived=False),
        }
        roots = [row for row in window if not self.holds(row.owner, reasons.get(row.owner))]
        # An unarchived server keeps its mapping, because the purge counts the server's age from there.
        young = {uuid for uuid, when in back.items() if not (self._discard and self._discard.passes(when))}
        old = {row.owner for row in roots if row.discard} - young
        # The role's purge takes these from the shadow tables in the same run, so its preview counts them as purged.
        if not (self.options.check_mode and in_role()):
            # The mapping purge needs a tree whose instance mapping will stay, as proof of the delete.
            old -= api_rows.mapped_elsewhere(self.deployment, self.cell, old)
            if self.options.erase:
                old -= self._partly_archived(old)
        with_mapping = self.phase(Batches(INSTANCES, eligible(self.forest, INSTANCES, cutoff), keep_api_rows=True))
        yield from self.batches(to_discard, [row.root for row in roots if row.owner in old])
        yield from self.batches(to_copy, [row.root for row in roots if row.owner not in old and row.owner not in young])
        yield from self.batches(with_mapping, [row.root for row in roots if row.owner in young])

    def _partly_archived(self, uuids: set[str]) -> set[str]:
        """Return the servers that have rows in the shadow tables. Only their own row there leads the purge to those."""
        db, forest = self.cell.db, self.forest
        links = (
            one for one in forest.children(INSTANCES) if forest.shadowed(one.table) and one.parent_column == "uuid"
        )
        found = {row[0].lower() for one in links for row in db.scan_for("id", shadow(one.table), one.column, uuids)}
        select = f"SELECT id, LOWER(instance_uuid) FROM {ACTIONS} WHERE instance_uuid IN %s"
        owners: dict[int, str] = dict(db.rows_for(select, uuids))
        return found | {owners[row[0]] for row in db.scan_for("id", shadow(f"{ACTIONS}_events"), "action_id", owners)}

    def _others(self, table: str, to_discard: Phase[Root], to_copy: Phase[Root], rows: Sequence[Row]) -> Iterator[Work]:
        """Yield the batches for one window of another table."""
        window = list(map(_DueRow._make, rows))
        reasons = dict.fromkeys(revived_among(self.cell, (row.owner for row in window)), REVIVED_REASON)
        roots = [row for row in window if not self.holds(row.owner, reasons.get(row.owner)) and not row.must_stay]
        if table == COMPUTE_NODES:
            needed = self._with_held_devices([row.id for row in roots])
            roots = [
                row for row in roots if row.node not in self.options.exclude_compute_nodes and row.id not in needed
            ]
        if table == TASK_LOG and roots:
            newest = newest_tasks(self.cell)
            roots = [row for row in roots if row.id not in newest]
        yield from self.batches(to_discard, [row.root for row in roots if row.discard])
        yield from self.batches(to_copy, [row.root for row in roots if not row.discard])

    def _with_held_devices(self, nodes: Sequence[int]) -> set[int]:
        """Return the compute nodes that must stay, because one of their PCI devices belongs to a held server."""
        select = "SELECT compute_node_id, LOWER(instance_uuid) FROM pci_devices WHERE compute_node_id IN %s"
        devices = self.cell.db.rows_for(select, nodes) if self.options.excluded else ()
        return {node for node, uuid in devices if uuid in self.options.excluded}
