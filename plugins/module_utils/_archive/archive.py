"""Moving one cell's deleted rows to its shadow tables, a whole tree at a time."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .._base.naming import named
from .._base.result import Result
from .._base.times import Cutoff, iso
from .._db.deployment import Cell, Deployment
from .._db.faults import ReferencedError
from .._db.session import Row, Session
from .._hosts import GUEST, untidy_moves
from .._revived import REVIVED_REASON, revived_among
from . import api_rows, strays, trees
from .eligibility import UNDATED_REASON, date_column, due, eligible, kept, newest_tasks, owner
from .forest import COMPUTE_NODES, INSTANCES, TASK_LOG, Forest
from .job import Job, JobOptions, Phase, Removal, Step
from .pacing import Load, Pacer
from .scheduler import result_if_idle, run_jobs

# No query reads further than this, however few of the rows are deleted.
_WINDOW_IDS = 200_000
_WINDOW_ROOTS = 20_000


def archive(deployment: Deployment, options: JobOptions, discard: Cutoff | None, *, task_log: bool) -> Result:
    return _with_discard(run_jobs(_jobs(deployment, options, discard, task_log)), options, discard)


def idle_archive(
    deployment: Deployment, options: JobOptions, discard: Cutoff | None, *, task_log: bool
) -> Result | None:
    """The archive's result if it has nothing to move."""
    result = result_if_idle(_jobs(deployment, options, discard, task_log))
    return result and _with_discard(result, options, discard)


def _jobs(deployment: Deployment, options: JobOptions, discard: Cutoff | None, task_log: bool) -> list[Job]:
    return [ArchiveJob(deployment, cell, options, discard, task_log) for cell in deployment.selected]


def _with_discard(result: Result, options: JobOptions, discard: Cutoff | None) -> Result:
    warnings = result.warnings
    if discard and discard.moment >= options.cutoff.moment:
        warnings = [
            "With these ages, nothing will be kept in the shadow tables: every row that is archived is discarded. "
            f"To keep rows there, raise {named('discard_older_than', 'purge_older_than')} above the archive's age.",
            *warnings,
        ]
    values = {**result.values, "discard_before": iso(discard.moment) if discard else None}
    return replace(result, values=values, warnings=warnings)


@dataclass(frozen=True)
class _Kind:
    """Trees that start in one table and share a fate."""

    table: str
    condition: str
    discard: bool


