"""Statements that lock the rows with the given ids, and no others. Every write to rows that exist is made here.

A statement that scans a table waits for each live row in its way. The server chooses a scan when the ids are a large
share of the table, or when its statistics say so. Three things together leave it no such choice:

- FORCE INDEX, which MariaDB takes in a DELETE only in the form that names the table twice.
- A test of a column outside the key. Without it, a scan of the whole index counts as using the index.
- A list that is short enough for the range optimizer, whose other limits the session lifts.

The text holds only numbers and names from the schema, so it may go into a script.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._base.values import chunks
from .session import Session, quote

_MAX_LIST_IDS = 10_000
_ID_BYTES = 12
_STATEMENT_BYTES = 6000  # the longest statement, less its ids
_ANY_COLUMN = "created_at"  # every table that Nova made has it


def lists(session: Session, ids: Iterable[int | str]) -> Iterator[str]:
    """The ids as SQL, in lists that fit a statement."""
    size = max(1, min(_MAX_LIST_IDS, (session.max_statement - _STATEMENT_BYTES) // _ID_BYTES))
    return (f"({','.join(map(str, map(int, some)))})" for some in chunks(ids, size))


def rows(table: str, ids: str, column: str = _ANY_COLUMN) -> str:
    """What follows FROM. The table is called t, and `column` is any but its id."""
    return f"{quote(table)} t FORCE INDEX (PRIMARY) WHERE {_test(ids, column)}"


def delete(table: str, ids: str, column: str = _ANY_COLUMN) -> str:
    return f"DELETE t FROM {rows(table, ids, column)}"


def update(table: str, ids: str, assignments: str) -> str:
    return f"UPDATE {quote(table)} t FORCE INDEX (PRIMARY) SET {assignments} WHERE {_test(ids, _ANY_COLUMN)}"


def _test(ids: str, column: str) -> str:
    return f"t.id IN {ids} AND t.{quote(column)} <=> t.{quote(column)}"
