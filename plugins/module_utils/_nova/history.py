"""Reads what Nova recorded about instances: their actions, and rows that may have moved to a shadow table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from .._db.deployment import Cell
from .._db.session import Row
from .activity import Activity, ServerAction, end_of
from .instance import ALIVE, Instance
from .migrations import ENDED_MIGRATIONS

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
        "shelve",
        "shelveOffload",
        "unshelve",
        "evacuate",
        "rebuild",
        "resize",
        "migrate",
        "confirmResize",
        "revertResize",
        "resetState",
        "restore",
        "rescue",
        "unrescue",
    )
)
"""The actions that sweeps read. The history trim keeps them."""


def select_moves(cell: Cell, *, deleted_too: bool = False) -> str:
    """Return a query for the fields of a Move. The query ends in AND, so the caller must add a condition."""
    return (
        f"SELECT id, {cell.schema.column_or('migrations', 'uuid', 'NULL')}, LOWER(instance_uuid), migration_type, "
        "status, source_compute, dest_compute, source_node, dest_node, COALESCE(updated_at, created_at), "
        f"created_at FROM migrations WHERE {'TRUE' if deleted_too else 'NOT COALESCE(deleted, 0)'} AND"
    )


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


def launches_of(instances: Iterable[Instance]) -> dict[str, datetime | None]:
    """Return when each instance was last launched, for the instances that are still in the main table."""
    launches: dict[str, datetime | None] = {}
    for cell, uuids, _dead in _by_cell(instances):
        launches.update(cell.db.rows_for("SELECT LOWER(uuid), launched_at FROM instances WHERE uuid IN %s", uuids))
    return launches


def activity_of(instance: Instance, action_names: Collection[str] = ()) -> Activity:
    """Read what Nova is doing with a live instance. Only the actions with these names count."""
    moves = rows_of([instance], "migrations", "status, COALESCE(updated_at, created_at)")[instance.uuid]
    actions = actions_of([instance], action_names)[instance.uuid] if action_names else []
    return Activity.of(instance, [changed for status, changed in moves if status not in ENDED_MIGRATIONS], actions)


def _by_cell(instances: Iterable[Instance]) -> Iterator[tuple[Cell, set[str], bool]]:
    groups = defaultdict(set)
    for instance in instances:
        if instance.row:
            groups[instance.row.cell, instance.state not in ALIVE].add(instance.uuid)
    for (cell, dead), uuids in groups.items():
        yield cell, uuids, dead
