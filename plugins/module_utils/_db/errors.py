"""Classifies database errors by what the caller can do about them."""

from __future__ import annotations

from .._base.errors import CleanupError
from .._base.naming import named


class DatabaseError(CleanupError):
    """A database error. Unless a subclass says otherwise, neither a retry nor a smaller batch would help."""


class LostError(DatabaseError):
    """The connection dropped or the node refuses queries; another connection may work."""


class CrowdedError(LostError):
    """The database server or this user has reached the connection limit."""


class SilentError(DatabaseError):
    """The database server did not answer in time."""


class ConflictError(DatabaseError):
    """A deadlock or a Galera certification conflict. A retry of the same work may succeed."""


class RowError(DatabaseError):
    """One of the rows causes the error. The work may succeed without that row."""


class DuplicateError(RowError):
    """Another row already has this key."""


class ReferencedError(RowError):
    """A foreign key forbids the change."""


class UnfitError(RowError):
    """A value does not fit its column."""


class LockedError(RowError):
    """Another session held a lock for too long."""


class TooLargeError(RowError):
    """A packet, write set or binary log cache would overflow."""


_CODES: dict[type[DatabaseError], tuple[int, ...]] = {
    # 0 means that PyMySQL's connection is closed. Codes from 9001 up are ProxySQL's: it has lost its backend, or the
    # connection is tied to another backend.
    LostError: (0, 1047, 1053, 1158, 1159, 1160, 1161, 1927, 2002, 2003, 2006, 2013, 2014, 4031, 9001, 9002, 9006),
    CrowdedError: (1040, 1203, 1226),
    ConflictError: (1020, 1180, 1213, 1317),
    DuplicateError: (1062,),
    ReferencedError: (1451, 1452),
    LockedError: (1205,),
    TooLargeError: (1153, 1197, 1206),
    UnfitError: (1048, 1264, 1265, 1366, 1406),
    RowError: (1292, 1644),
}
_SWEEPS = {code: kind for kind, codes in _CODES.items() for code in codes}
_READ_ONLY = (1290, 1792, 1836)
# Galera reports a write set that is too large under general error codes, so we must match the text.
_WRITE_SET = ("wsrep_max_ws", "writeset size", "write set size", "message too long")


def classify(label: str, code: int, text: str) -> DatabaseError:
    kind = _SWEEPS.get(code, DatabaseError)
    if any(words in text.lower() for words in _WRITE_SET):
        kind = TooLargeError
    elif kind is LostError and "timed out" in text:
        kind, text = SilentError, f"no answer within {named('database_timeout')}: {text}"
    elif code in _READ_ONLY:
        text = f"it is read-only: {text}"
    return kind(f"{label}: {text or 'the connection was closed'} (error {code}).")
