"""Pausing while a replica is behind or a database server is busy."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from .._base.budget import BUDGET
from .._base.errors import CleanupError
from .._base.naming import named
from .._base.options import Option, Options, between
from .._base.times import parse_budget
from .database import Database
from .errors import DatabaseError
from .session import Record, Session
from .url import ConnectArguments, check_form, connect_arguments

_POLL_SECONDS = 0.5
_REPLICA_TIMEOUT = 3
_MAX_REPLICAS = 100
_LONGEST_PAUSE = 3600
_BEHIND = "s behind"

T = TypeVar("T")


def _each(urls: Sequence[str], name: str, read: Callable[[str], T]) -> list[T]:
    if len(urls) > _MAX_REPLICAS:
        raise CleanupError(f"{name}: the list has {len(urls)} URLs, and the limit is {_MAX_REPLICAS}. Give fewer URLs.")
    results = []
    for number, url in enumerate(urls, 1):
        try:
            results.append(read(url or ""))
        except CleanupError as error:
            raise CleanupError(f"{name}, entry {number}: {str(error).rstrip('.')}.") from None
    return results


def _seconds(text: str, name: str) -> float:
    if number := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*s?", text.strip()):
        return float(number[1])
    try:
        return parse_budget(text, name).total_seconds()
    except CleanupError:
        raise CleanupError(
            f"{name}: cannot read {text!r}. Give seconds, such as 5 or 1.5, or a time such as 2min."
        ) from None


REPLICA_URLS = Option(
    "replica_urls",
    "list",
    elements="str",
    role=(
        "The URLs of database replicas to watch. The archive, the history trim and both purges pause while any of "
        "these replicas is too far behind, is stopped or cannot be read."
    ),
    check=partial(_each, read=check_form),
    no_log=True,
)
THROTTLE = (
    REPLICA_URLS,
    Option(
        "max_replica_lag",
        "str",
        "5s",
        "How far a replica may be behind before the work pauses. The default is 5 seconds.",
        check=_seconds,
    ),
    Option(
        "max_threads_running",
        "int",
        0,
        "The archive, the history trim and both purges pause while C(Threads_running) on their database server is "
        "above this number. V(0) means no limit.",
        check=between(0, 1_000_000),
    ),
)


def trouble(channels: Sequence[Record], max_lag: float) -> str | None:
    """Return what is wrong with a replica, or None. `channels` are its status rows, one for each source."""
    if not channels:
        return "replicates from no server"
    for channel in channels:
        status = {name.replace("Replica_", "Slave_").replace("_Source", "_Master"): channel[name] for name in channel}
        lag = status["Seconds_Behind_Master"]
        # A replica that has lost its source still reports a lag of 0 seconds for a while.
        if lag is None or {status["Slave_IO_Running"], status["Slave_SQL_Running"]} != {"Yes"}:
            return "is stopped"
        if lag > max_lag:
            return f"is {lag} {_BEHIND}, and {named('max_replica_lag')} is {max_lag:g} s"
    return None


class _Replica:
    def __init__(self, arguments: ConnectArguments) -> None:
        address = arguments.get("unix_socket") or f"{arguments.get('host', 'localhost')}:{arguments.get('port', 3306)}"
        self.label = f"Replica {address}"
        # Select no database, because this user may only have the right to read the replica's status.
        self._arguments = {name: value for name, value in arguments.items() if name != "database"}
        self._session: Session | None = None

    def trouble(self, max_lag: float) -> str | None:
        try:
            self._session = self._session or Session(self.label, self._arguments, _REPLICA_TIMEOUT)
            return trouble(self._session.records(self._session.replica_status), max_lag)
        except DatabaseError as error:
            self.close()
            return f"cannot be read: {str(error).removeprefix(f'{self.label}: ').rstrip('.')}"

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None


class Throttle:
    """Decides when to pause. It is safe to share between threads. A `max_threads` of 0 means no limit.

    With no time limit, it gives up on a stopped or unreadable replica after `timeout`, and on any pause after an hour.
    """

    def __init__(
        self, replicas: Sequence[ConnectArguments], max_lag: float, max_threads: int, timeout: float = 0
    ) -> None:
        self._timeout = timeout
        self._given_up: str | None = None
        self._replicas = [_Replica(arguments) for arguments in replicas]
        self._max_lag = max_lag
        self._max_threads = max_threads
        self._behind: tuple[str, str] | None = None
        self._next_look = 0.0
        self._lock = threading.Lock()

    def wait(self, *databases: Database) -> None:
        """Wait until the replicas have caught up and these databases are not busy. Call this before a write."""
        began = last_sign_of_life = time.monotonic()
        with BUDGET.pausing() as pause:
            while obstacle := (behind := self._replica_behind()) or self._busy(databases):
                moment = time.monotonic()
                if not behind or _BEHIND in behind[1]:
                    last_sign_of_life = moment
                if not BUDGET.limited and (
                    moment - last_sign_of_life > self._timeout or moment - began > _LONGEST_PAUSE
                ):
                    self._given_up = self._given_up or (
                        f"The work stopped after a pause of {moment - began:.0f} s: {' '.join(obstacle)}. Fix that, "
                        "and run again. To wait longer, set a time limit."
                    )
                if self._given_up:
                    raise CleanupError(self._given_up)
                pause(*obstacle, _POLL_SECONDS)

    def preview(self) -> list[str]:
        """Return a warning if a replica would pause a real run. Check mode writes nothing, so it never pauses."""
        behind = self._replica_behind()
        return [f"A run would pause now: {' '.join(behind)}."] if behind else []

    def close(self) -> None:
        for replica in self._replicas:
            replica.close()

    def _replica_behind(self) -> tuple[str, str] | None:
        with self._lock:
            if time.monotonic() >= self._next_look:
                troubles = ((replica.label, replica.trouble(self._max_lag)) for replica in self._replicas)
                self._behind = next(((label, why) for label, why in troubles if why), None)
                self._next_look = time.monotonic() + _POLL_SECONDS
            return self._behind

    def _busy(self, databases: Sequence[Database]) -> tuple[str, str] | None:
        if self._max_threads:
            for db in {db.server: db for db in reversed(databases)}.values():
                running = int(db.rows("SHOW GLOBAL STATUS LIKE 'Threads_running'")[0][1])
                if running > self._max_threads:
                    limit = f"{named('max_threads_running')} is {self._max_threads}"
                    return f"{db.label}'s server", f"has {running} threads running, and {limit}"
        return None


@contextmanager
def throttling(options: Options, parameters: Mapping[str, str], timeout: float) -> Iterator[Throttle]:
    """Yield a Throttle. It never pauses if the module lacks these options. `parameters` are set in every URL."""
    urls, lag, threads = (options.values.get(option.name) for option in THROTTLE)
    replicas = _each(urls or (), named("replica_urls"), lambda url: connect_arguments(url, parameters))
    max_lag = _seconds(lag or "0", named("max_replica_lag"))
    throttle = Throttle(replicas, max_lag, threads or 0, timeout)
    try:
        yield throttle
    finally:
        throttle.close()
