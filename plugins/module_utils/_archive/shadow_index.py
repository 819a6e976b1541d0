"""Which shadow rows belong to which old tree.

Shadow tables have no index but the primary key, so a lookup for each batch would be quadratic. Each table is read
once instead, and the index is built here.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Optional

from .._db.schema import Link
from .._db.session import Row, quote
from .._hosts import GUEST
from .._revived import REVIVED_REASON
from .forest import COMPUTE_NODES, INSTANCES, Forest, shadow
from .job import Job

_TABLE_BITS = 8

# For each row of a table, by the key that its children refer to: the descendants of its tree, or None if it stays.
_Owners = dict[Any, Optional["array[int]"]]


@dataclass
class Roots:
    """A table's rows that go by their own date. Each descendant is packed into one number, to save memory."""

    table: str
    condition: str
    ids: array[int] = field(default_factory=lambda: array("q"))
    descendants: dict[int, array[int]] = field(default_factory=dict)


class ShadowIndex:
    def __init__(self, job: Job, forest: Forest, revived: Collection[str]) -> None:
        self._revived = revived
        self._job = job
        self._forest = forest
        self._tables: list[str] = []
        self.roots: list[Roots] = []

    def read(self, table: str, link: Link | None = None, parents: _Owners | None = None) -> Iterator[None]:
        """Index a table and all below it, pausing after each page."""
        # A table with two parents is read under the first, which is its instance.
        below = [
            child
            for child in self._forest.children(table)
            if self._forest.shadowed(child.table) and self._forest.parents(child.table)[0] == child
        ]
        roots = Roots(table, self._old(table))
        self.roots.append(roots)
        self._tables.append(table)
        owners: _Owners = {}
        claimed: dict[Any, list[int]] = {}
        yield from self._scan(roots, link, parents or {}, owners if below else None, claimed)
        for child in below:
            yield from self.read(child.table, child, owners)
        if link:
            self._spare_late_arrivals(roots, link, claimed)

    def keys(self, roots: Roots, ids: list[int]) -> dict[str, list[int]]:
        """The ids of these trees' rows, by table."""
        keys = {roots.table: ids}
        for id_ in ids:
            for packed in roots.descendants.get(id_, ()):
                keys.setdefault(self._tables[packed & (1 << _TABLE_BITS) - 1], []).append(packed >> _TABLE_BITS)
        return keys

    def _old(self, table: str) -> str:
        dates = [c for c in ("deleted_at", "updated_at", "created_at") if self._forest.schema.has(shadow(table), c)]
        return self._job.options.cutoff.sql(f"COALESCE({', '.join([*dates, 'NULL'])})")

    def _scan(
        self, roots: Roots, link: Link | None, parents: _Owners, owners: _Owners | None, claimed: dict[Any, list[int]]
    ) -> Iterator[None]:
        number, is_instances = len(self._tables) - 1, roots.table == INSTANCES
        # The second column is the row's parent, or an instance's or a compute node's own UUID.
        has_uuid = roots.table in (INSTANCES, COMPUTE_NODES)
        second = "uuid" if has_uuid else quote(link.column) if link else "NULL"
        if has_uuid or (link and link.parent_column == "uuid"):
            second = f"LOWER({second})"
        columns = f"{second}, {roots.condition}" + (f", host, {GUEST}" if is_instances else "")
        stays = self._keeper(roots.table)
        for page in self._job.cell.db.pages(columns, quote(shadow(roots.table))):
            for row in page:
                id_, name, old = row[:3]
                tree = parents.get(name)
                if tree is not None:
                    tree.append(id_ << _TABLE_BITS | number)
                elif old and name not in parents and not stays(row):
                    roots.ids.append(id_)
                    if owners is not None:
                        tree = roots.descendants[id_] = array("q")
                    if link and name is not None:
                        claimed.setdefault(name, []).append(id_)
                if owners is not None:
                    key = name if is_instances else id_
                    # Should a UUID be there twice, its children stay as long as either row does.
                    owners[key] = None if key in owners and owners[key] is None else tree
            yield None

    def _keeper(self, table: str) -> Callable[[Row], bool]:
        """Tells whether a root of this table stays although it is old enough."""
        job, hosts = self._job, self._job.hosts() if table == INSTANCES else None

        def stays(row: Row) -> bool:
            if table == COMPUTE_NODES:
                return row[1] in job.options.exclude_compute_nodes
            if row[1] in self._revived:  # these may be the only rows that can mend it
                return job.holds(row[1], REVIVED_REASON)
            if hosts:
                return job.holds(row[1], hosts.hold(row[1], row[3], row[4], archived=True))
            return row[1] in job.options.exclude_instances

        return stays

    def _spare_late_arrivals(self, roots: Roots, link: Link, claimed: dict[Any, list[int]]) -> None:
        """A tree that was archived while we read has children that looked like orphans."""
        arrived = self._job.cell.db.scan_for("id", quote(shadow(link.parent)), link.parent_column, claimed)
        spared = {id_ for key, _id in arrived for id_ in claimed[key.lower() if isinstance(key, str) else key]}
        if spared:
            roots.ids = array("q", (id_ for id_ in roots.ids if id_ not in spared))
