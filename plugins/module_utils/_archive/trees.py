"""Finding, copying and deleting the rows of some trees, by id, inside the caller's transaction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Union

from .._db import by_id
from .._db.errors import RowError, TooLargeError
from .._db.schema import Link
from .._db.session import Answer, Session, quote
from .forest import Forest, shadow

MAX_TREE_ROWS = 1_000_000
_ROW_BYTES = 150  # the estimated size of a row without its long columns

Key = Union[int, str]
"""A row's id, or its instance's UUID in a table that has no ids."""
Keys = Mapping[str, Sequence[Key]]


@dataclass(frozen=True)
class Trees:
    """The keys of some trees' rows by table, parents before children, and the rows' approximate size in bytes."""

    keys: dict[str, list[Key]]
    bytes: int

    @property
    def rows(self) -> int:
        return sum(map(len, self.keys.values()))


class Root(NamedTuple):
    """The first row of a tree."""

    key: Key
    owner: str
    """The UUID of its instance, if it has one."""
    size: int = 0


def size_sql(forest: Forest, table: str) -> str:
    return " + ".join([str(_ROW_BYTES), *(f"COALESCE(LENGTH({quote(c)}), 0)" for c in forest.long_columns(table))])


def survey(session: Session, forest: Forest, root: str, roots: Sequence[Root]) -> Trees:
    """Find all rows that depend on `roots`, with one query for each level."""
    keys: dict[str, list[Key]] = {root: [one.key for one in roots]}
    size = sum(int(one.size) for one in roots)
    uuids = sorted(one.owner for one in roots)  # otherwise the database server sorts them again for each table
    for links in forest.levels(root):
        for table, found, found_size in _children(session, forest, links, keys, uuids):
            # Two links may lead to the same row.
            keys[table] = list(dict.fromkeys(keys.pop(table) + found)) if table in keys else found
            size += found_size
    return Trees(keys, size)


def _children(
    session: Session, forest: Forest, links: list[Link], keys: Keys, uuids: list[str]
) -> Iterator[tuple[str, list[Key], int]]:
    def select(link: Link, parents: str) -> str:
        # One string of ids for each table is several times cheaper for the driver than one row for each id.
        return (
            f"SELECT {links.index(link)}, COUNT(*), SUM({size_sql(forest, link.table)}), "
            f"GROUP_CONCAT({quote(forest.key(link.table))}, ',' SEPARATOR '') "
            f"FROM {quote(link.table)} WHERE {quote(link.column)} IN {parents}"
        )

    by_uuid = [select(link, "%s") for link in links if link.parent_column == "uuid"]
    rows = list(session.rows(" UNION ALL ".join(by_uuid), [uuids] * len(by_uuid)) if by_uuid else ())
    answers = session.script(
        select(link, ids)
        for link in links
        if link.parent_column == "id"
        for ids in by_id.lists(session, keys.get(link.parent, ()))
    )
    for number, count, size, joined in (*rows, *(answer.rows[0] for answer in answers)):
        if not count:
            continue
        # The database server silently truncates a long string, and a truncated id would be another row's id. Keep only
        # the ids that are followed by a comma.
        found = (joined.decode() if isinstance(joined, bytes) else joined).split(",")[:-1]
        table = links[number].table
        if count > MAX_TREE_ROWS:
            raise TooLargeError(
                f"It has {count} rows in {table}, and the limit for one transaction is {MAX_TREE_ROWS}. Remove some "
                "of those rows by hand."
            )
        if len(found) != count:
            raise TooLargeError(
                f"It has {count} rows in {table}, which is too many for max_allowed_packet. Raise max_allowed_packet "
                "on the database server."
            )
        children: list[Key] = list(map(int if forest.key(table) == "id" else str, found))
        yield table, children, int(size)


def _parts(session: Session, forest: Forest, keys: Keys) -> list[tuple[str, str]]:
    """Return pairs of a table and an SQL list of its ids, parents first. Tables without ids are left out."""
    tables = (table for table in keys if forest.schema.has(table, "id"))
    return [(table, ids) for table in tables for ids in by_id.lists(session, keys[table])]


def _rows(forest: Forest, table: str, ids: str) -> str:
    return by_id.rows(table, ids, forest.schema.other_column(table))


def shadow_bytes(session: Session, forest: Forest, keys: Keys) -> int:
    """Return the approximate size of these rows. A delete writes each whole row to the binary log and the write set."""
    wide = {table: ids for table, ids in keys.items() if forest.long_columns(table)}
    answers = session.script(
        f"SELECT SUM({size_sql(forest, table)}) FROM {_rows(forest, table, ids)}"
        for table, ids in _parts(session, forest, wide)
    )
    narrow = sum(len(ids) for table, ids in keys.items() if table not in wide)
    return _ROW_BYTES * narrow + sum(int(answer.rows[0][0] or 0) for answer in answers)


def twins(session: Session, forest: Forest, trees: Trees) -> dict[str, list[Key]]:
    """Return the ids of the rows that already have an identical copy, by shadow table.

    Raise if a shadow table has a different row with the same id.
    """

    def select(table: str, ids: str) -> str:
        columns = map(quote, forest.schema.tables[table])
        same = " AND ".join(f"CAST(m.{column} AS BINARY) <=> CAST(s.{column} AS BINARY)" for column in columns)
        return (
            f"SELECT m.id, {same} FROM {quote(shadow(table))} s FORCE INDEX (PRIMARY) "
            f"STRAIGHT_JOIN {quote(table)} m ON m.id = s.id WHERE s.id IN {ids}"
        )

    parts = [part for part in _parts(session, forest, trees.keys) if forest.shadowed(part[0])]
    found: dict[str, list[Key]] = {}
    for (table, _ids), answer in zip(parts, session.script(select(*part) for part in parts)):
        for id_, identical in answer.rows:
            if not identical:
                raise RowError(
                    f"{shadow(table)} already holds a different row with id {id_}. Both rows are kept. The newer row "
                    "can be archived after a purge has removed the older one."
                )
            found.setdefault(shadow(table), []).append(id_)
    return found


def check_delete(session: Session, forest: Forest, trees: Trees, uuids: Sequence[str]) -> None:
    """Raise if a table that is not Nova's refers to these rows.

    We must not move its rows or cascade a delete to them.
    """
    for link in forest.foreign:
        if link.parent not in trees.keys:
            continue
        select = f"SELECT 1 FROM {quote(link.table)} WHERE {quote(link.column)} IN"
        if link.parent_column == "uuid":
            found = bool(session.rows(f"{select} %s LIMIT 1", [uuids]))
        else:
            found = any(
                session.rows(f"{select} {ids} LIMIT 1") for ids in by_id.lists(session, trees.keys[link.parent])
            )
        if found:
            raise RowError(
                f"A row in {link.table} refers to it, and that table has no shadow table. Remove that row if you no "
                "longer need it."
            )


def move(session: Session, forest: Forest, keys: Keys, its_twins: Keys, stamp: Mapping[str, str]) -> Counter[str]:
    """Copy the rows to the shadow tables and delete them, in one round trip. Copies in `its_twins` are replaced."""
    delete(session, forest, its_twins)
    parts, copies = _parts(session, forest, keys), []
    for table, ids in parts:
        if forest.shadowed(table):
            columns = forest.schema.tables[table]
            values = ", ".join(stamp.get(column) or quote(column) for column in columns)
            # The lock stops a row from changing between its copy and its delete.
            copies.append(
                f"INSERT INTO {quote(shadow(table))} ({', '.join(map(quote, columns))}) "
                f"SELECT {values} FROM {_rows(forest, table, ids)} FOR UPDATE"
            )
    if not copies:
        return delete(session, forest, keys)
    counts = _delete_without_ids(session, forest, keys)
    answers = session.script([*copies, forest.schema.columns_sql(keys), *_deletes(forest, parts)])
    forest.schema.require_unchanged(answers[len(copies)].rows)
    return counts + _counted(parts, answers[len(copies) + 1 :])


def move_back(session: Session, forest: Forest, keys: Keys) -> bool:
    """Move rows back from the shadow tables. `keys` uses the main tables' names. Return False if all rows are gone."""
    parts, copies = _parts(session, forest, keys), []
    for table, ids in parts:
        columns = ", ".join(map(quote, forest.schema.tables[table]))
        source = _rows(forest, shadow(table), ids)
        copies.append(f"INSERT INTO {quote(table)} ({columns}) SELECT {columns} FROM {source} FOR UPDATE")
    copied = sum(answer.count for answer in session.script(copies))
    if copied and copied != sum(map(len, keys.values())):
        raise RowError("Some of its shadow rows were purged meanwhile. Only a database backup has all its rows.")
    delete(session, forest, {shadow(table): ids for table, ids in keys.items()})
    return bool(copied)


