"""Emptying one cell's shadow tables of old rows, a whole tree at a time."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from .._base.result import Result
from .._db.deployment import Deployment
from .._db.session import Session, quote
from .._revived import revived_in
from . import trees
from .eligibility import date_column
from .forest import INSTANCES, Forest, shadow
from .job import Job, JobOptions, Phase, Removal, Step
from .pacing import Load, Pacer
from .scheduler import result_if_idle, run_jobs
from .shadow_index import Roots, ShadowIndex


def purge(deployment: Deployment, options: JobOptions) -> Result:
    return run_jobs([PurgeJob(deployment, cell, options) for cell in deployment.selected])


def idle_purge(deployment: Deployment, options: JobOptions) -> Result | None:
    """The purge's result if it has nothing to remove."""
    # One old instance settles it, and spares a pass over every shadow table that the purge would only repeat.
    old = f"SELECT 1 FROM shadow_instances t WHERE {options.cutoff.sql(date_column(INSTANCES))} LIMIT 1"
    if any(cell.db.rows(old) for cell in deployment.selected):
        return None
    return result_if_idle([PurgeJob(deployment, cell, options) for cell in deployment.selected])


class PurgeJob(Job):
    def steps(self) -> Iterator[Step]:
        forest = Forest(self.cell.schema)
        revived = revived_in(self.cell)
        for table in (*forest.in_use, *forest.retired):
            if forest.parents(table):
                continue
            index = ShadowIndex(self, forest, revived)
            yield from index.read(table)
            if table == INSTANCES:
                self.total = len(index.roots[0].ids) + self.counts["held"]
            for roots in index.roots:
                remove = partial(self._remove, forest, index, roots)
                describe = f"{shadow(roots.table)} row {{}}".format
                yield from self.batches(Phase(remove, describe, Pacer(self.options.batch_size)), roots.ids)

    def _remove(
        self, forest: Forest, index: ShadowIndex, roots: Roots, batch: Sequence[int], pacer: Pacer
    ) -> Removal | None:
        admits = pacer.gate()
        removal: Removal | None = None

        def work(session: Session) -> Counter[str]:
            nonlocal removal
            removal, began = None, time.monotonic()
            # Another run may have purged a root, and an archive reused its id, since the index was built.
            still_old = session.rows(
                f"SELECT id FROM {quote(shadow(roots.table))} FORCE INDEX (PRIMARY) WHERE id IN %s "
                f"AND {roots.condition} {'' if self.options.check_mode else 'FOR UPDATE'}",
                [list(batch)],
            )
            keys = index.keys(roots, [row[0] for row in still_old])
            load = Load(len(still_old), sum(map(len, keys.values())), trees.shadow_bytes(session, forest, keys))
            if not admits(load):
                return Counter()
            removal = Removal(load, began)
            if self.options.check_mode:
                return +Counter({shadow(table): len(ids) for table, ids in keys.items()})
            return trees.delete(session, forest, keys, shadows=True)

        counts = self.cell.db.transaction(work)
        self.count(counts, instances=counts[shadow(INSTANCES)])
        return removal
