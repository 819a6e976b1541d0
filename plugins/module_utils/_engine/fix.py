"""How a finding is fixed, and what the journal records about the fix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._base.reasons import Code
from .._base.result import Values
from .._db.deployment import Deployment
from .._db.errors import RowError
from .._db.rows import API, RowChange, swap

REPAIR = "repair"
"""This key in a change's `remote` marks the repair of a live server. Undo never reverses such a repair."""


class Change(NamedTuple):
    """What the journal records before a change: database rows, or the state that another service reported."""

    rows: Sequence[RowChange] = ()
    remote: Values | None = None


class Stage(NamedTuple):
    """A write that follows a fix's first write. Stopping before any stage must leave the target no worse off."""

    apply: Callable[[], None]
    unfinished: str
    """Tells the operator what state things are in if this stage fails."""


class Fix(NamedTuple):
    changes: Callable[[], Sequence[Change]]
    """Returns one change for each finding."""
    apply: Callable[[], bool]
    """Makes the first write. Returns False, and writes nothing, if the rows have changed since they were read."""
    stages: Sequence[Stage] = ()


class ForbiddenError(Exception):
    """This write is not allowed, so it was not made. The message says what the operator can do."""

    code = Code.FORBIDDEN


class OvertakenError(Exception):
    """Someone else has begun to change the target, so this stage was not run. The message says what happened."""

    code = Code.CHANGED


def remote_fix(before: Values, write: Callable[[], None], *stages: Stage) -> Fix:
    def apply() -> bool:
        write()  # raises if the service refuses
        return True

    return Fix(lambda: [Change(remote=before)], apply, stages)


def row_fix(deployment: Deployment, server: str, change: RowChange) -> Fix:
    """Return a fix that changes one row of this server, only if the row is still as it was read."""
    if change.owner.strip().lower() != server:
        raise RowError(
            f"The row in {change.table} belongs to {change.owner}, and not to this server. It is left alone."
        )
    db = deployment.api if change.database == API else next(c.db for c in deployment.cells if c.uuid == change.database)
    return Fix(lambda: [Change(rows=[change])], lambda: swap(db, [change]))
