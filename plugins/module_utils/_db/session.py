"""One connection. This is the only file that knows PyMySQL."""

from __future__ import annotations

import configparser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from .._base.errors import MissingLibraryError
from .faults import DatabaseError, TooLargeError, classify

try:
    import pymysql
    from pymysql.constants import CLIENT
except ImportError:
    HAS_PYMYSQL = False
else:
    HAS_PYMYSQL = True

Row = tuple[Any, ...]

_LOCK_WAIT_SECONDS = 2
_SETTINGS = {
    # A copy that would lose data must be an error.
    "sql_mode": "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'",
    "innodb_lock_wait_timeout": str(_LOCK_WAIT_SECONDS),
    "lock_wait_timeout": str(_LOCK_WAIT_SECONDS),
    "group_concat_max_len": str(16 << 20),
    # MariaDB would turn a long id list into a join, and lock rows that are not in it.
    "in_predicate_conversion_threshold": "0",
}
_PACKET_MARGIN = 1024


def require_pymysql() -> None:
    if not HAS_PYMYSQL:
        raise MissingLibraryError("PyMySQL")


def quote(name: str) -> str:
    """An identifier, for a statement that goes through Session."""
    return "`" + name.replace("`", "``").replace("%", "%%") + "`"


class Session:
    def __init__(self, label: str, arguments: dict[str, Any], timeout: float) -> None:
        self._label = label
        self.max_statement = 1 << 20
        limits = {"connect_timeout": min(timeout, 10), "read_timeout": timeout, "write_timeout": timeout}
        with self._translated():
            try:
                # Whatever the URL says: a narrower charset would turn an emoji in a row that we journal into "?".
                self._connection = pymysql.connect(**{**limits, **arguments, "charset": "utf8mb4"}, autocommit=True)
            except (ValueError, AttributeError, configparser.Error):
                # These quote the offending text, which may be a password.
                raise DatabaseError(f"{label}: PyMySQL cannot use its password or option file.") from None
        # Older PyMySQL carries on in plain text when the server has no TLS.
        if self._connection.client_flag & ~vars(self._connection)["server_capabilities"] & CLIENT.SSL:
            self.close()
            raise DatabaseError(f"{label}: SSL is required but the server doesn't support it.")
        self._configure()

    def _configure(self) -> None:
        names = (*_SETTINGS, "max_allowed_packet", "wsrep_on", "log_bin", "binlog_format")
        variables: dict[str, str] = dict(self.rows("SHOW VARIABLES WHERE Variable_name IN %s", [names]))
        self.max_statement = int(variables["max_allowed_packet"]) - _PACKET_MARGIN
        self.galera = variables.get("wsrep_on") == "ON"
        self.logs_statements = (variables.get("log_bin"), variables.get("binlog_format")) == ("ON", "STATEMENT")
        settings = {name: value for name, value in _SETTINGS.items() if name in variables}
        if self.galera:
            settings["wsrep_sync_wait"] = "7"  # a lagging node must catch up before it says that a row is absent
        self.execute("SET SESSION " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
        # REPEATABLE READ locks gaps, and with them the rows that live instances are about to write.
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def rows(self, sql: str, values: Sequence[object] = ()) -> Sequence[Row]:
        return self._run(sql, values).fetchall()

    def records(self, sql: str, values: Sequence[object] = ()) -> list[dict[str, Any]]:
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
            statement = cursor.mogrify(sql, tuple(values))
            # The server would drop the connection, which looks like an outage.
            if len(statement) > self.max_statement:
                raise TooLargeError(f"{self._label}: a statement is larger than max_allowed_packet.")
            cursor.execute(statement)
            return cursor

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
            raise classify(self._label, code, str(error.args[-1]) if error.args else "") from None
        except OSError as error:
            raise DatabaseError(f"{self._label}: {error}.") from None
