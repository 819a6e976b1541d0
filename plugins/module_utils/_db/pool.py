"""A deployment's connection pool. Databases on one server share connections, so many cells need only a few."""

from __future__ import annotations

import threading
from collections import Counter

from .errors import CrowdedError
from .session import Session
from .url import ConnectArguments

# Up to this many connections to a server, each database has its own. That saves a round trip to switch databases.
_UNSHARED = 8


class Pool:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._idle: list[Session] = []
        self._open: Counter[str] = Counter()
        self._unshared = _UNSHARED
        self._lock = threading.Lock()

    @property
    def crowded(self) -> bool:
        """Whether a database server has refused a connection."""
        return self._unshared < _UNSHARED

    def take(self, label: str, arguments: ConnectArguments, server: str | None) -> Session:
        """Return an idle session, or a new one.

        `server` comes from an earlier session of this database. A proxy may route by database name, so only a session
        can tell which server it reached.
        """
        database = arguments.get("database")
        with self._lock:
            session = next((one for one in reversed(self._idle) if one.label == label), None)
            idle = [one for one in reversed(self._idle) if one.server == server]
            if idle and not session and database and self._open[idle[0].server] >= self._unshared:
                session = idle[-1]
            if session:
                self._idle.remove(session)
        if not session:
            return self._connect(label, arguments)
        try:
            session.use(label, database)
        except Exception:
            self.drop(session)
            raise
        return session

    def give_back(self, session: Session) -> None:
        with self._lock:
            self._idle.append(session)

    def trim(self, server: str) -> None:
        """Close the spare idle sessions. Call this after a database's first session, which is always a new one."""
        with self._lock:
            spare = [one for one in self._idle if one.server == server][: max(0, self._open[server] - self._unshared)]
            for session in spare:
                self._idle.remove(session)
                self._open[server] -= 1
        for session in spare:
            session.close()

    def drop(self, session: Session) -> None:
        with self._lock:
            self._open[session.server] -= 1
        session.close()

    def close(self, most: int | None = None) -> None:
        """Close up to `most` idle sessions, the oldest first."""
        with self._lock:
            closing = self._idle[:most]
            del self._idle[:most]
        for session in closing:
            self.drop(session)

    def _connect(self, label: str, arguments: ConnectArguments) -> Session:
        try:
            session = Session(label, arguments, self.timeout)
        except CrowdedError:
            # Free a connection for the caller's next attempt, and share connections from now on.
            self._unshared = 1
            self.close(1)
            raise
        with self._lock:
            self._open[session.server] += 1
        return session
