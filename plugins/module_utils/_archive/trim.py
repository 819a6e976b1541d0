"""Moving live servers' old faults and actions to the shadow tables."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial

from .._base.budget import BUDGET
from .._base.times import first_date_sql, now
from .._db.deployment import Cell, Deployment
from .._db.session import Row
from .._nova.revived import REVIVED_REASON, revived_among
from .forest import ACTIONS, FAULTS
from .job import JobOptions, Phase, Work
from .mover import Batches, IdRange, MovingJob
from .trees import Root

_CHANGED = first_date_sql("{0}.updated_at", "{0}.created_at")
_EVENTS = "SELECT 1 FROM instance_actions_events e WHERE e.action_id = t.id"
_CACHED_SERVERS = 100_000

_Rank = tuple[datetime, int]
"""Nova orders actions and faults by date, and then by id. A move between cells reverses the order of the ids."""


@dataclass(frozen=True)
class Keep:
    newest: int
    """How many of each server's newest actions to keep."""
    names: Collection[str]
    """The names of the actions that are kept at any age."""


def trim_jobs(deployment: Deployment, options: JobOptions, keep: Keep) -> list[TrimJob]:
    return [TrimJob(deployment, cell, options, keep) for cell in deployment.selected]


def _from_anywhere(tables: list[IdRange]) -> list[IdRange]:
    """Split each table's id range at a random point, and shuffle the parts.

    Otherwise every run could spend all its time on the same rows that must stay.
    """
    parts: list[IdRange] = []
    for table, first, last in tables:
        cut = random.randint(first, last)
        parts += [IdRange(table, first, cut), IdRange(table, cut + 1, last)]
    return random.sample(parts, len(parts))


class TrimJob(MovingJob):
    COUNTS = (*MovingJob.COUNTS, "actions", "faults")
    NOUN = "old rows to check"

    def __init__(self, deployment: Deployment, cell: Cell, options: JobOptions, keep: Keep) -> None:
        super().__init__(deployment, cell, options)
        self._keep = keep
        self._kept = 0
        self._servers: set[str] = set()
        self._oldest_kept: dict[tuple[str, str], tuple[_Rank, int] | None] = {}

    @cached_property
    def _stamp(self) -> dict[str, str]:
        """The values that mark a copy as deleted. Our purge uses deleted_at, and so does nova-manage's for faults."""
        return {"deleted": "t.id", "deleted_at": f"'{now().isoformat(' ', 'seconds')}'"}

    def work(self) -> Iterator[Work]:
        tables = self.id_ranges([FAULTS, ACTIONS])
        self.total = sum(self.count_in_scope(ids.table, self._old(ids.table)) for ids in tables)
        for ids in _from_anywhere(tables) if BUDGET.limited else tables:
            condition = f"{self._old(ids.table)} AND {self._settled(ids.table)}"
            columns = f"LOWER(t.instance_uuid), t.created_at, {self._settled(ids.table)}"
            handle = partial(self._trim, ids.table, self.phase(Batches(ids.table, condition, stamp=self._stamp)))
            yield from self.walk(ids, columns, self._old(ids.table), handle)

    @property
    def done(self) -> int:
        return self._kept + self.counts["actions"] + self.counts["faults"] + self.counts["failed"]

    def moved(self, group: Batches, counts: Counter[str], roots: Sequence[Root]) -> None:
        with self.lock:
            new = {root.owner for root in roots} - self._servers if counts else set()
            self._servers |= new
        self.count(counts, instances=len(new), actions=counts[ACTIONS], faults=counts[FAULTS])

    def _old(self, table: str) -> str:
        """Return SQL for the rows that are old enough. Rows that are marked deleted are left for the archive."""
        old = f"NOT COALESCE(t.deleted, 0) AND {self.options.cutoff.sql(_CHANGED.format('t'))}"
        names = ", ".join(f"'{name}'" for name in sorted(self._keep.names))
        return old if table == FAULTS else f"{old} AND COALESCE(t.action, '') NOT IN ({names})"

    def _settled(self, table: str) -> str:
        """Return SQL for whether the row's server is alive and Nova no longer writes to the row.

        A deleted server's history is archived with its tree.
        """
        uuid = self.cell.schema.as_in("instances", "uuid", "t.instance_uuid")
        server = f"SELECT 1 FROM instances i WHERE i.uuid = {uuid} AND i.deleted = 0"
        if table == FAULTS:
            return f"EXISTS ({server})"
        # Nova fails a task whose action row is gone, and a later action does not prove that the task has ended.
        quiet = f"COALESCE({_CHANGED.format('t')} < UTC_TIMESTAMP() - INTERVAL 1 DAY, TRUE)"
        ended = f"i.task_state IS NULL AND EXISTS ({_EVENTS}) AND NOT EXISTS ({_EVENTS} AND e.finish_time IS NULL)"
        young_event = f"{_EVENTS} AND NOT {self.options.cutoff.sql(_CHANGED.format('e'))}"
        return f"(EXISTS ({server} AND ({quiet} OR {ended})) AND NOT EXISTS ({young_event}))"

    def _trim(self, table: str, phase: Phase[Root], window: Sequence[Row]) -> Iterator[Work]:
        settled = [(id_, uuid, created) for id_, uuid, created, is_settled in window if is_settled]
        self._read_oldest_kept(table, {uuid for _id, uuid, _created in settled})
        due = [
            Root(id_, uuid)
            for id_, uuid, created in settled
            if (kept := self._oldest_kept[table, uuid]) and (created or datetime.min, id_) < kept[0] and id_ != kept[1]
        ]
        revived = revived_among(self.cell, (root.owner for root in due))
        roots = [root for root in due if not self.holds(root.owner, REVIVED_REASON if root.owner in revived else None)]
        self._kept += len(window) - len(roots)
        yield from self.batches(phase, roots)

    def _read_oldest_kept(self, table: str, uuids: set[str]) -> None:
        """Read each server's oldest row to keep, and its highest fault id.

        Store None if it has too few rows to trim.
        """
        if len(self._oldest_kept) > _CACHED_SERVERS:
            self._oldest_kept.clear()
        asked = sorted(uuid for uuid in uuids if (table, uuid) not in self._oldest_kept)
        self._oldest_kept.update({(table, uuid): None for uuid in asked})
        uuid_sql = self.cell.schema.as_in(table, "instance_uuid", "i.uuid")
        own = f"FROM {table} r WHERE r.instance_uuid = {uuid_sql} AND NOT COALESCE(r.deleted, 0)"
        offset = self._keep.newest - 1 if table == ACTIONS else 0
        last = f"SELECT CONCAT_WS(' ', r.id, r.created_at) {own} ORDER BY r.created_at DESC, r.id DESC"
        # Nova shows the fault with the highest id, whatever its date.
        highest = f"(SELECT MAX(r.id) {own})" if table == FAULTS else "0"
        select = (
            f"SELECT LOWER(i.uuid), ({last} LIMIT 1 OFFSET {offset}), {highest} FROM instances i WHERE i.uuid IN %s"
        )
        for uuid, found, highest_id in self.cell.db.rows_for(select, asked):
            if found:
                id_, _space, date = found.partition(" ")
                rank = (datetime.fromisoformat(date) if date else datetime.min, int(id_))
                self._oldest_kept[table, uuid] = (rank, highest_id)