class ArchiveJob(Job):
    COUNTS = (*Job.COUNTS, "discarded_instances", "discarded_rows", "api_rows")

    def __init__(
        self, deployment: Deployment, cell: Cell, options: JobOptions, discard: Cutoff | None, task_log: bool
    ) -> None:
        super().__init__(deployment, cell, options)
        self._discard = discard
        self._task_log = task_log
        self._previewed: set[tuple[str, trees.Key]] = set()

    def steps(self) -> Iterator[Step]:
        self._forest = forest = Forest(self.cell.schema)
        condition = eligible(forest, INSTANCES, self.options.cutoff)
        self.total = self.cell.db.rows(f"SELECT COUNT(*) FROM instances t WHERE {condition}")[0][0]
        tables = [table for table in forest.in_use if self._task_log or table != TASK_LOG]
        ranges = " UNION ALL ".join(f"SELECT '{table}', MIN(id), MAX(id) FROM {table}" for table in tables)
        for table, first, last in sorted(self.cell.db.rows(ranges), key=lambda row: tables.index(row[0])):
            if first is not None:
                yield from self._walk(table, first, last)
        if not self.deployment.failures:  # a cell that cannot be read could be their instance's home
            for stray in strays.find(self, forest):
                yield from self.batches(self._phase(_Kind(stray.table, stray.condition, False)), stray.roots)

    def _walk(self, table: str, first: int | None, last: int) -> Iterator[Step]:
        condition = eligible(self._forest, table, self.options.cutoff)
        old = self._discard.sql(date_column(table)) if self._discard else "FALSE"
        to_discard = self._phase(_Kind(table, f"{condition} AND {old}", True))
        to_copy = self._phase(_Kind(table, condition, False))
        while first is not None and first <= last:
            roots, end = self._window(table, old, first, min(first + _WINDOW_IDS, last))
            # A tree whose mapping will stay is copied, or the mapping purge would have no proof of the delete.
            old_uuids = (row[1] for row in roots if row[2] and table == INSTANCES)
            proof = api_rows.mapped_elsewhere(self.deployment, self.cell, old_uuids)
            yield from self.batches(to_discard, [row[:2] for row in roots if row[2] and row[1] not in proof])
            yield from self.batches(to_copy, [row[:2] for row in roots if not row[2] or row[1] in proof])
            if end == last:
                return
            yield None
            first = self.cell.db.rows(f"SELECT MIN(id) FROM {table} WHERE id > {end}")[0][0]

    def _window(self, table: str, old: str, first: int, end: int) -> tuple[list[Row], int]:
        """The roots that may go, each an (id, instance's UUID, to be discarded), and the last id that was looked at."""
        forest, cutoff = self._forest, self.options.cutoff
        more = {INSTANCES: f"t.host, {GUEST}", COMPUTE_NODES: "LOWER(t.uuid)"}.get(table, "NULL")
        window = self.cell.db.rows(
            f"SELECT id, LOWER({owner(forest, table)}), {old}, {kept(forest, table, cutoff)}, {more} FROM {table} t "
            f"FORCE INDEX (PRIMARY) WHERE id BETWEEN %s AND %s AND {due(forest, table, cutoff)} "
            f"ORDER BY id LIMIT {_WINDOW_ROOTS}",
            [first, end],
        )
        end = window[-1][0] if len(window) == _WINDOW_ROOTS else end
        if table == INSTANCES:
            reasons = {**{row[1]: UNDATED_REASON for row in window if row[3]}, **self._guests(window, first, end)}
        else:
            reasons = dict.fromkeys(revived_among(self.cell, (row[1] for row in window)), REVIVED_REASON)
        roots = [row for row in window if not self.holds(row[1], reasons.get(row[1])) and not row[3]]
        if table == COMPUTE_NODES:
            roots = [row for row in roots if row[4] not in self.options.exclude_compute_nodes]
        if table == TASK_LOG and roots:
            newest = newest_tasks(self.cell)
            roots = [row for row in roots if row[0] not in newest]
        return roots, end

    def _guests(self, window: Sequence[Row], first: int, end: int) -> dict[str, str]:
        """Why these instances' guests may still run."""
        if not window:
            return {}
        hosts = self.hosts()
        moves = self.cell.db.rows(f"{untidy_moves(self.cell)} t.id BETWEEN %s AND %s", [first, end])
        own = {row[1]: why for row in window if (why := hosts.hold(row[1], row[4], row[5], archived=False))}
        return {**dict(hosts.move_holds(moves)), **own}

    def _phase(self, kind: _Kind) -> Phase[Row]:
        def describe(root: Row) -> str:
            return f"instance {root[1]}" if kind.table == INSTANCES else f"{kind.table} row {root[0]}"

        return Phase(partial(self._remove, kind), describe, Pacer(self.options.batch_size))

    def _remove(self, kind: _Kind, batch: Sequence[Row], pacer: Pacer) -> Removal | None:
        # Asked before anything is locked, since another cell may be slow to answer.
        uuids = [root[1].lower() for root in batch] if kind.table == INSTANCES else []
        unneeded = set(api_rows.not_alive_elsewhere(self.deployment, self.cell, uuids))
        admits = pacer.gate()
        removal: Removal | None = None

        def work(session: Session) -> Counter[str]:
            nonlocal removal
            removal, started = None, time.monotonic()
            roots = self._lock_roots(session, kind, batch)
            found = trees.survey(session, self._forest, kind.table, roots) if roots else trees.Trees({}, 0)
            load = Load(len(roots), found.rows, found.bytes)
            if not admits(load):
                return Counter()
            counts = self._move(session, kind, found, [root[1] for root in roots])
            # The API rows go first: after a crash here, the tree is still there for the next run to find.
            mapped = [root[1] for root in roots if root[1].lower() in unneeded]
            self.count(api_rows=api_rows.remove(self.deployment, self.cell, mapped, check_mode=self.options.check_mode))
            removal = Removal(load, started)
            return counts

        try:
            counts = self.cell.db.transaction(work)
        except ReferencedError:
            counts = self.cell.db.transaction(work)  # a compute host may have added a child since the survey
        self.count(counts, instances=counts[INSTANCES])
        if kind.discard:
            self.count(discarded_instances=counts[INSTANCES], discarded_rows=sum(counts.values()))
        return removal

    def _lock_roots(self, session: Session, kind: _Kind, batch: Sequence[Row]) -> Sequence[Row]:
        """Judge the roots again, now that they cannot change."""
        forest, table, key = self._forest, kind.table, self._forest.key(kind.table)
        roots = session.rows(
            f"SELECT {key}, COALESCE({owner(forest, table)}, ''), {trees.size_sql(forest, table)} FROM {table} t "
            f"FORCE INDEX (PRIMARY) WHERE {key} IN %s AND {kind.condition} "
            f"{'' if self.options.check_mode else 'FOR UPDATE'}",
            [[root[0] for root in batch]],
        )
        revived = revived_among(self.cell, (root[1] for root in roots), session.rows) if table != INSTANCES else ()
        return [root for root in roots if root[1].lower() not in revived]

    def _move(self, session: Session, kind: _Kind, found: trees.Trees, uuids: list[str]) -> Counter[str]:
        trees.check_delete(session, self._forest, found, uuids)
        if not kind.discard:
            (trees.check_copy if self.options.check_mode else trees.copy)(session, self._forest, found)
        if not self.options.check_mode:
            return trees.delete(session, self._forest, found.keys, shadows=False)
        counts: Counter[str] = Counter()
        for table, keys in found.keys.items():
            counts[table] = sum((table, key) not in self._previewed for key in keys)
            if len(self._forest.parents(table)) > 1:  # a real run would remove it with the first of its trees
                self._previewed.update((table, key) for key in keys)
        return +counts
