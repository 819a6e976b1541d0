"""Which shadow rows belong to which old tree.

Shadow tables have no index but the primary key, so a lookup for each batch would be quadratic. Each table is read
once instead, and the index is built here.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Optional

from .._db.schema import Link
from .._db.session import quote
from .eligibility import ON_DOWN_HOST
from .forest import INSTANCES, Forest, shadow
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
    def __init__(self, job: Job, forest: Forest) -> None:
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
        # The second column is the row's parent, or an instance's own UUID.
        second = "uuid" if is_instances else quote(link.column) if link else "NULL"
        if is_instances or (link and link.parent_column == "uuid"):
            second = f"LOWER({second})"
        verdict, values = roots.condition, []
        if is_instances:
            verdict, values = f"IF({verdict}, 1 + {ON_DOWN_HOST}, 0)", [self._job.down_hosts()]
        for page in self._job.cell.db.pages(f"{second}, {verdict}", quote(shadow(roots.table)), values=values):
            for id_, name, old in page:
                tree = parents.get(name)
                if tree is not None:
                    tree.append(id_ << _TABLE_BITS | number)
                elif old and name not in parents and not self._stays(name, old > 1, is_instances):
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

    def _stays(self, uuid: Any, on_down_host: bool, is_instance: bool) -> bool:
        return self._job.holds(uuid, on_down_host) if is_instance else uuid in self._job.options.exclude_instances

    def _spare_late_arrivals(self, roots: Roots, link: Link, claimed: dict[Any, list[int]]) -> None:
        """A tree that was archived while we read has children that looked like orphans."""
        arrived = self._job.cell.db.scan_for("id", quote(shadow(link.parent)), link.parent_column, claimed)
        spared = {id_ for key, _id in arrived for id_ in claimed[key.lower() if isinstance(key, str) else key]}
        if spared:
            roots.ids = array("q", (id_ for id_ in roots.ids if id_ not in spared))
