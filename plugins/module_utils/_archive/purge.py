"""Deleting old rows from one cell's shadow tables, a whole tree at a time."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from .._base.budget import BUDGET
from .._db import by_id
from .._db.deployment import Deployment
from .._db.session import Row, Session
from . import due, trees
from .eligibility import date_column
from .forest import ACTIONS, FAULTS, INSTANCES, Forest, shadow
from .job import Committed, Job, JobOptions, Phase, Work
from .pacing import Load, Pacer, Stopwatch
from .shadow_index import Roots, ShadowIndex

_TREES_A_SECOND = 3000
_ROUND_TREES = 20_000
_WHOLE_READS = 30
"""The full index is built once the remaining time is this many times the time that a partial index took."""


def purge_jobs(deployment: Deployment, options: JobOptions) -> list[PurgeJob]:
    return [PurgeJob(deployment, cell, options) for cell in deployment.selected]


class PurgeJob(Job):
    def has_work(self) -> bool:
        # One old instance is enough to answer. That saves a scan of every shadow table, which the purge would repeat.
        old = self.options.cutoff.sql(date_column(INSTANCES))
        any_old = f"SELECT 1 FROM shadow_instances t WHERE {old} LIMIT 1"
        return (self.options.scope is None and bool(self.cell.db.rows(any_old))) or super().has_work()

    def to_destroy(self) -> int:
        return due.find(self, Forest(self.cell.schema)).to_destroy

    def work(self) -> Iterator[Work]:
        forest, after = Forest(self.cell.schema), dict[str, int]()
        if self.options.scope is not None:
            self.total = 0
            yield from self._in_parts(forest, INSTANCES, after, to_the_end=True)
            return
        self.total = self.cell.db.rows(f"SELECT COUNT(*) FROM shadow_instances t WHERE {due.condition(self, forest)}")[
            0
        ][0]
        # Reading all shadow tables could use up a short time limit on every run, so purge in small parts first.
        if BUDGET.limited and not self.options.check_mode:
            for table in (INSTANCES, ACTIONS, FAULTS):
                if self.total or table != INSTANCES:
                    yield from self._in_parts(forest, table, after, to_the_end=False)
        for table in (*forest.in_use, *forest.retired):
            if not forest.parents(table):
                start = after.get(table, -1)
                servers = due.find(self, forest, start) if table == INSTANCES and self.total else due.NOTHING
                index = ShadowIndex(self, forest, start, None, servers)
                yield from index.read(table)
                yield from self._purge(forest, index)

    def _in_parts(self, forest: Forest, table: str, after: dict[str, int], *, to_the_end: bool) -> Iterator[Work]:
        """Purge the trees that start in this table, a part at a time. `after` gets the last id that was handled."""
        more = True
        while more:
            most = max(1, int(min(BUDGET.left * _TREES_A_SECOND, _ROUND_TREES, self.cell.db.most_values)))
            start, started = after.get(table, -1), time.monotonic()
            servers = due.find(self, forest, start, most) if table == INSTANCES else due.NOTHING
            if table == INSTANCES and not servers.ids:
                return
            self.total = (self.total or 0) + len(servers.ids) * to_the_end
            index = ShadowIndex(self, forest, start, most, servers)
            yield from index.read(table, next(iter(forest.parents(table)), None))
            handled, seconds = servers.ids or index.root_ids, time.monotonic() - started
            after[table] = max(handled, default=start)
            yield from self._purge(forest, index)
            more = len(handled) == most and (to_the_end or BUDGET.left < _WHOLE_READS * seconds)

    def _purge(self, forest: Forest, index: ShadowIndex) -> Iterator[Work]:
        for roots in index.roots:
            phase = Phase(
                partial(self._remove, forest, index, roots),
                partial(_describe, index, roots),
                Pacer(self.options.batch_size),
            )
            yield from self.batches(phase, roots.trees)

    def _remove(
        self, forest: Forest, index: ShadowIndex, roots: Roots, batch: Sequence[int], pacer: Pacer
    ) -> Committed | None:
        admits, table = pacer.gate(), shadow(roots.table)
        committed: Committed | None = None
        servers: list[Row] = []

        def work(session: Session) -> Counter[str]:
            nonlocal committed
            committed, stopwatch = None, Stopwatch()
            # Since the index was built, another run may have purged a root row, and an archive may have reused its id.
            lock = "" if self.options.check_mode else "FOR UPDATE"
            answers = session.script(
                f"SELECT id FROM {by_id.rows(table, ids, forest.schema.other_column(table))} "
                f"AND {roots.condition} {lock}"
                for ids in by_id.lists(session, (index.root_ids[tree] for tree in batch))
            )
            still_old = {row[0] for answer in answers for row in answer.rows}
            found = index.keys(roots, [tree for tree in batch if index.root_ids[tree] in still_old])
            keys = {shadow(name): ids for name, ids in found.items()}
            load = Load(len(still_old), sum(map(len, keys.values())), trees.shadow_bytes(session, forest, keys))
            if not admits(load):
                return Counter()
            committed = Committed(load, stopwatch)
            self.read_servers(session, keys, servers)
            if self.options.check_mode:
                return +Counter({name: len(ids) for name, ids in keys.items()})
            if self.export:
                self.export.write(session, keys)
            return trees.delete(session, forest, keys)

        counts = self.cell.db.transaction(work, [shadow(one.table) for one in index.roots])
        if self.export:
            self.export.committed(index.root_ids[tree] for tree in batch if roots.table == INSTANCES)
        self.count(counts, instances=counts[shadow(INSTANCES)])
        self.name_as_purged(servers, counts[shadow(INSTANCES)])
        return committed


def _describe(index: ShadowIndex, roots: Roots, tree: int) -> str:
    return f"{shadow(roots.table)} row {index.root_ids[tree]}"
