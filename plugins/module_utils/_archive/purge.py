"""Deleting old rows from one cell's shadow tables, a whole tree at a time."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import partial

from .._base.budget import BUDGET
from .._base.once import Once
from .._db import by_id
from .._db.deployment import Cell, Deployment
from .._db.schema import Link
from .._db.session import Row, Session, quote
from . import due, trees
from .eligibility import date_column
from .forest import INSTANCES, Forest, shadow
from .job import Committed, Job, JobOptions, Phase, Work
from .orphans import Orphans
from .pacing import Load, Pacer, Stopwatch
from .shadow_index import Roots, ShadowIndex

_TREES_A_SECOND = 3000
_ROUND_TREES = 20_000
_FEW_TREES, _FEW_ROUNDS = 1000, 3
_WHOLE_READS = 30
"""The full index is built once the remaining time is this many times the time that a partial index took."""


def purge_jobs(deployment: Deployment, options: JobOptions, *, every_orphan: bool) -> list[PurgeJob]:
    return [PurgeJob(deployment, cell, options, every_orphan=every_orphan) for cell in deployment.selected]


class PurgeJob(Job):
    def __init__(self, deployment: Deployment, cell: Cell, options: JobOptions, *, every_orphan: bool) -> None:
        super().__init__(deployment, cell, options)
        self._every_orphan = every_orphan
        self._after = -1
        """The last id in shadow_instances that was handled."""
        self._stock = Once(lambda: cell.db.count_by(options.cutoff.sql(date_column(INSTANCES)), "shadow_instances t"))
        """How many archived servers are old enough, and how many are not."""

    def has_work(self) -> bool:
        # One old server is enough to answer. That saves a scan of every shadow table, which the purge would repeat.
        return (self.options.scope is None and self._stock()[True] > 0) or super().has_work()

    def to_destroy(self) -> int:
        return due.find(self, self.forest).to_destroy

    def work(self) -> Iterator[Work]:
        forest = self.forest
        if self.options.scope is not None:
            self.total = 0
            yield from self._in_parts(forest, to_the_end=True)
            return
        self.total = self._stock()[True]
        few = self.total <= max(_FEW_TREES, min(_FEW_ROUNDS * _ROUND_TREES, sum(self._stock().values()) // 4))
        more = not few
        # Reading all shadow tables could use up a short time limit on every run, so purge in small parts first.
        if self.total and (few or (BUDGET.limited and not self.options.check_mode)):
            more = yield from self._in_parts(forest, to_the_end=few)
        ranges = self._ranges(forest)
        if more:
            yield from self._whole(forest, INSTANCES, due.find(self, forest, self._after))
        else:
            yield from self._orphans(forest, ranges)
        for table in (*forest.in_use, *forest.retired):
            tree = {table, *(link.table for link in forest.shadow_links(table))}
            if table != INSTANCES and not forest.parents(table) and not tree.isdisjoint(ranges):
                yield from self._whole(forest, table, due.NOTHING)

    def _ranges(self, forest: Forest) -> dict[str, tuple[int, int]]:
        """Return the first and last id of each shadow table that has rows."""
        tops = (*forest.in_use, *forest.retired)
        tables = list(dict.fromkeys([*tops, *(link.table for top in tops for link in forest.shadow_links(top))]))
        selects = (f"SELECT {n}, MIN(id), MAX(id) FROM {quote(shadow(table))}" for n, table in enumerate(tables))
        rows = self.cell.db.rows(" UNION ALL ".join(selects))
        return {tables[n]: (first, last) for n, first, last in rows if first is not None}

    def _whole(self, forest: Forest, table: str, servers: due.Due) -> Iterator[Work]:
        index = ShadowIndex(self, forest, self._after if table == INSTANCES else -1, None, servers)
        yield from index.read(table)
        yield from self._purge(forest, index)

    def _in_parts(self, forest: Forest, *, to_the_end: bool) -> Generator[Work, None, bool]:
        """Purge the servers a part at a time. Return whether some are left for the full index."""
        while True:
            most, started = self._round_size(), time.monotonic()
            if not (servers := due.find(self, forest, self._after, most)).ids:
                return False
            self.total = (self.total or 0) + len(servers.ids) * (self.options.scope is not None)
            index = ShadowIndex(self, forest, self._after, most, servers)
            yield from index.read(INSTANCES)
            self._after, seconds = servers.ids[-1], time.monotonic() - started
            yield from self._purge(forest, index)
            if len(servers.ids) < most or not (to_the_end or BUDGET.left < _WHOLE_READS * seconds):
                return len(servers.ids) == most

    def _round_size(self) -> int:
        return max(1, int(min(BUDGET.left * _TREES_A_SECOND, _ROUND_TREES, self.cell.db.most_values)))

    def _orphans(self, forest: Forest, ranges: Mapping[str, tuple[int, int]]) -> Iterator[Work]:
        def purge(link: Link, rows: Sequence[Row]) -> Iterator[Work]:
            index = ShadowIndex(self, forest, -1, len(rows), due.NOTHING, rows)
            yield from index.read(link.table, link)
            yield from self._purge(forest, index)

        orphans = Orphans(self, forest, every=self._every_orphan)
        for link in (link for link in forest.shadow_links(INSTANCES) if link.table in ranges):
            rows: list[Row] = []
            for page in orphans.of(link, *ranges[link.table]):
                rows += page
                while len(rows) >= (most := self._round_size()):
                    yield from purge(link, rows[:most])
                    del rows[:most]
                yield None
            yield from purge(link, rows) if rows else ()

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
