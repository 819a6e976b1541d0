"""An index of which shadow rows belong to which old tree.

Shadow tables have no index except the primary key, so a lookup for each batch would take quadratic time. Instead, each
table is read once and the index is built in memory. Trees are numbered in the order in which their roots are read.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Union

from .._base.reasons import Reason
from .._base.times import first_date_sql
from .._db.schema import Link
from .._db.session import Row, quote
from .._nova.revived import REVIVED_REASON, revived_among
from .due import Due
from .forest import ACTIONS, COMPUTE_NODES, INSTANCES, Forest, shadow
from .job import Job
from .trees import Key

# To save memory, several trees share one array. Each row is packed into one number: its id, its table and its tree.
_TREE_BITS, _TABLE_BITS = 5, 8
_TREE_MASK, _TABLE_MASK = (1 << _TREE_BITS) - 1, (1 << _TABLE_BITS) - 1
_ID_SHIFT = _TREE_BITS + _TABLE_BITS
_STAYS = -1


@dataclass
class Roots:
    """The rows of one table that are purged by their own date, and not with a parent row."""

    table: str
    condition: str
    trees: Sequence[int] = ()


class _ById:
    """Works like a dictionary, in a sixth of the memory. Keys must be added in rising order."""

    def __init__(self) -> None:
        self._ids, self._trees = array("q"), array("q")

    def __setitem__(self, id_: int, tree: int) -> None:
        self._ids.append(id_)
        self._trees.append(tree)

    def __iter__(self) -> Iterator[int]:
        return iter(self._ids)

    def get(self, id_: int | None) -> int | None:
        place = len(self._ids) if id_ is None else bisect_left(self._ids, id_)
        return self._trees[place] if place < len(self._ids) and self._ids[place] == id_ else None


_Owners = Union[dict[Key, int], _ById]
"""Maps each row of a table to its tree, by the key that the row's children refer to."""


def old_enough(job: Job, forest: Forest, table: str) -> str:
    dates = [name for name in ("deleted_at", "updated_at", "created_at") if forest.schema.has(shadow(table), name)]
    return job.options.cutoff.sql(first_date_sql(*dates))


