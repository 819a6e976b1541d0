"""One database: pooled sessions, retries, transactions and paging."""

from __future__ import annotations

import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Any, NoReturn, TypeVar

from .._base.budget import BUDGET, OutOfTimeError
from .._base.naming import named
from .._base.values import chunks
from .errors import ConflictError, CrowdedError, DatabaseError, LockedError, LostError, SilentError
from .pool import Pool
from .session import Record, Row, Session, quote
from .url import ConnectArguments

T = TypeVar("T")

PAGE_ROWS = 10_000
IN_WINDOW = "<in the window>"
_WINDOW_IDS, _MANY_WINDOWS = 100_000, 10
_LIST_VALUES = 1000
_VALUE_BYTES = 48
_FILTER_VALUES = 5000
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 4.0
_LOCK_ATTEMPTS = 2
_JOINED_TABLES = 50
_TABLE_LOCKED = "has a table that is locked (for example by a backup or a schema change)"
_STATEMENT_LOG = (
    "binlog_format is STATEMENT, so the database server refuses our changes (error 1665). Our changes need READ "
    "COMMITTED, so that the rows of live servers stay unlocked. Set binlog_format to ROW or MIXED."
)


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class Database:
    """One database. It is safe to share between threads.

    After we give up on the database, every call fails at once with the same message.
    """

    def __init__(self, label: str, arguments: ConnectArguments, pool: Pool) -> None:
        self.label = label
        self.failure: str | None = None
        self.server: str | None = None
        self._arguments = arguments
        self._pool = pool
        self._scanned: dict[tuple[str, str], dict[object, list[int]]] | None = None
        # Do not wait for a database server that is already down at the start.
        first = self._retrying(lambda session: session, passing=(CrowdedError,))
        self.galera = first.galera
        self.clock_ahead = first.clock_ahead
        self.max_statement = first.max_statement
        self.unwritable = f"{label}: {_STATEMENT_LOG}" if first.logs_statements else None
        pool.trim(first.server)

    @property
    def most_values(self) -> int:
        """The number of UUIDs or ids that fit in one statement."""
        return max(1, self.max_statement // 2 // _VALUE_BYTES)

    def rows(self, sql: str, values: Sequence[object] = ()) -> Sequence[Row]:
        return self._once_unlocked(lambda session: session.rows(sql, values))[0]

    def records(self, sql: str, values: Sequence[object] = ()) -> list[Record]:
        return self._once_unlocked(lambda session: session.records(sql, values))[0]

    def lists(self, values: Iterable[T]) -> Iterator[list[T]]:
        """Split UUIDs or ids into lists that each fit in one statement."""
        for number, some in enumerate(chunks(values, min(_LIST_VALUES, self.most_values))):
            if number:
                BUDGET.check()
            yield some

    def rows_for(self, sql: str, values: Iterable[object]) -> Iterator[Row]:
        """Run a query with one `IN %s` on an indexed column, for any number of values."""
        for some in self.lists(values):
            yield from self.rows(sql, [some])

    def pages(
        self, columns: str, table: str, where: str = "TRUE", values: Sequence[object] = (), key: str = "id"
    ) -> Iterator[Sequence[Row]]:
        """Yield a table's rows in pages, in the order of an index. Each row starts with its key."""
        select, order = f"SELECT {key}, {columns} FROM {table} WHERE ({where})", f"ORDER BY {key} LIMIT {PAGE_ROWS}"
        BUDGET.check()
        page = self.rows(f"{select} {order}", values)
        while page:
            yield page
            if len(page) < PAGE_ROWS:
                return
            BUDGET.check()
            page = self.rows(f"{select} AND {key} > %s {order}", [*values, page[-1][0]])

    def sift(
        self, columns: str, table: str, where: str, values: Sequence[object] = (), window: int = _WINDOW_IDS
    ) -> Iterator[Sequence[Row]]:
        """Like `pages`, for a condition that few rows meet. No query reads much more than `window` rows."""
        windows = self.windows(table, window)
        return self._in_pairs(self.pages(columns, table, f"id {ids} AND ({where})", values) for ids in windows)

    def in_windows(self, select: str, table: str, values: Sequence[object] = ()) -> Iterator[Row]:
        """Run `select` once for each window of the table's ids, so that no statement is slow.

        It must test the table's id with `IN_WINDOW`. The caller adds up what each window has counted or grouped.
        """

        def read(ids: str) -> Iterator[Row]:
            BUDGET.check()
            yield from self.rows(select.replace(IN_WINDOW, ids), values)

        return self._in_pairs(map(read, self.windows(table)))

    def count_by(self, key: str, table: str, where: str = "TRUE") -> Counter[Any]:
        counts: Counter[Any] = Counter()
        select = f"SELECT {key}, COUNT(*) FROM {table} WHERE id {IN_WINDOW} AND ({where}) GROUP BY 1"
        for value, count in self.in_windows(select, table):
            counts[value] += count
        return counts

    def _in_pairs(self, scans: Iterable[Iterator[T]]) -> Iterator[T]:
        """Chain the scans, and begin two at a time, because the server gives each statement only one core."""
        for pair in chunks(scans, 2):
            if len(pair) == 1 or self._pool.crowded:
                yield from chain(*pair)
                continue
            with ThreadPoolExecutor(2) as pool:
                starts = list(pool.map(lambda scan: list(islice(scan, 1)), pair))
            yield from chain(starts[0], pair[0], starts[1], pair[1])

    def windows(self, table: str, size: int = _WINDOW_IDS) -> Iterator[str]:
        """Yield the tests for an id that together cover the table."""
        first, last = self.rows(f"SELECT MIN(id), MAX(id) FROM {table}")[0]
        sparse = first is not None and last - first > _MANY_WINDOWS * size
        while first is not None:
            end = first + size
            if sparse:  # years of archiving leave few rows among many ids, so count the rows
                found = self.rows(f"SELECT id FROM {table} WHERE id >= {first} ORDER BY id LIMIT {size}, 1")
                end = found[0][0] if found else last
                sparse = end - first > 2 * size
            yield f"BETWEEN {first} AND {end}"
            first = self.rows(f"SELECT MIN(id) FROM {table} WHERE id > {end}")[0][0] if end < last else None

    def remember_scans(self) -> None:
        """From now on, make `scan_for` scan a table only for values that it has not yet looked for.

        Use this only for short tasks, because later changes to the table are not seen.
        """
        self._scanned = {}

    def scan_for(self, columns: str, table: str, column: str, wanted: Collection[object]) -> Iterator[Row]:
        """Like `rows_for`, for a column with no index. It scans the table once, however many values are wanted.

        Each row starts with that column. Text values in `wanted` must be in lower case.
        """

        if self._scanned is None:
            yield from self._scan(columns, table, column, wanted)
            return
        known = self._scanned.setdefault((table.strip("`"), column.strip("`")), {})
        new: dict[object, list[int]] = {value: [] for value in wanted if value not in known}
        for value, id_ in self._scan("id", table, column, new):
            new[_lower(value)].append(id_)
        known.update(new)
        ids = sorted(id_ for value in wanted for id_ in known[value])
        yield from self.rows_for(f"SELECT {column}, {columns} FROM {table} WHERE id IN %s ORDER BY id", ids)

    def _scan(self, columns: str, table: str, column: str, wanted: Collection[object]) -> Iterator[Row]:
        def is_wanted(value: object) -> bool:
            return _lower(value) in wanted

        if len(wanted) <= min(_FILTER_VALUES, self.most_values):
            pages = self.sift(f"{column}, {columns}", table, f"{column} IN %s", [list(wanted)]) if wanted else ()
            yield from (row[1:] for page in pages for row in page if is_wanted(row[1]))
            return
        for page in self.pages(column, table):  # only that column, because the driver is slow with wide rows
            ids = [id_ for id_, value in page if is_wanted(value)]
            for some in chunks(ids, self.most_values):
                yield from self.rows(f"SELECT {column}, {columns} FROM {table} WHERE id IN %s ORDER BY id", [some])

    def transaction(
        self, work: Callable[[Session], T], tables: Sequence[str], also: Callable[[], bool] = lambda: False
    ) -> T:
        """Run `work` and commit it. It must be safe to repeat, and return a false value when it finds nothing to do.

        `work` writes to `tables`, so this waits while one of them is locked. `also` waits for the tables of another
        database.
        """
        unconfirmed: list[T] = []
        lock_attempts = _LOCK_ATTEMPTS
        try:
            while True:
                try:
                    return self.commit(work, unconfirmed)
                except LockedError:
                    # A row lock and a table lock give the same error. Only a row lock counts as a failed attempt.
                    lock_attempts -= not (self.wait_for(tables) or also())
                    if not lock_attempts:
                        raise
                BUDGET.check()
        except OutOfTimeError:
            if any(unconfirmed):
                raise DatabaseError(
                    f"{self.label}: the answer to a COMMIT was lost, and no time was left to check it. The last "
                    "change may or may not have been made. Run again."
                ) from None
            raise

    def commit(self, work: Callable[[Session], T], unconfirmed: list[T]) -> T:
        """Like `transaction`, but a lock timeout is not retried. Use this inside another transaction.

        If the connection drops during COMMIT, the result is added to `unconfirmed` and the work is retried. If the
        retry finds nothing to do, the first attempt was committed, so the first attempt's result is returned.
        """
        if self.unwritable:
            raise DatabaseError(self.unwritable)

        def attempt(session: Session) -> T:
            session.begin()
            result = work(session)
            try:
                session.execute("COMMIT")
            except LostError:
                unconfirmed.append(result)
                raise
            return result or next(filter(None, reversed(unconfirmed)), result)

        return self._retrying(attempt)

    def wait_for(self, tables: Sequence[str]) -> bool:
        """Wait until these tables can be written to. Return whether one of them was locked. This locks no rows."""
        joins = (", ".join(map(quote, some)) for some in chunks(dict.fromkeys(tables), _JOINED_TABLES))
        probes = [f"SELECT 1 FROM {join} WHERE FALSE FOR UPDATE" for join in joins]
        return self._once_unlocked(partial(Session.script, statements=probes))[1]

    def _once_unlocked(self, work: Callable[[Session], T]) -> tuple[T, bool]:
        """Run `work`, and wait while a table is locked. Return its result, and whether we had to wait.

        `work` must lock no rows, so that a lock timeout can only come from a table lock.
        """
        give_up, waited = time.monotonic() + self._pool.timeout, False
        with BUDGET.pausing() as pause:
            while True:
                try:
                    return self._retrying(work), waited
                except LockedError:
                    if time.monotonic() > give_up:
                        self._give_up(
                            f"{self.label} {_TABLE_LOCKED}. The lock lasted longer than {named('database_timeout')}, "
                            "so the work on this database stopped. Run again when the lock is released."
                        )
                waited = True
                pause(self.label, _TABLE_LOCKED, _FIRST_WAIT)

    def _retrying(
        self, work: Callable[[Session], T], passing: tuple[type[DatabaseError], ...] = (LostError, ConflictError)
    ) -> T:
        wait, give_up = _FIRST_WAIT, time.monotonic() + self._pool.timeout
        while True:
            if self.failure:
                raise DatabaseError(self.failure)
            try:
                return self._once(work)
            except SilentError as error:
                self._give_up(str(error))
            except passing as error:
                if isinstance(error, ConflictError):
                    BUDGET.check()
                if time.monotonic() + wait > give_up or (wait > _FIRST_WAIT and not BUDGET.left):
                    self._give_up(str(error))
            BUDGET.sleep(wait * random.uniform(0.5, 1))
            wait = min(2 * wait, _LONGEST_WAIT)

    def _give_up(self, why: str) -> NoReturn:
        self.failure = why
        raise DatabaseError(why) from None

    def _once(self, work: Callable[[Session], T]) -> T:
        session = self._pool.take(self.label, self._arguments, self.server)
        self.server = session.server  # a load balancer may have sent us to another server
        try:
            result = work(session)
        except (LostError, SilentError):
            self._pool.drop(session)  # behind a proxy, the next connection may reach a healthy node
            raise
        except Exception:
            try:
                session.execute("ROLLBACK")
            except DatabaseError:
                self._pool.drop(session)
            else:
                self._pool.give_back(session)
            raise
        self._pool.give_back(session)
        return result
