"""Rolls back a live migration that was abandoned before the guest could leave the source host."""

from __future__ import annotations

import re
from functools import partial

from ..._base.host_names import is_host
from ..._base.reasons import Code, Reason, needs_person
from ..._base.times import now
from ..._cloud.attachments import Attachment, backend_down
from ..._cloud.placement import Claim, resources_of
from ..._engine.fix import Stage
from ..._engine.verdict import Action, Facts, Report
from ..._nova.history import ABANDONED_AFTER
from ..._nova.migrations import RUNNING, Move
from ..allocations import writes as claims
from ..live.block_devices import BlockDevice, endangered_by_reboot
from ..live.neighbours import Neighbours
from ..live.server import Edit, Server
from ..live.sweep import Cure
from ..volumes import writes as disk_writes
from . import bindings

ROLL_BACK = Action("roll_back_migration", destroys=False, undo_note=None)
_HAS_CONTEXT = "The server still has the migration's context."
_AT_REST = ("in-use", "attaching", "reserved")


class _UnclearError(Exception):
    """The rollback cannot continue without the operator. The message says what to do."""


def closing(server: Server, move: Move) -> Stage:
    edit = Edit(move.id, {"status": move.status}, {"status": "error", "updated_at": now().replace(microsecond=0)})
    return Stage(partial(server.edit, "migrations", [edit]), f"The migration is still marked {move.status}.")


def _dropping_context(server: Server, move: Move) -> Edit | None:
    """Return the edit that removes the migration context of a server with a NUMA topology, as Nova's rollback does.

    The context holds the CPUs that were claimed on the destination. Nova would apply them there at a later unshelve.
    """
    select = "SELECT id, migration_context FROM instance_extra WHERE instance_uuid = %s"
    edits = (
        Edit(id_, {"migration_context": context}, {"migration_context": None})
        for id_, context in server.cell.db.rows(select, [server.uuid])
        if re.search(rf'"migration_id":\s*{move.id}\b', context or "")
    )
    return next(edits, None)


def roll_back(near: Neighbours, move: Move, facts: Facts) -> Cure | Report:
    """Return the rollback of the migration, or a report if the operator must act first.

    The migration's row is closed last, so that the next run finds an interrupted rollback again.
    """
    server = near.server
    try:
        disks = [(device, *_ends(near, device)) for device in near.devices if device.attachment_id]
        ports = [bindings.Leftover.of(near, port) for port in near.ports]
        for left in (left for left in ports if left.spare and not left.active):
            raise _UnclearError(bindings.no_active_binding(near, left))
        swap = _swap(near, move)
    except _UnclearError as error:
        return Report(facts, needs_person(str(error)), about_live=True)
    relinks = [(device, own) for device, own, _foreign in disks if own and own.id != device.attachment_id]
    foreign = [one for _device, _own, others in disks for one in others]
    context = _dropping_context(server, move)
    later = [
        *bindings.stages(near, ports),
        *([claims.stage(near, swap)] if swap else ()),
        *([Stage(partial(server.edit, "instance_extra", [context]), _HAS_CONTEXT)] if context else ()),
        closing(server, move),
    ]
    # Only the step volume_repair can repair these volumes, and only after the rollback.
    lost = ", ".join(device.volume_id for device, own, _foreign in disks if not (own or _is_attached(near, device)))
    if lost:
        reboot = f"Do not reboot the server: volume {lost} has lost its attachment."
    elif danger := endangered_by_reboot(server, near.devices):
        reboot = f"Do not reboot the server: {danger}."
    else:
        reboot = "A reboot is safe now."
    stages = [
        *(stage for device, own in relinks for stage in disk_writes.relink(near, device, own)),
        *disk_writes.release(near, foreign),
        *(stage._replace(unfinished=f"{reboot} {stage.unfinished}") for stage in later),
    ]
    before = {
        "migration": {"id": move.id, "uuid": move.uuid, "status": move.status},
        "records": [device.shown() for device, _own in relinks],
        "attachments": [one.shown() for one in foreign],
        "ports": [left.shown() for left in ports],
        "allocations": {claim.uuid: resources_of(claim.before) for claim in swap},
        **(context.expected if context else {}),
    }
    facts = facts._replace(urgent=bool(relinks or lost))
    return Cure(facts, ROLL_BACK, "roll the migration back", before, stages, _obstacle(near, move, foreign))


def _is_attached(near: Neighbours, device: BlockDevice) -> bool:
    return any(one.id == device.attachment_id for one in near.volume(device.volume_id).own)


