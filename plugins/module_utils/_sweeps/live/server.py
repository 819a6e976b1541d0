"""A snapshot of a live server's rows, and writes that are made only if those rows have not changed since."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ..._base.result import Values
from ..._base.times import now
from ..._db import by_id
from ..._db.deployment import Cell
from ..._db.session import Row, Session, quote
from ..._engine.fix import OvertakenError
from ..._nova.census import CellRow
from ..._nova.evacuations import LostEvacuation, lost_evacuations_of
from ..._nova.history import ABANDONED_AFTER, STUCK_AFTER, end_of
from ..._nova.migrations import Move, Moves, select_moves

OFFLOADED = "shelved_offloaded"
OVERTAKEN = (
    "Someone has just started an action on the server, or changed its records, so the repair has stopped. The next run "
    "will check the server again."
)
# These actions set no task state. They also have no event until a host starts to work on them.
_TASKLESS = (
    "attach_volume",
    "detach_volume",
    "swap_volume",
    "extend_volume",
    "attach_interface",
    "detach_interface",
    "refresh_volume_attachment",
)
_STATE = "COALESCE(deleted, 0), host, node, vm_state, task_state, COALESCE(locked, 0) OR locked_by IS NOT NULL"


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

    id: int
    expected: Values
    new: Values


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

    @classmethod
    def read(cls, uuid: str, row: CellRow) -> Server | None:
        found = row.cell.db.rows(
            "SELECT id, project_id, user_id, launched_at, power_state <=> 1, "
            "COALESCE(updated_at, created_at) FROM instances WHERE uuid = %s",
            [uuid],
        )
        mark = _mark(row.cell, uuid, row.cell.db.rows)
        if not found or mark.state.deleted:
            return None
        id_, project, user, launched, running, updated = found[0]
        owner = {"project_id": project, "user_id": user}
        return cls(uuid, row.cell, id_, owner, launched, bool(running), updated, mark)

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

    @cached_property
    def at_work(self) -> bool:
        """Return whether Nova may still be working on the server. Its records can then disagree without a fault."""
        if self.state.vm_state == "resized" or self.moves.finishing(self.host):
            return True
        if self.task:
            return not self.updated or now() - self.updated <= STUCK_AFTER
        events = defaultdict(list)
        for action, *event in self.cell.db.rows(
            "SELECT a.id, e.event, e.start_time, e.finish_time FROM instance_actions a "
            "LEFT JOIN instance_actions_events e ON e.action_id = a.id WHERE a.instance_uuid = %s "
            "AND a.start_time > %s AND (e.id IS NOT NULL OR (a.action IN %s AND a.finish_time IS NULL))",
            [self.uuid, now() - ABANDONED_AFTER, _TASKLESS],
        ):
            events[action].append(tuple(event))
        return not all(map(end_of, events.values()))

    @cached_property
    def lost_evacuations(self) -> list[LostEvacuation]:
        return lost_evacuations_of(self.cell, self.uuid)

    @property
    def bare_metal(self) -> bool:
        """Return whether Ironic has the server. It can then be neither migrated nor evacuated."""
        select = "SELECT 1 FROM compute_nodes WHERE hypervisor_hostname = %s AND LOWER(hypervisor_type) = 'ironic'"
        return bool(self.cell.db.rows(select, [self.state.node]))

    def mark_now(self) -> Mark:
        return _mark(self.cell, self.uuid, self.cell.db.rows)

    def unchanged(self) -> bool:
        return self.mark_now() == self.mark

    def require_unchanged(self) -> None:
        if not self.unchanged():
            raise OvertakenError(OVERTAKEN)

    def edit(self, table: str, edits: Sequence[Edit]) -> None:
        """Make all of the edits or none of them.

        The server's row is locked meanwhile, so no task can start between the check and the write.
        """

        def work(session: Session) -> bool:
            session.rows(f"SELECT id FROM {by_id.rows('instances', f'({self.id})')} FOR UPDATE")
            for id_, expected, _new in edits:
                columns = ", ".join(map(quote, expected))
                found = session.rows(f"SELECT {columns} FROM {by_id.rows(table, f'({id_})')} FOR UPDATE")
                if list(map(tuple, found)) != [tuple(expected.values())]:
                    return False
            if _mark(self.cell, self.uuid, session.rows) != self.mark:
                return False
            for id_, _expected, new in edits:
                assignments = ", ".join(f"{quote(name)} = %s" for name in new)
                session.execute(by_id.update(table, f"({id_})", assignments), list(new.values()))
            return True

        if not self.cell.db.transaction(work, ["instances", table]):
            raise OvertakenError(OVERTAKEN)


def _mark(cell: Cell, uuid: str, query: Callable[[str, Sequence[object]], Sequence[Row]]) -> Mark:
    # Read the state last. An action that starts between these reads then shows as a task now, or as a change in the
    # next check.
    actions = query(
        "SELECT id, action, start_time FROM instance_actions WHERE instance_uuid = %s ORDER BY id DESC LIMIT 1", [uuid]
    )
    moves = Moves(tuple(Move(*row) for row in query(f"{select_moves(cell)} instance_uuid = %s ORDER BY id", [uuid])))
    states = query(f"SELECT {_STATE} FROM instances WHERE uuid = %s", [uuid])
    state = State(*states[0]) if states else State(1, None, None, None, None, 0)
    return Mark(state, LastAction(*actions[0]) if actions else None, moves)
