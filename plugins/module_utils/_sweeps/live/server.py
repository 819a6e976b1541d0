"""A snapshot of a live server's rows. It does no I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ..._base.result import Values
from ..._base.times import now
from ..._db.deployment import Cell
from ..._nova.activity import Activity
from ..._nova.evacuations import LostEvacuation
from ..._nova.migrations import Moves

OFFLOADED = "shelved_offloaded"


class State(NamedTuple):
    deleted: int
    host: str | None
    node: str | None
    vm_state: str | None
    task_state: str | None
    locked: int


class LastAction(NamedTuple):
    id: int
    name: str
    began: datetime | None


class Mark(NamedTuple):
    """The values that show whether a server has changed. Every action of a user changes at least one of them."""

    state: State
    action: LastAction | None
    """The server's last action."""
    moves: Moves


class Edit(NamedTuple):
    """An edit of one row. `expected` has the values that the row must still hold, and `new` the values to set."""

    id: int | None
    """None adds a row."""
    expected: Values
    new: Values
    """If this is empty, the row is deleted."""


Edits = Mapping[str, Sequence[Edit]]
"""The edits of one transaction, by table."""
NO_EDITS: Edits = {}


def stamped(**new: object) -> Values:
    return {**new, "updated_at": now().replace(microsecond=0)}


@dataclass(frozen=True)
class Server:
    uuid: str
    cell: Cell
    id: int
    owner: dict[str, str]
    """The server's project_id and user_id."""
    launched: datetime | None
    """When the server was last launched, as by a build, a resize or an unshelve."""
    running: bool
    """Whether the guest is running, according to the power state that its host last reported."""
    updated: datetime | None
    mark: Mark
    unfinished: Sequence[str] = ()
    """The actions of the last hour that have not ended."""
    lost_evacuations: Sequence[LostEvacuation] = ()
    bare_metal: bool = False
    """Whether Ironic has the server. It can then be neither migrated nor evacuated."""
    reboot_drops_attachments: bool = True

    @property
    def state(self) -> State:
        return self.mark.state

    @property
    def host(self) -> str | None:
        return self.state.host

    @property
    def moves(self) -> Moves:
        return self.mark.moves

    @property
    def offloaded(self) -> bool:
        """Return whether the server is shelved offloaded and has no host, so that it has no guest."""
        return self.state.vm_state == OFFLOADED and not self.host

    @property
    def last_action(self) -> str | None:
        return self.mark.action.name if self.mark.action else None

    @property
    def task(self) -> str | None:
        return "building" if self.state.vm_state == "building" else self.state.task_state

    @property
    def quiet_since(self) -> datetime | None:
        dates = (self.updated, self.mark.action and self.mark.action.began, *(move.changed for move in self.moves.all))
        return max(filter(None, dates), default=None)

    def edit(self, **new: object) -> Edit:
        """Return an edit of the server's own row. Every edit is made only if its state is unchanged."""
        return Edit(self.id, {"deleted": 0}, stamped(**new))

    @property
    def at_work(self) -> bool:
        """Return whether Nova may still be working on the server. Its records can then disagree without a fault.

        Other open migrations do not count, because to find those that Nova has abandoned is the job of a repair. Nor
        does the action of a task that is stuck.
        """
        arriving = [move.changed for move in self.moves.arriving(self.host)]
        activity = Activity(self.task, self.updated, arriving, () if self.task else self.unfinished)
        return self.state.vm_state == "resized" or bool(activity.busy_with)
