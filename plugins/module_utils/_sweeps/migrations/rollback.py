"""Plans the rollback of a live migration that was abandoned before the guest left its host. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.attachments import Attachment, backend_down, service_delete_command
from ..._cloud.placement import Claim, Consumer, resources_of
from ..._cloud.ports import HOST, Curl
from ..._cloud.shapes import Port
from ..._engine.verdict import Facts, Report
from ..._nova.migrations import Move
from ..allocations.advice import unmatched
from ..live.block_devices import AttachedVolume, BlockDevice, endangered_by_reboot
from ..live.extra import Extra
from ..live.rules import Cure
from ..live.server import Server
from ..volumes.disk_facts import Release, Relink
from .leftovers import ROLL_BACK, BoundPort, MoveWrites, closing, no_active_binding

_AT_REST = ("in-use", "attaching", "reserved")


class RollbackDisk(NamedTuple):
    device: BlockDevice
    volume: AttachedVolume
    connections: Mapping[str, object] = {}
    """Each attachment's connection info. It has passwords, so it is only compared."""
    dead_backend: str | None = None


class Rollback(NamedTuple):
    server: Server
    move: Move
    curl: Curl
    cinder_endpoint: str
    devices: Sequence[BlockDevice] = ()
    disks: Sequence[RollbackDisk] = ()
    """One for each of `devices` that names an attachment."""
    ports: Sequence[BoundPort] = ()
    own: Consumer | None = None
    held: Consumer | None = None
    """The migration's allocation."""
    node: str | None = None
    """The provider of the server's compute node."""
    on_other_nodes: Collection[str] = ()
    """The providers of `own` that belong to another compute node."""
    extra: Extra = Extra()
    source_is_migrating: bool = False

    @property
    def port_elsewhere(self) -> Port | None:
        return next((one.port for one in self.ports if not is_host(one.port.get(HOST), self.server.host)), None)

    @property
    def trimmed(self) -> list[Claim]:
        """The change that takes the server's allocation off other compute nodes, if it has any there."""
        has = resources_of(self.own)
        kept = {one: amounts for one, amounts in has.items() if one not in self.on_other_nodes}
        return [Claim(self.server.uuid, self.own, kept)] if kept != has else []