def _ends(near: Neighbours, device: BlockDevice) -> tuple[Attachment | None, list[Attachment]]:
    """Return the source's attachment, which the guest uses, and the destination's attachments.

    The block device mapping may name either of them.
    """
    server, volume = near.server, near.volume(device.volume_id)
    destinations = [move.destination for move in server.moves.abandoned(server.host)]
    # The destination completes its attachment as its last step. Cinder names the attachment's host only after that.
    foreign = [
        one
        for one in volume.own
        if any(is_host(one.host, host) for host in destinations) or one.status in ("attaching", "reserved")
    ]
    own = [one for one in volume.own if is_host(one.host, server.host) or (one.bare and device.is_rbd)]
    if not foreign:
        return (own[0] if len(own) == 1 else None), []
    commands = "; ".join(near.cloud.cinder.delete_command(one.id) for one in foreign)
    by_hand = (
        "delete the destination's attachment, and run the repair again immediately. Do not reboot the server before "
        "the repair has finished. To delete the attachment, put a token with the service role into TOKEN, and run: "
        f"{commands}"
    )
    check = f"Check with virsh dumpxml {server.uuid} that the guest is on {server.host}, and that its disk works."
    if len(own) != 1 or len(own) + len(foreign) < len(volume.own):
        raise _UnclearError(
            f"Cinder does not show exactly one attachment of volume {volume.id} on {server.host}. The guest may have "
            "lost that disk, or may depend on the destination's attachment, so the migration is not rolled back. Stop "
            f"the server. Then {by_hand}"
        )
    if any(is_host(other.host, host) for other in volume.others for host in destinations):
        raise _UnclearError(
            f"Another server on the destination uses volume {volume.id} too. A rollback could disconnect that server "
            "from the volume, so nothing is changed. Do not reboot this server. Move the other server to a third "
            "host, and the next run will roll this migration back."
        )
    details = near.cloud.cinder.connections(volume.id)
    connected = (one for one in foreign if not (one.reserved or own[0].bare))
    if any(details.get(one.id) != details.get(own[0].id) for one in connected):
        why = (
            f"The two hosts connect to volume {volume.id} with different connection details, so an automatic rollback "
            "is not safe."
        )
        raise _UnclearError(f"{why} {check} Then {by_hand}")
    return own[0], foreign


def _swap(near: Neighbours, move: Move) -> list[Claim]:
    """Return the changes that give the server its allocation on the source back, and remove the migration's.

    The migration holds what the server had on the source. A later attempt to migrate may have removed the server's own
    allocation.
    """
    server, placement = near.server, near.cloud.placement
    held = placement.consumer(move.uuid) if move.uuid else None
    has = resources_of(near.consumer)
    if not (held or has):
        return []
    if not (node := claims.own_node(near)):
        raise _UnclearError(claims.unmatched(server))
    tree = placement.providers(in_tree=node)
    if node not in has and node in resources_of(held):
        after = resources_of(held)
    else:
        after = {one: amounts for one, amounts in has.items() if one in tree or not claims.node_of(near, one)}
    changes = [Claim(server.uuid, near.consumer, after)] if after != has else []
    return changes + ([Claim(held.uuid, held, {})] if held else [])


def _obstacle(near: Neighbours, move: Move, foreign: list[Attachment]) -> Reason | None:
    # Someone may have reset the state of a server whose migration is still waiting in the queue.
    cell = near.server.cell
    owner = cell.schema.as_in("instances", "uuid", "m.instance_uuid")
    ahead = (
        f"SELECT 1 FROM migrations m JOIN instances i ON i.uuid = {owner} WHERE m.source_compute = %s "
        f"AND m.status IN {('preparing', *RUNNING)} AND m.deleted = 0 AND i.deleted = 0 "
        "AND (i.task_state = 'migrating' OR m.updated_at > %s)"
    )
    if move.status == "queued" and cell.db.rows(ahead, [move.source, now() - ABANDONED_AFTER]):
        return Reason(
            Code.BUSY,
            f"{move.source} may be migrating other servers, so this migration may still be waiting in that host's "
            "queue. It is not rolled back yet. Run again when those migrations have finished.",
        )
    for volume in (near.volume(one.volume_id) for one in foreign):
        if volume.body and volume.body["status"] not in _AT_REST:
            return Reason(
                Code.VOLUME_STATE,
                f"The status of volume {volume.id} is {volume.body['status']}, so the migration is not rolled back "
                "yet. Run again once the volume is in-use.",
            )
        if volume.body and (down := backend_down(near.cloud.cinder, volume.body)):
            return down
    return None
