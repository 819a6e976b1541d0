"""Code that the archive and the history trim share: walking a table, and moving a batch of trees atomically."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from .._db import api_tables, by_id
from .._db.errors import DuplicateError, ReferencedError, RowError, UnfitError
from .._db.session import Row, Session
from .._nova.revived import revived_among
from . import api_rows, trees
from .eligibility import belongs_to, owner
from .forest import INSTANCES, shadow
from .job import Committed, Job, Phase, Work
from .pacing import Load, Pacer, Stopwatch
from .trees import Root

# No query reads more than this many ids, even if few of the rows can be moved.
_WINDOW_IDS = 200_000
_WINDOW_ROOTS = 20_000


@dataclass(frozen=True)
class Batches:
    """Trees that start in the same table and are handled in the same way."""

    table: str
    condition: str
    """The SQL condition that the root row t must still meet when it is locked."""
    discard: bool = False
    keep_api_rows: bool = False
    stamp: Mapping[str, str] = field(default_factory=dict)
    """SQL values for the columns that get a new value in the shadow copy."""


class IdRange(NamedTuple):
    table: str
    first: int
    last: int


class MovingJob(Job):
    _look_for_twins = False

    @cached_property
    def _previewed(self) -> set[tuple[str, trees.Key]]:
        return set()

    def in_scope(self, table: str) -> str:
        return belongs_to(self.forest, table, self.options.scope)

    def count_in_scope(self, table: str, where: str) -> int:
        select, scope = f"SELECT COUNT(*) FROM {table} t WHERE {where}", self.options.scope
        if scope is None:
            return self.cell.db.count_by("TRUE", f"{table} t", where)[True]
        return sum(row[0] for row in self.cell.db.rows_for(f"{select} AND {owner(self.forest, table)} IN %s", scope))

    def id_ranges(self, tables: Sequence[str]) -> list[IdRange]:
        """Return the ids of each of these tables that has rows."""
        ranges = " UNION ALL ".join(
            f"SELECT '{table}', MIN(id), MAX(id) FROM {table} t WHERE {self.in_scope(table)}" for table in tables
        )
        found = (IdRange(*row) for row in self.cell.db.rows(ranges))
        return sorted((ids for ids in found if ids.first is not None), key=lambda ids: tables.index(ids.table))

    def walk(
        self, ids: IdRange, columns: str, where: str, handle: Callable[[Sequence[Row]], Iterator[Work]]
    ) -> Iterator[Work]:
        """Walk a table in windows of ids.

        `columns` starts with the row's owner. `handle` gets each window's rows.
        """
        table, first, last = ids
        while first is not None and first <= last:
            end = min(first + _WINDOW_IDS, last)
            window = self.cell.db.rows(
                f"SELECT id, {columns} FROM {table} t FORCE INDEX (PRIMARY) WHERE id BETWEEN %s AND %s AND {where} "
                f"AND {self.in_scope(table)} ORDER BY id LIMIT {_WINDOW_ROOTS}",
                [first, end],
            )
            end = window[-1][0] if len(window) == _WINDOW_ROOTS else end
            if covered := [row for row in window if self.options.covers(row[1])]:
                yield from handle(covered)
            if end == last:
                return
            yield None
            first = self.cell.db.rows(f"SELECT MIN(id) FROM {table} WHERE id > {end}")[0][0]

    def phase(self, group: Batches) -> Phase[Root]:
        """Return the phase for these batches."""

        def describe(root: Root) -> str:
            return f"instance {root.owner}" if group.table == INSTANCES else f"{group.table} row {root.key}"

        return Phase(partial(self._remove, group), describe, Pacer(self.options.batch_size))

    def not_alive_elsewhere(self, uuids: Sequence[str]) -> Sequence[str]:
        """Return the servers whose rows in the API database may go with their tree."""
        return ()

    @abstractmethod
    def moved(self, group: Batches, counts: Counter[str], roots: Sequence[Root]) -> None:
        """Count a batch that was committed."""

    def _remove(self, group: Batches, batch: Sequence[Root], pacer: Pacer) -> Committed | None:
        # Ask before anything is locked, because another cell may be slow to answer.
        uuids = [root.owner.lower() for root in batch] if group.table == INSTANCES and not group.keep_api_rows else []
        unneeded = set(self.not_alive_elsewhere(uuids))
        admits = pacer.gate()
        committed: Committed | None = None
        servers: list[Row] = []

        def work(session: Session) -> Counter[str]:
            nonlocal committed
            committed, stopwatch = None, Stopwatch()
            roots = self._lock_roots(session, group, batch)
            found = trees.survey(session, self.forest, group.table, roots) if roots else trees.Trees({}, 0)
            load = Load(len(roots), found.rows, found.bytes)
            if not admits(load):
                return Counter()
            if group.discard:
                self.read_servers(session, found.keys, servers)
            counts = self._move(session, group, found, [root.owner for root in roots])
            # Remove the API rows before this commits. After a crash here, the next run still finds the tree.
            mapped = [root.owner for root in roots if root.owner.lower() in unneeded]
            self.count(api_rows=api_rows.remove(self.deployment, self.cell, mapped, check_mode=self.options.check_mode))
            committed = Committed(load, stopwatch)
            return counts

        tables = [group.table, *(link.table for level in self.forest.levels(group.table) for link in level)]
        tables += [shadow(table) for table in tables if self.forest.shadowed(table) and not group.discard]
        api_locked = partial(self.deployment.api.wait_for, api_tables.TABLES if uuids else ())
        try:
            counts = self.cell.db.transaction(work, tables, api_locked)
        except (ReferencedError, DuplicateError) as error:
            # A compute host may have added a child row since we read the tree, or the shadow table may have a copy.
            self._look_for_twins |= isinstance(error, DuplicateError)
            counts = self.cell.db.transaction(work, tables, api_locked)
        except UnfitError as error:
            cure = self.forest.widening(str(error), tables) if len(batch) == 1 else ""
            raise RowError(f"{error} {cure}") from None
        if self.export:
            self.export.committed(root.key for root in batch if group.table == INSTANCES)
        self.moved(group, counts, batch)
        self.name_as_purged(servers, counts[INSTANCES] if group.discard else 0)
        return committed

    def _lock_roots(self, session: Session, group: Batches, batch: Sequence[Root]) -> list[Root]:
        """Lock the root rows and check them again, now that they cannot change. Return those that still qualify."""
        forest, table, keys = self.forest, group.table, [root.key for root in batch]
        select = f"SELECT {forest.key(table)}, COALESCE({owner(forest, table)}, ''), {trees.size_sql(forest, table)}"
        if forest.key(table) == "id":
            lock = "" if self.options.check_mode else "FOR UPDATE"
            lists = (by_id.rows(table, ids) for ids in by_id.lists(session, keys))
            roots = [
                Root(*row)
                for rows in lists
                for row in session.rows(f"{select} FROM {rows} AND {group.condition} {lock}")
            ]
        else:  # tags of an instance that is gone; nothing changes them, so they need no lock
            where = f"{forest.key(table)} IN %s AND {group.condition}"
            roots = [Root(*row) for row in session.rows(f"{select} FROM {table} t WHERE {where}", [keys])]
        revived = revived_among(self.cell, (root.owner for root in roots), session.rows) if table != INSTANCES else ()
        return [root for root in roots if root.owner.lower() not in revived]

    def _move(self, session: Session, group: Batches, found: trees.Trees, uuids: list[str]) -> Counter[str]:
        forest, check_mode = self.forest, self.options.check_mode
        trees.check_delete(session, forest, found, uuids)
        careful = not group.discard and (check_mode or self._look_for_twins)
        twins = trees.twins(session, forest, found) if careful else {}
        if not check_mode and group.discard:
            if self.export:
                self.export.write(session, found.keys)
            return trees.delete(session, forest, found.keys)
        if not check_mode:
            return trees.move(session, forest, found.keys, twins, group.stamp)
        counts: Counter[str] = Counter()
        for table, keys in found.keys.items():
            counts[table] = sum((table, key) not in self._previewed for key in keys)
            if len(forest.parents(table)) > 1:  # a real run would remove the row with its first tree, so count it once
                self._previewed.update((table, key) for key in keys)
        return +counts
