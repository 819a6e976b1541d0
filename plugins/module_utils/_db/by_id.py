"""Builds statements that lock only the rows with the given ids. Every write to existing rows is built here.

A statement that scans a table waits for the lock of every live row that it passes. The database server chooses a scan
when the ids are a large share of the table, or when its statistics favour a scan. Three things together prevent that:

- FORCE INDEX. In a DELETE, MariaDB accepts it only in the form that names the table twice.
- A condition on a column outside the key. Without it, a scan of the whole index would satisfy FORCE INDEX.
- An id list that is short enough for the range optimizer. The session raises the optimizer's other limits.

These statements contain only numbers and names from the schema, so they are safe for `Session.script`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._base.values import chunks
from .session import Session, quote

_MAX_LIST_IDS = 10_000
_ID_BYTES = 12
_STATEMENT_BYTES = 6000  # the longest statement, without its ids
_ANY_COLUMN = "created_at"  # every table that Nova created has this column


def lists(session: Session, ids: Iterable[int | str]) -> Iterator[str]:
    """Yield the ids as SQL lists, each short enough for one statement."""
    size = max(1, min(_MAX_LIST_IDS, (session.max_statement - _STATEMENT_BYTES) // _ID_BYTES))
    return (f"({','.join(map(str, map(int, some)))})" for some in chunks(ids, size))


def rows(table: str, ids: str, column: str = _ANY_COLUMN) -> str:
    """Return the SQL that follows FROM. The table's alias is t. `column` is any of its columns except the id."""
    return f"{quote(table)} t FORCE INDEX (PRIMARY) WHERE {_test(ids, column)}"


def delete(table: str, ids: str, column: str = _ANY_COLUMN) -> str:
    return f"DELETE t FROM {rows(table, ids, column)}"


def update(table: str, ids: str, assignments: str) -> str:
    return f"UPDATE {quote(table)} t FORCE INDEX (PRIMARY) SET {assignments} WHERE {_test(ids, _ANY_COLUMN)}"


def _test(ids: str, column: str) -> str:
    return f"t.id IN {ids} AND t.{quote(column)} <=> t.{quote(column)}"