def delete(session: Session, forest: Forest, keys: Keys) -> Counter[str]:
    parts = _parts(session, forest, keys)
    return _delete_without_ids(session, forest, keys) + _counted(parts, session.script(_deletes(forest, parts)))


def _deletes(forest: Forest, parts: Sequence[tuple[str, str]]) -> list[str]:
    """Return the DELETE statements, children first."""
    return [by_id.delete(table, ids, forest.schema.other_column(table)) for table, ids in reversed(parts)]


def _counted(parts: Sequence[tuple[str, str]], answers: Sequence[Answer]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for (table, _ids), answer in zip(reversed(parts), answers):
        counts[table] += answer.count
    return counts


def _delete_without_ids(session: Session, forest: Forest, keys: Keys) -> Counter[str]:
    """Delete tags. Their primary key is all their columns, so only a join from the UUIDs prevents a table scan."""
    counts: Counter[str] = Counter()
    for table in (table for table in keys if not forest.schema.has(table, "id")):
        key, uuids = forest.key(table), list(dict.fromkeys(keys[table]))
        gone = " UNION ALL ".join(["SELECT %s u"] * len(uuids))
        counts[table] += session.execute(
            f"DELETE t FROM ({gone}) g STRAIGHT_JOIN {quote(table)} t FORCE INDEX (PRIMARY) "
            f"ON t.{quote(key)} = {forest.schema.as_in(table, key, 'g.u')}",
            uuids,
        )
    return counts
