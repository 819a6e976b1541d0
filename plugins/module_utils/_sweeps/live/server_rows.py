"""Reads a live server's rows, and writes only if those rows have not changed since."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..._base.times import now
from ..._db import by_id
from ..._db.deployment import Cell
from ..._db.session import Row, Session, quote
from ..._engine.fix import OvertakenError
from ..._nova.activity import ABANDONED_AFTER, end_of
from ..._nova.evacuations import lost_evacuations_of
from ..._nova.history import select_moves
from ..._nova.instance import CellRow
from ..._nova.migrations import Move, Moves
from .actions import Act, Event, Timeline
from .block_devices import BLOCK_DEVICES, BlockDevice
from .extra import Extra
from .rules import OVERTAKEN
from .server import Edit, Edits, LastAction, Mark, Server, State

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


def read_server(uuid: str, row: CellRow) -> Server | None:
    cell = row.cell
    found = cell.db.rows(
        "SELECT id, project_id, user_id, launched_at, power_state <=> 1, "
        "COALESCE(updated_at, created_at) FROM instances WHERE uuid = %s",
        [uuid],
    )
    mark = _mark(cell, uuid, cell.db.rows)
    if not found or mark.state.deleted:
        return None
    id_, project, user, launched, running, updated = found[0]
    ironic = "SELECT 1 FROM compute_nodes WHERE hypervisor_hostname = %s AND LOWER(hypervisor_type) = 'ironic'"
    return Server(
        uuid,
        cell,
        id_,
        {"project_id": project, "user_id": user},
        launched,
        bool(running),
        updated,
        mark,
        unfinished=_unfinished_actions(cell, uuid),
        lost_evacuations=lost_evacuations_of(cell, uuid),
        bare_metal=bool(cell.db.rows(ironic, [mark.state.node])),
        reboot_drops_attachments=reboot_drops_attachments(cell),
    )


def _unfinished_actions(cell: Cell, uuid: str) -> list[str]:
    events = defaultdict(list)
    for id_, name, *event in cell.db.rows(
        "SELECT a.id, a.action, e.event, e.start_time, e.finish_time FROM instance_actions a "
        "LEFT JOIN instance_actions_events e ON e.action_id = a.id WHERE a.instance_uuid = %s "
        "AND a.start_time > %s AND (e.id IS NOT NULL OR (a.action IN %s AND a.finish_time IS NULL))",
        [uuid, now() - ABANDONED_AFTER, _TASKLESS],
    ):
        events[id_, name].append(tuple(event))
    return [str(name) for (_id, name), its_own in events.items() if not end_of(its_own)]


def attachment_column(cell: Cell) -> str:
    return cell.schema.column_or(BLOCK_DEVICES, "attachment_id", "NULL")


def reboot_drops_attachments(cell: Cell) -> bool:
    """Return whether a reboot deletes each attachment that no mapping names.

    Nova 28 began to do that, and the same release added the column that is checked here.
    """
    return cell.schema.has("instances", "compute_id")


def block_devices_of(server: Server) -> list[BlockDevice]:
    rows = server.cell.db.rows(
        f"SELECT id, LOWER(volume_id), {attachment_column(server.cell)}, connection_info, boot_index <=> 0, "
        f"created_at, COALESCE(updated_at, created_at), delete_on_termination <=> 1 FROM {BLOCK_DEVICES} "
        "WHERE instance_uuid = %s AND volume_id IS NOT NULL AND deleted = 0 ORDER BY id",
        [server.uuid],
    )
    return [BlockDevice(*row) for row in rows]


def mark_now(server: Server) -> Mark:
    return _mark(server.cell, server.uuid, server.cell.db.rows)


def unchanged(server: Server) -> bool:
    return mark_now(server) == server.mark


def require_unchanged(server: Server) -> None:
    if not unchanged(server):
        raise OvertakenError(OVERTAKEN)


def edit_rows(server: Server, edits: Edits) -> Server:
    """Make all of the edits or none of them, and return the server as it then is.

    The server's row is locked meanwhile, so no task can start between the check and the write.
    """
    every = [(table, edit) for table, some in edits.items() for edit in some]

    def work(session: Session) -> Mark | None:
        session.rows(f"SELECT id FROM {by_id.rows('instances', f'({server.id})')} FOR UPDATE")
        for table, (id_, expected, _new) in (pair for pair in every if pair[1].id is not None):
            columns = ", ".join(map(quote, expected))
            found = session.rows(f"SELECT {columns} FROM {by_id.rows(table, f'({id_})')} FOR UPDATE")
            if list(map(tuple, found)) != [tuple(expected.values())]:
                return None
        if _mark(server.cell, server.uuid, session.rows) != server.mark:
            return None
        for table, edit in every:
            session.execute(_statement(table, edit), list(edit.new.values()))
        return _mark(server.cell, server.uuid, session.rows)

    if not (mark := server.cell.db.transaction(work, list({"instances", *edits}))):
        raise OvertakenError(OVERTAKEN)
    return replace(server, mark=mark)


def _statement(table: str, edit: Edit) -> str:
    assignments = ", ".join(f"{quote(name)} = %s" for name in edit.new)
    if edit.id is None:
        return f"INSERT INTO {quote(table)} SET {assignments}"
    return by_id.update(table, f"({edit.id})", assignments) if edit.new else by_id.delete(table, f"({edit.id})")


def history_of(server: Server) -> Timeline:
    events: dict[Row, list[Event]] = {}
    for *act, event, ended, result in server.cell.db.rows(
        "SELECT a.id, a.action, COALESCE(a.start_time, a.created_at), e.event, e.finish_time, e.result "
        "FROM instance_actions a LEFT JOIN instance_actions_events e ON e.action_id = a.id "
        # A move between cells copies the actions in reverse, so the ids alone do not give their order.
        "WHERE a.instance_uuid = %s ORDER BY a.created_at, a.id, e.id",
        [server.uuid],
    ):
        events.setdefault(tuple(act), []).extend([Event(event, ended, result)] if event else ())
    return Timeline([Act(name, began, its_own) for (_id, name, began), its_own in events.items()])


def extra_of(server: Server) -> Extra:
    rows = server.cell.db.rows(
        "SELECT id, flavor, migration_context, numa_topology, pci_requests FROM instance_extra "
        "WHERE instance_uuid = %s AND deleted = 0",
        [server.uuid],
    )
    devices = server.cell.db.rows("SELECT 1 FROM pci_devices WHERE instance_uuid = %s AND deleted = 0", [server.uuid])
    return Extra._make((*rows[0], bool(devices))) if rows else Extra()


def system_metadata_of(server: Server) -> dict[str, str]:
    """Nova also reads the rows of this table that are marked deleted."""
    select = "SELECT `key`, COALESCE(value, '') FROM instance_system_metadata WHERE instance_uuid = %s ORDER BY id"
    return {row[0]: row[1] for row in server.cell.db.rows(select, [server.uuid])}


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