class _UnclearError(Exception):
    """The rollback cannot continue without the operator."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


def decide(rollback: Rollback, facts: Facts) -> Cure[MoveWrites] | Report:
    server, move = rollback.server, rollback.move
    try:
        disks = [(disk, *_ends(rollback, disk)) for disk in rollback.disks]
        for left in (left for left in rollback.ports if left.spare and not left.is_in_place(server)):
            raise _UnclearError(no_active_binding(server, left, rollback.curl))
        swap = _swap(rollback)
    except _UnclearError as error:
        return Report(facts._replace(urgent=bool(rollback.devices)), error.reason, about_live=True)
    relinks = [Relink(disk.device, own) for disk, own, _foreign in disks if own and own.id != disk.device.attachment_id]
    foreign = [one for _disk, _own, others in disks for one in others]
    # Only the step volume_repair can repair these volumes, and only after the rollback.
    lost = ", ".join(disk.volume.id for disk, own, _foreign in disks if not (own or _is_attached(disk)))
    if lost:
        reboot = f"Do not reboot the server: volume {lost} has lost its attachment."
    elif danger := endangered_by_reboot(server, rollback.devices):
        reboot = f"Do not reboot the server: {danger}."
    else:
        reboot = "A reboot is safe now."
    before = {
        "migration": {"id": move.id, "uuid": move.uuid, "status": move.status},
        "records": [one.device.shown() for one in relinks],
        "attachments": [one.shown() for one in foreign],
        "ports": [left.shown() for left in rollback.ports],
        "allocations": {claim.uuid: resources_of(claim.before) for claim in swap},
        **({"migration_context": rollback.extra.context} if rollback.extra.names(move) else {}),
    }
    last = closing(move, rollback.extra)
    writes = MoveWrites({}, [*relinks, *map(Release, foreign)], rollback.ports, swap, None, last, reboot)
    obstacle = _obstacle(rollback, [disk for disk, _own, others in disks if others])
    return Cure(
        facts._replace(urgent=bool(relinks or lost)), ROLL_BACK, "roll the migration back", before, writes, obstacle
    )


def only_allocation(rollback: Rollback, facts: Facts) -> Cure[MoveWrites] | None:
    """Plan the rest of the rollback of a failed resize or evacuation. Its guest must be proven to be on the source."""
    if not (rollback.node and (swap := _swap(rollback))):
        return None
    before = {"allocations": {claim.uuid: resources_of(claim.before) for claim in swap}}
    return Cure(facts, ROLL_BACK, "take the server's allocation off the destination", before, MoveWrites(claims=swap))


def _is_attached(disk: RollbackDisk) -> bool:
    return any(one.id == disk.device.attachment_id for one in disk.volume.own)


def _ends(rollback: Rollback, disk: RollbackDisk) -> tuple[Attachment | None, list[Attachment]]:
    """Return the source's attachment, which the guest uses, and the destination's attachments.

    The block device mapping may name either of them.
    """
    server, device, volume = rollback.server, disk.device, disk.volume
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
    commands = "; ".join(service_delete_command(rollback.cinder_endpoint, one.id) for one in foreign)
    by_hand = (
        "delete the destination's attachment, and run the repair again immediately. Do not reboot the server before "
        "the repair has finished. To delete the attachment, put a token with the service role into TOKEN, and run:"
    )
    check = f"Check with virsh dumpxml {server.uuid} that the guest is on {server.host}, and that its disk works."
    if len(own) != 1 or len(own) + len(foreign) < len(volume.own):
        raise _UnclearError(
            needs_person(
                f"Cinder does not show exactly one attachment of volume {volume.id} on {server.host}. The guest may "
                "have lost that disk, or may depend on the destination's attachment, so the migration is not rolled "
                f"back. Stop the server. Then {by_hand}",
                commands,
            )
        )
    if any(is_host(other.host, host) for other in volume.others for host in destinations):
        raise _UnclearError(
            needs_person(
                f"Another server on the destination uses volume {volume.id} too. A rollback could disconnect that "
                "server from the volume, so nothing is changed. Do not reboot this server. Move the other server to "
                "a third host, and the next run will roll this migration back."
            )
        )
    details = disk.connections
    connected = (one for one in foreign if not (one.reserved or own[0].bare))
    if any(details.get(one.id) != details.get(own[0].id) for one in connected):
        why = (
            f"The two hosts connect to volume {volume.id} with different connection details, so an automatic rollback "
            "is not safe."
        )
        raise _UnclearError(needs_person(f"{why} {check} Then {by_hand}", commands))
    return own[0], foreign


def _swap(rollback: Rollback) -> list[Claim]:
    """Return the changes that give the server its allocation on the source back, and remove the migration's.

    The migration holds what the server had on the source. A later attempt to migrate may have removed the server's own
    allocation.
    """
    server, held, has = rollback.server, rollback.held, resources_of(rollback.own)
    if not (held or has):
        return []
    if not (node := rollback.node):
        raise _UnclearError(unmatched(server))
    if node not in has and node in resources_of(held):
        changes = [Claim(server.uuid, rollback.own, resources_of(held))]
    else:
        changes = rollback.trimmed
    return changes + ([Claim(held.uuid, held, {})] if held else [])


def _obstacle(rollback: Rollback, to_release: Sequence[RollbackDisk]) -> Reason | None:
    # Someone may have reset the state of a server whose migration is still waiting in the queue.
    move = rollback.move
    if move.status == "queued" and rollback.source_is_migrating:
        return Reason(
            Code.BUSY,
            f"{move.source} may be migrating other servers, so this migration may still be waiting in that host's "
            "queue. It is not rolled back yet. Run again when those migrations have finished.",
        )
    for _device, volume, _connections, dead_backend in to_release:
        if volume.body and volume.body["status"] not in _AT_REST:
            return Reason(
                Code.VOLUME_STATE,
                f"The status of volume {volume.id} is {volume.body['status']}, so the migration is not rolled back "
                "yet. Run again once the volume is in-use.",
            )
        if volume.body and (down := backend_down(volume.body, dead_backend)):
            return down
    return None
