"""Decides whether a server may be moved back from the shadow tables.

Each compute host looks for guests whose server is marked deleted. When it finds one, it destroys the guest. It also
deletes every volume that was ever set to be deleted with the server, even a volume that was detached since.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._db.deployment import Cell
from .._db.session import Row, quote
from .._hosts import DESTROYED, GUEST, TIDY_MOVES
from .forest import ACTIONS, INSTANCES, shadow

Tree = Mapping[str, Sequence[int]]
_DANGER = (
    "If the server is brought back, a host that finds the guest destroys it and deletes the server's volumes. So the "
    "server is not brought back."
)
_EVENTS = "instance_actions_events"


def objection(cell: Cell, uuid: str, tree: Tree) -> str | None:
    """Return why the server must not be brought back, or None. `tree` has the server's ids in each shadow table."""
    return (
        _unmarked(cell, uuid, tree)
        or _own_guest(cell, uuid, tree)
        or _copy(cell, uuid, tree)
        or _lack(cell, uuid, tree)
        or _clash(cell, tree)
    )


def rows_of(cell: Cell, uuid: str, tree: Tree, table: str, columns: str, where: str = "TRUE") -> list[Row]:
    """Return the server's rows from the main and the shadow table, because nova-manage may have stopped halfway."""
    owner = "uuid" if table == INSTANCES else "instance_uuid"
    main = cell.db.rows(f"SELECT {columns} FROM {table} WHERE {where} AND {owner} = %s", [uuid])
    archived = f"SELECT {columns} FROM {shadow(table)} WHERE {where} AND id IN %s"
    return [*main, *cell.db.rows_for(archived, tree.get(table, ()))]


def _unmarked(cell: Cell, uuid: str, tree: Tree) -> str | None:
    if INSTANCES not in tree or not rows_of(cell, uuid, tree, INSTANCES, "id", "COALESCE(deleted, 0) = 0"):
        return None
    return (
        "Its shadow row is not marked deleted, so it would come back as a live server. It stays archived. If the "
        f"server really was deleted, run in cell {cell.label}: "
        f"UPDATE {shadow(INSTANCES)} SET deleted = id WHERE uuid = '{uuid}'"
    )


def _own_guest(cell: Cell, uuid: str, tree: Tree) -> str | None:
    found = rows_of(cell, uuid, tree, INSTANCES, f"host, {GUEST}, power_state, launched_at")
    if not found:
        return "It was purged meanwhile, so it cannot be brought back. Only a database backup still has its rows."
    host, guest, power_state, launched = found[0]
    if guest == DESTROYED:
        return None
    if host:
        gone = not power_state and _host_finished_the_delete(cell, uuid, tree)
    else:  # the server never ran, or its host destroyed the guest when the server was shelved
        shelved = rows_of(cell, uuid, tree, "instance_system_metadata", "id", "`key` = 'shelved_at'")
        gone = not (power_state or launched) or bool(shelved)
    table = shadow(INSTANCES) if INSTANCES in tree else INSTANCES
    return (
        None
        if gone
        else f"Its guest is not known to be destroyed. {_DANGER} If virsh on {host or 'its last host'} shows no such "
        f"guest, run in cell {cell.label}: UPDATE {table} SET power_state = 0, cleaned = 1 WHERE uuid = '{uuid}'"
    )


def _host_finished_the_delete(cell: Cell, uuid: str, tree: Tree) -> bool:
    """Return whether the server's events show that its host finished the delete.

    Some drivers mark the server as cleaned only minutes later, and never if it has been archived by then.
    """
    finished = "event = 'compute_terminate_instance' AND result = 'Success'"
    actions = [row[0] for row in rows_of(cell, uuid, tree, ACTIONS, "id")]
    return any(cell.db.rows_for(f"SELECT 1 FROM {_EVENTS} WHERE {finished} AND action_id IN %s", actions)) or any(
        cell.db.rows_for(f"SELECT 1 FROM {shadow(_EVENTS)} WHERE {finished} AND id IN %s", tree.get(_EVENTS, ()))
    )


def _copy(cell: Cell, uuid: str, tree: Tree) -> str | None:
    own = {(host or "").lower() for (host,) in rows_of(cell, uuid, tree, INSTANCES, "host")}
    untidy = f"COALESCE(status, '') NOT IN {TIDY_MOVES}"
    for id_, *ends in rows_of(cell, uuid, tree, "migrations", "id, source_compute, dest_compute", untidy):
        if others := sorted({end for end in ends if end and end.lower() not in own}):
            table = shadow("migrations") if id_ in tree.get("migrations", ()) else "migrations"
            return (
                f"An evacuation or a failed move may have left a copy of its guest on {' or '.join(others)}. {_DANGER} "
                f"If virsh there shows no such guest, run in cell {cell.label}: "
                f"UPDATE {table} SET status = 'failed' WHERE id = {id_}"
            )
    return None


def _lack(cell: Cell, uuid: str, tree: Tree) -> str | None:
    if rows_of(cell, uuid, tree, "instance_extra", "id", "flavor <> ''"):
        return None
    return (
        "It has no row in instance_extra with its flavor, so it is not brought back. Without that row, Nova would "
        "fail to list the deleted servers and the usage of the whole project. Copy the row from a backup into "
        "shadow_instance_extra, then run again."
    )


def _clash(cell: Cell, tree: Tree) -> str | None:
    for table, ids in tree.items():
        for (id_,) in cell.db.rows_for(f"SELECT id FROM {quote(table)} WHERE id IN %s", ids):
            return (
                f"Its id {id_} in {table} is taken by another row. Rows must keep their ids, so the server cannot be "
                "brought back and stays archived."
            )
    return None
