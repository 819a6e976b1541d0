"""Advice for the operator about a live server whose allocation is not on the host that Nova names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice, takewhile

from ..._db.deployment import Cell
from ..._nova.census import CellRow
from ..._nova.evacuations import AWAITS_SOURCE, how_to_end, lost_evacuations_of
from ..._nova.history import ENDED_MIGRATIONS
from ..._nova.migrations import ARRIVED, NOT_YET_LEFT
from ..live.sweep import ROLL_BACK_FIRST

_TAKEN_BACK = ("cancelled", "reverted")


def heal_command(uuid: str) -> str:
    return f"nova-manage placement heal_allocations --force --instance {uuid}"


def lost_guest(row: CellRow, uuid: str, nodes: Mapping[str, str]) -> str | None:
    """Return advice if a failed move may have left the guest on another host.

    If the source host dies after the guest has moved, Nova marks the move as failed and still names the source.
    """
    if evacuations := lost_evacuations_of(row.cell, uuid):
        return how_to_end(evacuations)
    moves = row.cell.db.rows(
        "SELECT status, dest_node, migration_type FROM migrations WHERE instance_uuid = %s ORDER BY id DESC", [uuid]
    )
    # Look at every move since the last successful one. A later attempt may have failed before a host was chosen.
    failed = takewhile(lambda move: move[0] not in ARRIVED, moves)
    # A move that never ended may have claimed resources before it recorded its destination.
    named = (move for move in failed if move[1] in nodes or not (move[1] or move[0] in ENDED_MIGRATIONS))
    move = next((move for move in named if move[0] not in _TAKEN_BACK), None)
    # A move can also be marked as finished while Nova still names its source.
    arrivals = (move for move in moves if move[0] in ARRIVED)
    move = move or next((move for move in islice(arrivals, 1) if move[1] in nodes and row.node), None)
    if not move or row.node in nodes:
        return None
    status, destination, kind = move
    destination = destination or min(nodes, default="another host")
    if kind == "live-migration" and status in NOT_YET_LEFT:
        return ROLL_BACK_FIRST
    return (
        f"A move did not end cleanly, and the guest may be on {destination} although Nova says {row.node}. Do not "
        "reboot or move the server, because that could start a second guest. Look on both hosts with virsh domstate "
        f"{uuid}. If the guest is on {destination}, the allocation is right and Nova's record of the host is wrong. "
        f"Only if the guest is on {row.node}, run: {heal_command(uuid)}"
    )


def awaited_source(cell: Cell, uuid: str, nodes: Sequence[str]) -> str | None:
    """Return the host that the server was evacuated from, if it has one of these nodes and may still come back."""
    select = (
        "SELECT source_compute FROM migrations WHERE instance_uuid = %s AND migration_type = 'evacuation' "
        "AND status IN %s AND source_node IN %s"
    )
    sources = cell.db.rows(select, [uuid, AWAITS_SOURCE, nodes]) if nodes else ()
    has_service = "SELECT 1 FROM services WHERE deleted = 0 AND `binary` = 'nova-compute' AND host = %s"
    return next((source[0] for source in sources if cell.db.rows(has_service, source)), None)


def advice(row: CellRow, uuid: str, nodes: Mapping[str, str]) -> str:
    """Return the advice. `nodes` maps each node on which the server has an allocation to its provider."""
    if lost := lost_guest(row, uuid, nodes):
        return lost
    left = sorted(set(nodes) - {row.node})
    if row.node in nodes and (source := awaited_source(row.cell, uuid, left)):
        return f"The server was evacuated. {source} frees this allocation when its nova-compute next starts."
    if row.node and row.node not in nodes:
        why = (
            "The server is not counted on its own host, so that host can be overbooked. Nova will not fix this by "
            "itself. Renaming a host causes this."
        )
        return f"{why} To move the allocation, run: {heal_command(uuid)}"
    unset = f"openstack resource provider allocation unset --provider {nodes[left[0]]} {uuid}"
    return (
        f"Nova will not free this allocation by itself, so it keeps using capacity. If the guest is not on {left[0]}, "
        f"run: {unset}"
    )