class ShadowIndex:
    """The trees to purge. In the first table that it reads, the index skips the rows up to the id `after`.

    With `most`, the index covers only that many trees, which all start in that table. The database server can then
    filter out all other rows, which is several times faster than sending them. `orphans` are the id and key of each
    root, if those were found already.
    """

    def __init__(
        self, job: Job, forest: Forest, after: int, most: int | None, servers: Due, orphans: Sequence[Row] = ()
    ) -> None:
        self._orphans = orphans
        self._job = job
        self._servers = servers
        self._forest = forest
        self._after = after
        self._most = most
        self._tables: list[str] = []
        self._descendants: list[array[int]] = []
        self.root_ids = array("q")
        """The id of each tree's root row."""
        self.roots: list[Roots] = []

    def read(self, table: str, link: Link | None = None, parents: _Owners | None = None) -> Iterator[None]:
        """Index a table and all tables that depend on it. Yield after each page, so that the caller can pause."""
        below = self._forest.shadow_children(table)
        roots, first = Roots(table, old_enough(self._job, self._forest, table)), len(self.root_ids)
        self.roots.append(roots)
        self._tables.append(table)
        owners: _Owners = {} if table == INSTANCES else _ById()
        claimed: dict[Key, list[int]] = {}
        yield from self._scan(roots, link, {} if parents is None else parents, owners if below else None, claimed)
        roots.trees = range(first, len(self.root_ids))
        if self._most and isinstance(owners, dict):
            self._mind_doubles(owners)
        for child in below:
            yield from self.read(child.table, child, owners)
        if link and claimed:
            spared = {tree for key in self._still_owned(link, claimed) for tree in claimed[key]}
            roots.trees = array("q", (tree for tree in roots.trees if tree not in spared))

    def keys(self, roots: Roots, trees: Sequence[int]) -> dict[str, list[int]]:
        """Return the ids of these trees' rows, by table."""
        ids: list[list[int]] = [[] for _table in self._tables]
        wanted: dict[int, set[int]] = {}
        for tree in trees:
            wanted.setdefault(tree >> _TREE_BITS, set()).add(tree & _TREE_MASK)
        for group, places in wanted.items():
            for packed in self._descendants[group]:
                if packed & _TREE_MASK in places:
                    ids[packed >> _TREE_BITS & _TABLE_MASK].append(packed >> _ID_SHIFT)
        found = {table: some for table, some in zip(self._tables, ids) if some}
        return {roots.table: [self.root_ids[tree] for tree in trees], **found}

    def _pages(self, roots: Roots, link: Link | None, parents: _Owners) -> Iterable[Sequence[Row]]:
        """Return the table's rows in pages.

        Each row has its id, a key, and whether it is old. The key refers to the row's parent. If there is no parent,
        the key is the row's own UUID or its instance's UUID.
        """
        db, table = self._job.cell.db, quote(shadow(roots.table))
        has_uuid = roots.table in (INSTANCES, COMPUTE_NODES)
        owner = self._forest.schema.column_or(shadow(roots.table), "instance_uuid", "NULL")
        key = "uuid" if has_uuid else quote(link.column) if link else owner
        name = key if link and link.parent_column == "id" else f"LOWER({key})"
        if len(self._tables) == 1 and self._orphans:
            return [[(*row, True) for row in self._orphans]]
        if len(self._tables) == 1:
            old = f"id > {self._after} AND {roots.condition}"
            if roots.table == INSTANCES:
                old += f" AND id <= {self._servers.ids[-1] if self._servers.ids else -1}"
            # A row that stays is needed only to keep its children.
            whole = not self._most and self._forest.shadow_children(roots.table)
            return db.pages(f"{name}, {old}", f"{table} t") if whole else db.sift(f"{name}, TRUE", f"{table} t", old)
        if link and link.parent == COMPUTE_NODES:  # a node's PCI device may belong to a held server
            pages = db.pages(f"{name}, {roots.condition}, LOWER({owner})", table)
            return (
                [(id_, name, old) for id_, name, old, server in page if server not in self._job.options.excluded]
                for page in pages
            )
        if not self._most:
            return db.pages(f"{name}, {roots.condition}", table)
        keys = list(parents)
        if isinstance(parents, _ById) and len(keys) > db.most_values:
            return db.sift(f"{name}, FALSE", table, f"{key} BETWEEN {keys[0]} AND {keys[-1]}")
        return db.sift(f"{name}, FALSE", table, f"{key} IN %s", [keys]) if keys else ()

    def _scan(
        self, roots: Roots, link: Link | None, parents: _Owners, owners: _Owners | None, claimed: dict[Key, list[int]]
    ) -> Iterator[None]:
        table_bits, is_instances = len(self._tables) - 1 << _TREE_BITS, roots.table == INSTANCES
        stays, descendants, tree_of = self._keeper(roots.table), self._descendants, parents.get
        most = self._most if len(self._tables) == 1 else None
        for page in self._pages(roots, link, parents):
            for id_, name, old in page:
                tree = tree_of(name)
                if tree is None:
                    tree = self._new_tree(id_) if old and not stays(id_, name) else _STAYS
                    if link and name is not None and tree != _STAYS:
                        claimed.setdefault(name, []).append(tree)
                elif tree != _STAYS:
                    descendants[tree >> _TREE_BITS].append(id_ << _ID_SHIFT | table_bits | tree & _TREE_MASK)
                if owners is not None and not (self._most and tree == _STAYS):
                    if not is_instances:
                        owners[id_] = tree
                    elif owners.get(name) != _STAYS:  # if a UUID appears twice and either row stays, its children stay
                        owners[name] = tree
                if most and len(self.root_ids) == most:
                    return
            yield None

    def _new_tree(self, root_id: int) -> int:
        if not len(self.root_ids) & _TREE_MASK:
            self._descendants.append(array("q"))
        self.root_ids.append(root_id)
        return len(self.root_ids) - 1

    def _mind_doubles(self, owners: dict[Key, int]) -> None:
        """Keep the children of any UUID that also has a row outside this index. A partial scan can miss such rows."""
        going, db = set(self.root_ids), self._job.cell.db
        if owners:
            for page in db.sift("LOWER(uuid)", shadow(INSTANCES), "uuid IN %s", [list(owners)]):
                for id_, uuid in page:
                    if id_ not in going:
                        owners.pop(uuid, None)

    def _keeper(self, table: str) -> Callable[[int, str], bool]:
        """Return a function that says whether a root row of this table must stay although it is old enough."""
        job, servers = self._job, self._servers

        def stays(id_: int, uuid: str) -> bool:
            if table == COMPUTE_NODES:
                return uuid in job.options.exclude_compute_nodes
            if table == INSTANCES:
                return not servers.has(id_) or job.holds(uuid, servers.held.get(uuid))
            return uuid in job.options.excluded

        return stays

    def _still_owned(self, link: Link, claimed: Collection[Key]) -> Iterator[Key]:
        """Yield the keys of the parents whose child rows looked like orphans, but must stay."""
        job = self._job
        if link.parent_column == "uuid":
            # The server is in the main table. If it was undeleted, these may be the only rows that can repair it.
            revived = dict.fromkeys(revived_among(job.cell, map(str, claimed)), REVIVED_REASON)
            select = "SELECT LOWER(uuid), id FROM instances WHERE deleted <> 0 AND uuid IN %s"
            guests = job.guests(dict(job.cell.db.rows_for(select, claimed)), archived=False)
            reasons: dict[str, Reason] = {**guests, **revived}
            yield from (uuid for uuid, why in reasons.items() if job.holds(uuid, why))
        elif link.parent == ACTIONS and job.options.excluded:
            # nova-manage may have archived an event and left its action in the main table.
            select = "SELECT id, LOWER(instance_uuid) FROM instance_actions WHERE id IN %s"
            yield from (id_ for id_, uuid in job.cell.db.rows_for(select, claimed) if uuid in job.options.excluded)
        # A tree may have been archived while we were reading.
        for key, _id in job.cell.db.scan_for("id", quote(shadow(link.parent)), link.parent_column, claimed):
            yield key.lower() if isinstance(key, str) else key
