"""How a finding is fixed, and what the journal keeps of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._db.deployment import Cell, Deployment
from .._db.rows import API, Record, RowChange, swap

REPAIR = "repair"
"""In a change's `remote`, this key marks the repair of a live server. Undo never reverses one."""


class Change(NamedTuple):
    """A before-image for the journal: database rows, or what another service showed."""

    rows: Sequence[RowChange] = ()
    remote: Mapping[str, Any] | None = None


class Stage(NamedTuple):
    """A write that follows a fix's first. A fix that stops before it must leave the subject no worse."""

    apply: Callable[[], None]
    unfinished: str
    """How things stand if it fails."""


class Fix(NamedTuple):
    changes: Callable[[], Sequence[Change]]
    """One for each finding."""
    apply: Callable[[], bool]
    """The first write. False if the rows are no longer as they were read, so that nothing was written."""
    stages: Sequence[Stage] = ()


class ForbiddenError(Exception):
    """This write is not allowed, and was not made. The text says what a person can do."""

    code = "forbidden"


class OvertakenError(Exception):
    """Someone else has begun to change the subject, so this stage was not made. The text says what happened."""

    code = "changed"


def remote_fix(before: Mapping[str, Any], write: Callable[[], None], *stages: Stage) -> Fix:
    def apply() -> bool:
        write()  # a service's refusal is an error
        return True

    return Fix(lambda: [Change(remote=before)], apply, stages)


def row_fix(deployment: Deployment, cell: Cell | None, table: str, before: Record | None, after: Record | None) -> Fix:
    """Compare and swap one row in a cell, or in the API database."""
    change = RowChange(cell.uuid if cell else API, table, before, after)
    db = cell.db if cell else deployment.api
    return Fix(lambda: [Change(rows=[change])], lambda: swap(db, [change]))
