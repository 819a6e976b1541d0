"""One database: pooled sessions, retries, transactions and paging."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from .._base.values import chunks
from .faults import ConflictError, DatabaseError, LockedError, LostError, SilentError
from .session import Row, Session

T = TypeVar("T")

PAGE_ROWS = 10_000
_LIST_VALUES = 1000
_VALUE_BYTES = 48
_FILTER_VALUES = 5000
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 4.0
_LOCK_ATTEMPTS = 2
_STATEMENT_LOG = (
    "binlog_format is STATEMENT, so the server refuses our changes (error 1665). They need READ COMMITTED, which "
    "leaves live servers' rows unlocked. Set binlog_format to ROW or MIXED."
)


class Database:
    """Safe to share between threads. Once it is given up, every call fails at once with the same message."""

    def __init__(self, label: str, arguments: dict[str, Any], timeout: float) -> None:
        self.label = label
        self.failure: str | None = None
        self._arguments = arguments
        self._timeout = timeout
        first = Session(label, arguments, timeout)
        self.galera = first.galera
        self.max_statement = first.max_statement
        self.unwritable = f"{label}: {_STATEMENT_LOG}" if first.logs_statements else None
        self._idle = [first]

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def rows(self, sql: str, values: Sequence[object] = ()) -> Sequence[Row]:
        return self._retrying(lambda session: session.rows(sql, values))

    def records(self, sql: str, values: Sequence[object] = ()) -> list[dict[str, Any]]:
        return self._retrying(lambda session: session.records(sql, values))

    def lists(self, values: Iterable[T]) -> Iterator[list[T]]:
        """Split UUIDs or ids into lists that fit a statement."""
        return chunks(values, max(1, min(_LIST_VALUES, self.max_statement // 2 // _VALUE_BYTES)))

    def rows_for(self, sql: str, values: Iterable[object]) -> Iterator[Row]:
        """Run a query with one `IN %s` on an indexed column, for any number of values."""
        for some in self.lists(values):
            yield from self.rows(sql, [some])

    def pages(
        self, columns: str, table: str, where: str = "TRUE", values: Sequence[object] = (), key: str = "id"
    ) -> Iterator[Sequence[Row]]:
        """Walk a table up an index. Each row starts with its key."""
        select, order = f"SELECT {key}, {columns} FROM {table} WHERE ({where})", f"ORDER BY {key} LIMIT {PAGE_ROWS}"
        page = self.rows(f"{select} {order}", values)
        while page:
            yield page
            if len(page) < PAGE_ROWS:
                return
            page = self.rows(f"{select} AND {key} > %s {order}", [*values, page[-1][0]])

    def scan_for(self, columns: str, table: str, column: str, wanted: Collection[Any]) -> Iterator[Row]:
        """Like `rows_for` on a column with no index: one pass over the table, however many values are wanted.

        Each row starts with that column. Wanted text is lower case.
        """
        if not wanted:
            return
        few = len(wanted) <= min(_FILTER_VALUES, self.max_statement // 2 // _VALUE_BYTES)
        where, values = (f"{column} IN %s", [list(wanted)]) if few else ("TRUE", [])
        for page in self.pages(f"{column}, {columns}", table, where, values):
            for row in page:
                if (row[1].lower() if isinstance(row[1], str) else row[1]) in wanted:
                    yield row[1:]

    def transaction(self, work: Callable[[Session], T]) -> T:
        """Commit `work`, which must be safe to repeat and return something false when it finds nothing to do.

        If the connection drops during COMMIT, the repeat tells what happened: finding nothing to do, it
        proves that the first attempt took effect, and that attempt's result is the true one.
        """
        if self.unwritable:
            raise DatabaseError(self.unwritable)
        unconfirmed: list[T] = []

        def attempt(session: Session) -> T:
            session.execute("BEGIN")
            result = work(session)
            try:
                session.execute("COMMIT")
            except LostError:
                unconfirmed.append(result)
                raise
            return result or next(filter(None, reversed(unconfirmed)), result)

        return self._retrying(attempt)

    def _retrying(self, work: Callable[[Session], T]) -> T:
        wait, lock_attempts = _FIRST_WAIT, _LOCK_ATTEMPTS
        give_up = time.monotonic() + self._timeout
        while True:
            if self.failure:
                raise DatabaseError(self.failure)
            try:
                return self._once(work)
            except (LostError, ConflictError, SilentError, LockedError) as error:
                if isinstance(error, LockedError):
                    lock_attempts -= 1
                    if not lock_attempts:
                        raise
                elif isinstance(error, SilentError) or time.monotonic() + wait > give_up:
                    self.failure = str(error)
                    raise DatabaseError(self.failure) from None
            time.sleep(wait * random.uniform(0.5, 1))
            wait = min(2 * wait, _LONGEST_WAIT)

    def _once(self, work: Callable[[Session], T]) -> T:
        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self.label, self._arguments, self._timeout)
        try:
            result = work(session)
        except LostError:
            session.close()  # behind a proxy, the next connection may reach a healthy node
            raise
        except Exception:
            with suppress(DatabaseError):
                session.execute("ROLLBACK")
                self._idle.append(session)
            raise
        self._idle.append(session)
        return result
