"""Reads what Nova recorded about instances: their actions, and rows that may have moved to a shadow table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from .._base.times import now
from .._db.deployment import CELL0_UUID, Cell
from .._db.session import Row
from .census import ALIVE, Instance

# An action never finishes if its compute service dies, so after this time it counts as abandoned.
ABANDONED_AFTER = timedelta(hours=1)
# A snapshot or a move of a large disk can take hours, and may not update the server's row during that time.
STUCK_AFTER = timedelta(days=1)
ENDED_MIGRATIONS = ("cancelled", "completed", "confirmed", "done", "error", "failed", "reverted")
EVIDENCE = frozenset(
    (
        "create",
        "delete",
        "forceDelete",
        "attach_interface",
        "detach_interface",
        "attach_volume",
        "detach_volume",
        "swap_volume",
        "unshelve",
    )
)
"""The actions that sweeps read. The history trim keeps them."""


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


def lookup(
    cell: Cell, table: str, column: str, columns: str, wanted: Collection[object], *, shadow: bool
) -> Iterator[Row]:
    """Yield the rows whose `column` is in `wanted`. Each row starts with that column.

    The main table is read first, so that a row is not missed if it is archived between the two reads.
    """
    yield from cell.db.rows_for(f"SELECT {column}, {columns} FROM {table} WHERE {column} IN %s", wanted)
    if shadow:
        yield from cell.db.scan_for(columns, f"shadow_{table}", column, wanted)


def rows_of(instances: Iterable[Instance], table: str, columns: str) -> dict[str, list[Row]]:
    """Return each instance's rows from its own cell.

    Ask for all at once: deleted instances cost a shadow table scan.
    """
    rows = defaultdict(list)
    for cell, uuids, shadow in _by_cell(instances):
        for uuid, *values in dict.fromkeys(lookup(cell, table, "instance_uuid", columns, uuids, shadow=shadow)):
            rows[uuid.lower()].append(tuple(values))
    return rows


def actions_of(instances: Iterable[Instance], names: Collection[str]) -> dict[str, list[ServerAction]]:
    if not EVIDENCE.issuperset(names):
        raise ValueError("Add the action to EVIDENCE. Otherwise the history trim archives it, and sweeps miss it.")
    actions = defaultdict(list)
    for cell, uuids, shadow in _by_cell(instances):
        found = lookup(cell, "instance_actions", "instance_uuid", "id, action, start_time", uuids, shadow=shadow)
        wanted = {row[1]: row for row in found if row[2] in names and row[3]}
        events = defaultdict(list)
        columns = "event, start_time, finish_time"
        for id_, *event in lookup(cell, "instance_actions_events", "action_id", columns, wanted, shadow=shadow):
            events[id_].append(tuple(event))
        for uuid, id_, name, requested in wanted.values():
            starts = [start for event, start, _finish in events[id_] if start and (event or "").startswith("compute_")]
            actions[uuid.lower()].append(ServerAction(name, requested, min(starts, default=None), end_of(events[id_])))
    return actions


def end_of(events: Sequence[Row]) -> datetime | None:
    """Return when an action ended, or None. Each event is a name, a start and an end.

    After a reschedule two events have the same name, and Nova writes both of their ends into one of them.
    """
    ends = [(name, end) for name, _start, end in events if end]
    for name, start, end in events:
        if not (end or any(name == other and start and start <= later for other, later in ends)):
            return None
    return max((end for _name, end in ends), default=None)


def launches_of(instances: Iterable[Instance]) -> dict[str, datetime | None]:
    """Return when each instance was last launched, for the instances that are still in the main table."""
    launches: dict[str, datetime | None] = {}
    for cell, uuids, _dead in _by_cell(instances):
        launches.update(cell.db.rows_for("SELECT LOWER(uuid), launched_at FROM instances WHERE uuid IN %s", uuids))
    return launches


def mid_resize(instance: Instance) -> bool:
    """Return whether the server is in a resize.

    It then correctly has two of everything, until the resize is confirmed.
    """
    copies = [cell for cell in instance.live_cells if cell.uuid != CELL0_UUID]  # nothing is ever resized into cell0
    return bool(instance.row and (instance.row.vm_state == "resized" or instance.row.hidden or len(copies) > 1))


def busy_with(instance: Instance, action_names: Collection[str] = ()) -> str | None:
    """Return the operation that a live instance is busy with, or None.

    A state or a migration that has not changed for a long time does not count. Attaching and detaching set no task
    state, so name those actions in `action_names`.
    """
    row = instance.row
    if not row:
        return "building"
    state = "building" if row.vm_state == "building" else row.task_state or (mid_resize(instance) and "resizing")
    if state and not (row.updated_at and now() - row.updated_at > STUCK_AFTER):
        return state
    for status, changed in rows_of([instance], "migrations", "status, COALESCE(updated_at, created_at)")[instance.uuid]:
        if status not in ENDED_MIGRATIONS and changed and now() - changed < ABANDONED_AFTER:
            return "migrating"
    actions = actions_of([instance], action_names)[instance.uuid] if action_names else []
    return next((action.name for action in actions if action.in_flight), None)


def _by_cell(instances: Iterable[Instance]) -> Iterator[tuple[Cell, set[str], bool]]:
    groups = defaultdict(set)
    for instance in instances:
        if instance.row:
            groups[instance.row.cell, instance.state not in ALIVE].add(instance.uuid)
    for (cell, dead), uuids in groups.items():
        yield cell, uuids, dead
