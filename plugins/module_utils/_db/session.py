"""One database connection. This is the only file that uses PyMySQL."""

from __future__ import annotations

import configparser
import re
import ssl
import statistics
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple

from .._base.errors import MissingLibraryError
from .errors import DatabaseError, TooLargeError, classify
from .url import ConnectArguments

try:
    import pymysql
    from pymysql.constants import CLIENT, FIELD_TYPE
    from pymysql.converters import conversions
except ImportError:
    HAS_PYMYSQL = False
else:
    HAS_PYMYSQL = True

    class _Connection(pymysql.Connection):
        def _create_ssl_ctx(self, sslp: object) -> object:
            """Skip loading the system's certificates if no TLS options are set.

            PyMySQL verifies nothing in that case, but would still spend 90 ms on loading them.
            """
            if not sslp:
                sslp = unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
            return super()._create_ssl_ctx(sslp)  # type: ignore[misc]


Record = dict[str, Any]

Row = tuple[Any, ...]

_SETTINGS = {
    # A copy that would lose data must be an error.
    "sql_mode": "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'",
    "innodb_lock_wait_timeout": "2",
    "lock_wait_timeout": "1",
    "group_concat_max_len": str(16 << 20),
    # MariaDB would turn a long id list into a join, and lock rows that are not in it.
    "in_predicate_conversion_threshold": "0",
    # Above any of these limits, the database server scans the table instead of looking up the ids.
    "optimizer_max_sel_args": "100000",
    "optimizer_max_sel_arg_weight": "0",
    "range_optimizer_max_mem_size": "0",
    # By default, MySQL reports table sizes that are up to a day old.
    "information_schema_stats_expiry": "0",
}
_FACTS = ("max_allowed_packet", "wsrep_on", "log_bin", "binlog_format", "version", "hostname", "port", "server_id")
_PACKET_MARGIN = 1024
_ROUND_TRIP_SAMPLES = 5


class _Network(threading.local):
    seconds = 0.0


_NETWORK = _Network()


class Answer(NamedTuple):
    count: int  # type: ignore[assignment]
    rows: Sequence[Row]


def work_clock() -> float:
    """Return a clock that leaves out the time that this thread's statements spend on the network."""
    return time.monotonic() - _NETWORK.seconds


def require_pymysql() -> None:
    if not HAS_PYMYSQL:
        raise MissingLibraryError("PyMySQL")


def quote(name: str) -> str:
    """Quote an identifier for a statement that is sent through Session."""
    return "`" + name.replace("`", "``").replace("%", "%%") + "`"


def _date(text: str) -> datetime | None:
    """Read a date. 0000-00-00, which a hand edit can leave, counts as no date."""
    try:
        return datetime.fromisoformat(text[:19])
    except ValueError:
        return None


def _replica_status(version: str) -> str:
    if "MariaDB" in version:
        return "SHOW ALL SLAVES STATUS"
    release = tuple(map(int, re.findall(r"\d+", version)[:3]))
    return "SHOW REPLICA STATUS" if release >= (8, 0, 22) else "SHOW SLAVE STATUS"


