"""Reads what the rules for migrations need from Nova's databases and from the other services."""

from __future__ import annotations

from ..._base.times import now
from ..._cloud.placement import resources_of
from ..._nova.activity import ABANDONED_AFTER
from ..._nova.history import select_moves
from ..._nova.migrations import EVACUATION, RUNNING, Move
from ..allocations import reading as claims
from ..live.block_devices import BlockDevice
from ..live.neighbours import Neighbours
from ..live.server import Server
from . import bindings
from .rollback import Rollback, RollbackDisk
from .stalled import Stalled


def records(near: Neighbours, move: Move) -> Rollback:
    server, cloud, cell = near.server, near.cloud, near.server.cell
    owner = cell.schema.as_in("instances", "uuid", "m.instance_uuid")
    ahead = (
        f"SELECT 1 FROM migrations m JOIN instances i ON i.uuid = {owner} WHERE m.source_compute = %s "
        f"AND m.status IN {('preparing', *RUNNING)} AND m.deleted = 0 AND i.deleted = 0 "
        "AND (i.task_state = 'migrating' OR m.updated_at > %s)"
    )
    node = claims.own_node(near)
    return Rollback(
        server,
        move,
        cloud.neutron.curl,
        cloud.cinder.endpoint if near.devices else "",
        near.devices,
        [disk_of(near, device) for device in near.devices if device.attachment_id],
        [bindings.read_port(near, port) for port in near.ports],
        near.consumer,
        cloud.placement.consumer(move.uuid) if move.uuid else None,
        node,
        claims.on_other_nodes(near, node),
        near.extra,
        bool(cell.db.rows(ahead, [move.source, now() - ABANDONED_AFTER])),
    )


def disk_of(near: Neighbours, device: BlockDevice) -> RollbackDisk:
    volume, cinder = near.volume(device.volume_id), near.cloud.cinder
    if not (volume.body and volume.own[1:]):
        return RollbackDisk(device, volume)
    return RollbackDisk(device, volume, cinder.connections(volume.id), cinder.backend_down(volume.body))


def stalled(near: Neighbours, move: Move, *, is_subject: bool) -> Stalled:
    server, cell = near.server, near.server.cell
    between_cells = (
        f"SELECT {cell.schema.column_or('migrations', 'cross_cell_move', '0')} FROM migrations WHERE id = %s"
    )
    shape = claims.shapes(cell, [server.uuid]).get(server.uuid)
    return Stalled(
        records(near, move),
        near.history,
        near.hosts,
        # The source of an evacuation is down, and is known to have the guest.
        near.located(excused=move.source if move.type == EVACUATION else None),
        near.context.census.hypervisors,
        near.conductors_up,
        any(row[0] for row in cell.db.rows(between_cells, [move.id])),
        not (shape and shape.from_volume) or any(shape.flavor.get(disk) for disk in ("swap", "ephemeral_gb")),
        is_subject,
        near.request_spec,
        claimed_on(near),
    )


def claimed_on(near: Neighbours) -> list[str]:
    select = "SELECT LOWER(host) FROM compute_nodes WHERE uuid IN %s"
    return [row[0] for row in near.server.cell.db.rows_for(select, resources_of(near.consumer))]


def lost_rows(server: Server) -> list[Move]:
    select = f"{select_moves(server.cell, deleted_too=True)} id IN %s ORDER BY id"
    return [Move(*row) for row in server.cell.db.rows(select, [[one.id for one in server.lost_evacuations]])]
