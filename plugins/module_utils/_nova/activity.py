"""The one rule for whether Nova is still at work on a live server. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from .._base.times import now
from .._db.deployment import CELL0_UUID
from .._db.session import Row
from .instance import Instance

# An action never finishes if its compute service dies, so after this time it counts as abandoned.
ABANDONED_AFTER = timedelta(hours=1)

# A snapshot or a move of a large disk can take hours, and may not update the server's row during that time.
STUCK_AFTER = timedelta(days=1)

DELETES = ("delete", "forceDelete")


@dataclass(frozen=True)
class ServerAction:
    name: str
    requested: datetime
    began: datetime | None
    """When a compute host started to work on the action."""
    ended: datetime | None

    @property
    def in_flight(self) -> bool:
        return not self.ended and now() - self.requested < ABANDONED_AFTER


def end_of(events: Sequence[Row]) -> datetime | None:
    """Return when an action ended, or None. Each event is a name, a start and an end.

    After a reschedule two events have the same name, and Nova writes both of their ends into one of them.
    """
    ends = [(name, end) for name, _start, end in events if end]
    for name, start, end in events:
        if not (end or any(name == other and start and start <= later for other, later in ends)):
            return None
    return max((end for _name, end in ends), default=None)


def mid_resize(instance: Instance) -> bool:
    """Return whether the server is in a resize.

    It then correctly has two of everything, until the resize is confirmed.
    """
    copies = [cell for cell in instance.live_cells if cell.uuid != CELL0_UUID]  # nothing is ever resized into cell0
    return bool(instance.row and (instance.row.vm_state == "resized" or instance.row.hidden or len(copies) > 1))


class Activity(NamedTuple):
    task: str | None = None
    updated: datetime | None = None
    """When the server's row last changed."""
    moves: Sequence[datetime | None] = ()
    """When each migration that has not ended last changed."""
    actions: Sequence[str] = ()
    """The actions that are in flight. Attaching and detaching set no task state, and show only here."""

    @classmethod
    def of(cls, instance: Instance, moves: Sequence[datetime | None], actions: Sequence[ServerAction] = ()) -> Activity:
        if not (row := instance.row):
            return cls("building")
        task = (
            "building"
            if row.vm_state == "building"
            else row.task_state or ("resizing" if mid_resize(instance) else None)
        )
        return cls(task, row.updated_at, moves, [action.name for action in actions if action.in_flight])

    @property
    def busy_with(self) -> str | None:
        """What Nova is doing. A task or a migration that has not changed for a long time does not count."""
        if self.task and not (self.updated and now() - self.updated > STUCK_AFTER):
            return self.task
        if any(changed and now() - changed < ABANDONED_AFTER for changed in self.moves):
            return "migrating"
        return next(iter(self.actions), None)
