"""Finding, copying and deleting the rows of some trees, by id, inside the caller's transaction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Union

from .._base.values import chunks
from .._db.faults import DuplicateError, RowError, TooLargeError
from .._db.schema import Link
from .._db.session import Row, Session, quote
from .forest import Forest, shadow

MAX_TREE_ROWS = 1_000_000
_MAX_LIST_IDS = 20_000
_ID_BYTES = 12
_STATEMENT_BYTES = 6000  # the longest statement, less its ids
_ROW_BYTES = 150  # beside its long columns

Key = Union[int, str]
"""A row's id, or its instance's UUID in a table that has no ids."""


@dataclass(frozen=True)
class Trees:
    """Each table's keys, parents before children, and about how many bytes the rows hold."""

    keys: dict[str, list[Key]]
    bytes: int

    @property
    def rows(self) -> int:
        return sum(map(len, self.keys.values()))


def size_sql(forest: Forest, table: str) -> str:
    return " + ".join([str(_ROW_BYTES), *(f"COALESCE(LENGTH({quote(c)}), 0)" for c in forest.long_columns(table))])


def survey(session: Session, forest: Forest, root: str, roots: Sequence[Row]) -> Trees:
    """Find everything below `roots`, each an (id, uuid, size), in one query a level."""
    keys: dict[str, list[Key]] = {root: [row[0] for row in roots]}
    size = sum(int(row[2]) for row in roots)
    for links in forest.levels(root):
        parts: list[tuple[Link, list[Key]]] = []
        for link in links:
            if link.parent_column == "uuid":
                parts.append((link, [row[1] for row in roots]))
            else:
                parts += [(link, ids) for ids in _fitting(session, keys.get(link.parent, []))]
        for table, found, found_size in _children(session, forest, parts):
            # Two links may lead to the same row.
            keys[table] = list(dict.fromkeys(keys.pop(table) + found)) if table in keys else found
            size += found_size
    return Trees(keys, size)


def _children(
    session: Session, forest: Forest, parts: list[tuple[Link, list[Key]]]
) -> Iterator[tuple[str, list[Key], int]]:
    # One string of ids for each table is several times cheaper for the driver than one row for each id.
    selects = [
        f"SELECT {number}, COUNT(*), SUM({size_sql(forest, link.table)}), "
        f"GROUP_CONCAT({quote(forest.key(link.table))}, ',' SEPARATOR '') "
        f"FROM {quote(link.table)} WHERE {quote(link.column)} IN %s"
        for number, (link, _parents) in enumerate(parts)
    ]
    by_uuid = any(link.parent_column == "uuid" for link, _parents in parts)
    for some in chunks(range(len(parts)), len(parts) if by_uuid else 1):  # an id list may fill a statement
        values = [parts[number][1] for number in some]
        for number, count, size, joined in session.rows(" UNION ALL ".join(selects[n] for n in some), values):
            if not count:
                continue
            # The server silently cuts a long string, and half an id is another row's. Only a whole one has its comma.
            found = (joined.decode() if isinstance(joined, bytes) else joined).split(",")[:-1]
            table = parts[number][0].table
            if count > MAX_TREE_ROWS:
                raise TooLargeError(f"It has {count} rows in {table}, and the limit is {MAX_TREE_ROWS}.")
            if len(found) != count:
                raise TooLargeError(f"It has {count} rows in {table}, which is too many for max_allowed_packet.")
            keys: list[Key] = list(map(int if forest.key(table) == "id" else str, found))
            yield table, keys, int(size)


def _fitting(session: Session, ids: Sequence[Key]) -> Iterator[list[Key]]:
    """Split ids into lists that fit a statement."""
    return chunks(ids, max(1, min(_MAX_LIST_IDS, (session.max_statement - _STATEMENT_BYTES) // _ID_BYTES)))


def shadow_bytes(session: Session, forest: Forest, keys: Mapping[str, Sequence[Key]]) -> int:
    """A deleted row goes into the binary log and the write set whole."""
    size = 0
    for table, ids in keys.items():
        if not forest.long_columns(shadow(table)):
            size += _ROW_BYTES * len(ids)
            continue
        select = f"SELECT SUM({size_sql(forest, shadow(table))}) FROM {quote(shadow(table))} FORCE INDEX (PRIMARY)"
        size += sum(int(session.rows(f"{select} WHERE id IN %s", [some])[0][0] or 0) for some in _fitting(session, ids))
    return size


def copy(session: Session, forest: Forest, trees: Trees) -> None:
    """Copy to the shadow tables, and lock what is copied so that it cannot change before it is deleted."""
    for table, ids in trees.keys.items():
        if not forest.shadowed(table):
            continue
        columns = ", ".join(map(quote, forest.schema.tables[table]))
        insert = (
            f"INSERT INTO {quote(shadow(table))} ({columns}) "
            f"SELECT {columns} FROM {quote(table)} FORCE INDEX (PRIMARY) WHERE id IN %s FOR UPDATE"
        )
        for some in _fitting(session, ids):
            try:
                session.execute(insert, [some])
            except DuplicateError:
                twins = _twins(session, forest, table, some, "FOR UPDATE")
                if rest := [id_ for id_ in some if id_ not in twins]:
                    session.execute(insert, [rest])


def check_copy(session: Session, forest: Forest, trees: Trees) -> None:
    """Raise the clash that `copy` would meet, without writing."""
    for table, ids in trees.keys.items():
        for some in _fitting(session, ids if forest.shadowed(table) else []):
            _twins(session, forest, table, some, "")


def _twins(session: Session, forest: Forest, table: str, ids: list[Key], lock: str) -> set[int]:
    """The ids whose very row is in the shadow table already. A different row under the same id is a clash."""
    same = " AND ".join(
        f"CAST(m.{column} AS BINARY) <=> CAST(s.{column} AS BINARY)"
        for column in map(quote, forest.schema.tables[table])
    )
    rows = session.rows(
        f"SELECT m.id, {same} FROM {quote(shadow(table))} s FORCE INDEX (PRIMARY) "
        f"STRAIGHT_JOIN {quote(table)} m ON m.id = s.id WHERE s.id IN %s {lock}",
        [ids],
    )
    for id_, identical in rows:
        if not identical:
            raise RowError(
                f"{shadow(table)} already holds a different row with id {id_}. Both rows are kept, "
                "and it moves once a purge has removed the older one."
            )
    return {row[0] for row in rows}


def check_delete(session: Session, forest: Forest, trees: Trees, uuids: Sequence[str]) -> None:
    """Raise if a table that is not Nova's refers to these rows. Its rows are not ours to move or cascade into."""
    for link in forest.foreign:
        if link.parent not in trees.keys:
            continue
        select = f"SELECT 1 FROM {quote(link.table)} WHERE {quote(link.column)} IN %s LIMIT 1"
        lists = [uuids] if link.parent_column == "uuid" else _fitting(session, trees.keys[link.parent])
        if any(session.rows(select, [some]) for some in lists):
            raise RowError(f"A row in {link.table}, which has no shadow table, refers to it.")


def delete(session: Session, forest: Forest, keys: Mapping[str, Sequence[Key]], *, shadows: bool) -> Counter[str]:
    """Delete children first, one table a statement: a multi-table DELETE blocks live writers."""
    counts: Counter[str] = Counter()
    for table in reversed(list(keys)):
        name, key = shadow(table) if shadows else table, forest.key(table)
        for some in _fitting(session, keys[table]) if key == "id" else [keys[table]]:
            counts[name] += session.execute(f"DELETE FROM {quote(name)} WHERE {quote(key)} IN %s", [some])
    return +counts