class Session:
    def __init__(self, label: str, arguments: ConnectArguments, timeout: float) -> None:
        self.label = label
        self._round_trips: deque[float] = deque(maxlen=_ROUND_TRIP_SAMPLES)
        self._round_trip = 0.0
        self.database: str | None = arguments.get("database")
        self.max_statement = 1 << 20
        limits = {"connect_timeout": min(timeout, 10), "read_timeout": timeout, "write_timeout": timeout}
        with self._translated():
            try:
                # Ignore the URL's charset: a narrower one would turn an emoji in a journalled row into "?".
                self._connection = _Connection(
                    **{**limits, **arguments, "charset": "utf8mb4"},
                    autocommit=True,
                    conv={**conversions, FIELD_TYPE.DATETIME: _date, FIELD_TYPE.TIMESTAMP: _date},
                    client_flag=CLIENT.MULTI_STATEMENTS,
                )
            except (ValueError, AttributeError, configparser.Error):
                # These errors quote the invalid text, which may be a password.
                raise DatabaseError(
                    f"{label}: PyMySQL cannot use the password or the option file, so it cannot connect. Check both "
                    "for invalid characters or syntax."
                ) from None
        # Older PyMySQL continues without encryption when the database server has no TLS.
        if self._connection.client_flag & ~vars(self._connection)["server_capabilities"] & CLIENT.SSL:
            self.close()
            raise DatabaseError(
                f"{label}: SSL is required but the server doesn't support it, so the connection was closed. Enable "
                "TLS on the database server, or remove the URL's ssl parameters."
            )
        asked, names = time.time(), (*_SETTINGS, *_FACTS, "timestamp")
        variables: dict[str, str] = dict(self.rows("SHOW VARIABLES WHERE Variable_name IN %s", [names]))
        theirs = float(variables["timestamp"])
        self.clock_ahead = max(asked - theirs, min(0.0, time.time() - theirs))
        """The seconds by which our clock is certainly ahead of the server's. It is negative if ours is behind."""
        login = {name: value for name, value in arguments.items() if name != "database"}
        self.server = str(hash(repr((sorted(login.items()), [variables.get(name) for name in _FACTS]))))
        """Identifies the server and the login. Sessions with the same value are interchangeable."""
        self._configure(variables)

    def _configure(self, variables: Mapping[str, str]) -> None:
        self.replica_status = _replica_status(variables["version"])
        self.max_statement = int(variables["max_allowed_packet"]) - _PACKET_MARGIN
        self.galera = variables.get("wsrep_on") == "ON"
        self.logs_statements = (variables.get("log_bin"), variables.get("binlog_format")) == ("ON", "STATEMENT")
        settings = {name: value for name, value in _SETTINGS.items() if name in variables}
        if self.galera:
            settings["wsrep_sync_wait"] = "7"  # a lagging node must catch up before it says that a row is absent
        self.execute("SET SESSION " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
        # REPEATABLE READ locks index gaps, which would block the rows that Nova is about to write for live servers.
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def use(self, label: str, database: str | None) -> None:
        self.label = label
        if database and database != self.database:
            with self._translated(), self._trip():
                self._connection.select_db(database)
            self.database = database

    def begin(self) -> None:
        """Begin a transaction, and time it. BEGIN costs the server no work, so it measures the network's delay."""
        started = time.monotonic()
        self.execute("BEGIN")
        self._round_trips.append(time.monotonic() - started)
        self._round_trip = statistics.median_low(self._round_trips)

    def script(self, statements: Iterable[str]) -> list[Answer]:
        """Run many statements in one round trip, and stop at the first one that fails.

        The statements take no values, so they must not contain any text from a user.
        """
        answers, packets, room = [], list[list[str]](), 0
        for statement in statements:
            if len(statement) >= room:
                packets.append([])
                room = self.max_statement
            packets[-1].append(statement)
            room -= len(statement) + 1
        for packet in packets:
            cursor = self._run(";".join(packet), ())
            with self._translated():
                answers.append(Answer(cursor.rowcount, cursor.fetchall()))
                while cursor.nextset():
                    answers.append(Answer(cursor.rowcount, cursor.fetchall()))
        return answers

    def rows(self, sql: str, values: Sequence[object] = ()) -> Sequence[Row]:
        return self._run(sql, values).fetchall()

    def records(self, sql: str, values: Sequence[object] = ()) -> list[Record]:
        cursor = self._run(sql, values)
        names = [column[0] for column in cursor.description or ()]
        return [dict(zip(names, row)) for row in cursor.fetchall()]

    def execute(self, sql: str, values: Sequence[object] = ()) -> int:
        return self._run(sql, values).rowcount

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    def _run(self, sql: str, values: Sequence[object]) -> pymysql.cursors.Cursor:
        with self._translated():
            cursor: pymysql.cursors.Cursor = self._connection.cursor()
            # A long list may appear several times in a statement, and the driver would escape it again each time.
            distinct = {id(value): value for value in values}
            escaped = {key: cursor.mogrify("%s", (value,)) for key, value in distinct.items()}
            statement = sql % tuple(escaped[id(value)] for value in values)
            # The database server would drop the connection, which would look like an outage.
            if len(statement) > self.max_statement:
                raise TooLargeError(
                    f"{self.label}: a statement is larger than max_allowed_packet, so it was not sent. Raise "
                    "max_allowed_packet on the database server."
                )
            with self._trip():
                cursor.execute(statement)
            return cursor

    @contextmanager
    def _trip(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        _NETWORK.seconds += min(self._round_trip, time.monotonic() - started)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
            raise classify(self.label, code, str(error.args[-1]) if error.args else "") from None
        except OSError as error:
            raise DatabaseError(f"{self.label}: {error}.") from None
