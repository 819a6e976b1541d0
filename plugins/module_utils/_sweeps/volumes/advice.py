"""Decides when a disk cannot be repaired, and says what the operator can do instead. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._base.reasons import Reason, needs_person
from ..._base.times import parse_date
from ..._cloud.attachments import Attachment, attachment_command
from ..._cloud.cinder import OWNER
from ..live.block_devices import BLOCK_DEVICES, AttachedVolume, BlockDevice
from ..live.server import Server
from .disk_facts import DiskFacts

FAILED_BUILD = needs_person(
    "The server's build failed, so the server never had this disk, and there is nothing to repair. Delete the server "
    "and create it again."
)


class Refusal(NamedTuple):
    state: str
    """The disk's state, for the finding's details."""
    reason: Reason


def outlook(server: Server, device: BlockDevice) -> str:
    if not server.host:
        return "The server cannot be unshelved, and anyone in its project can attach the volume elsewhere or delete it."
    disk = "the root disk" if device.root else "the disk"
    return (
        f"Do not reboot the server. In Nova 28 and later, the next reboot disconnects {disk}, even if it is a soft "
        "reboot."
    )


def why_not_attach(disk: DiskFacts, device: BlockDevice, use: Attachment | None, *, connected: bool) -> Refusal | None:
    """Return why the block device mapping must not be given an attachment, or None if that is safe.

    `use` is the attachment that the mapping would get, and `connected` says
    whether that attachment is connected to a host.
    """
    server, volume = disk.server, disk.volume
    if not server.launched:
        return Refusal("failed_build", FAILED_BUILD)
    if server.last_action == "delete" and server.state.vm_state == "error":
        return Refusal(
            "failed_delete",
            needs_person(
                "A delete of the server failed halfway, so its volume is not attached again. Step stuck_servers, or "
                "the module nova_stuck_server_cleanup, tells you whether it is safe to delete the server again."
            ),
        )
    if swap := failed_swap(disk, device, connected=connected):
        return swap
    if _is_shared(volume) and volume.others:
        return Refusal("volume_shared", _shared(server, device, use))
    if user := _other_user(disk, device, connected=connected):
        text = (
            f"The volume {user}. Attaching it to this server again could let two guests write to it, so nothing is "
            "changed. Decide which server should have the volume. If this server should not have it, stop this server, "
            f"and then {removal([device])}"
        )
        return Refusal("volume_reused", needs_person(text))
    if unclear := [one for one in volume.own if one != use and not (one.reserved or one.bare)]:
        return Refusal("unclear_attachment", no_record(server, unclear))
    if connected or server.offloaded or (server.host and device.is_rbd and not _was_migrated(volume)):
        return None
    why = (
        "Cinder has migrated the volume in the past"
        if device.is_rbd
        else "The storage backend has also removed the volume's export"
    )
    cure = _reconnect(server, device).after(
        f"{why}, so a new attachment alone could hide the problem without fixing it."
    )
    return Refusal("lost_export", cure if server.host else _no_host())


def failed_swap(disk: DiskFacts, device: BlockDevice, *, connected: bool) -> Refusal | None:
    """Return a reason if a volume swap may have failed.

    After a failed swap, the block device mapping names the old volume, while the guest uses the new volume.
    """
    server = disk.server
    # If the operator has already pointed the mapping at the correct volume, the mapping is newer than the swap.
    since = (device.changed if connected else device.created) or datetime.min
    if not (disk.swapping_since(since) or disk.unrecorded_volumes):
        return None
    new = disk.unrecorded_volumes
    sign = (
        f"Volume {', '.join(new)} is attached to the server, but has no block device mapping"
        if new
        else "A swap of one of the server's volumes failed"
    )
    text = (
        f"{sign}. After a failed swap, the guest uses the new volume while the block device mapping names the old "
        f"volume, so nothing is changed. Check which volume the guest has, with virsh dumpxml {server.uuid} on its "
        "host. If the guest has both volumes, this was not a swap: fix the other volume's finding first. If the guest "
        "has only the old volume, delete any attachment of the new volume, and migrate the server. If the guest has "
        "only the new volume, the next repair will link that volume after you run in the cell's database: UPDATE "
        f"{BLOCK_DEVICES} SET volume_id = '{new[0] if len(new) == 1 else 'NEW_VOLUME_ID'}', "
        f"updated_at = UTC_TIMESTAMP() WHERE id = {device.id}"
    )
    return Refusal("failed_swap", needs_person(text))


def swap_target(disk: DiskFacts, attachments: Sequence[Attachment]) -> Reason | None:
    """Return advice if a volume that has no block device mapping may be one half of a swap.

    A swap sets no task state and can copy for hours. If it fails late, Nova's records still agree about the old volume.
    """
    server, volume = disk.server, disk.volume
    if not (volume.body and disk.swapping_since(parse_date(volume.body["created_at"], "Cinder's date"))):
        return None
    return needs_person(
        "A swap of one of the server's volumes is still running, or has failed, and this volume may be part of it. Do "
        "not stop or reboot the server, because the guest could then start with an outdated disk. Look at virsh "
        f"dumpxml {server.uuid} on its host. If a disk has a mirror element, the copy is still running, so wait. If "
        f"the guest does not have this volume at all, delete the attachment ({_deletes(attachments)}). If the "
        "guest has this volume in place of another, put that volume's id in place of OLD_VOLUME_ID below. The next "
        f"audit will tell you the remaining steps, after you run in the cell's database: UPDATE {BLOCK_DEVICES} SET "
        f"volume_id = '{volume.id}', updated_at = UTC_TIMESTAMP() WHERE instance_uuid = '{server.uuid}' "
        "AND deleted = 0 AND volume_id = 'OLD_VOLUME_ID'"
    )


def legacy(server: Server, device: BlockDevice, attachment: Attachment) -> Reason:
    why = "Do not reboot the server until you have fixed this. It is safe to stop and start the server."
    if is_host(attachment.host, server.host):
        return needs_person(
            f"{why} To make the mapping name its attachment, run in the cell's database: "
            f"UPDATE {BLOCK_DEVICES} SET attachment_id = '{attachment.id}' WHERE id = {device.id}"
        )
    # If the mapping named an attachment that has no connector, a later detach would leave the export on the storage.
    return needs_person(
        f"{why} Stop the server, and run nova-manage volume_attachment refresh {server.uuid} {device.volume_id} with "
        "the connector of the server's host. That makes a new attachment. Then delete the old attachment, and start "
        f"the server. To delete it, run:",
        _deletes([attachment]),
    )


def _other_user(disk: DiskFacts, device: BlockDevice, *, connected: bool) -> str | None:
    volume = disk.volume
    for other in volume.others:
        return (
            f"is now attached to server {other.server}" if other.server else f"now has another attachment, {other.id}"
        )
    for use in disk.other_uses:
        later = use.created and use.created > (device.created or datetime.min)
        if use.current or (later and not (connected or _is_shared(volume))):
            return f"has also been given to server {use.server}"
    if not connected and volume.body and volume.body.get(OWNER) != disk.server.owner["project_id"]:
        return "belongs to another project"
    return None


def _is_shared(volume: AttachedVolume) -> bool:
    return bool(volume.body and volume.body.get("multiattach"))


def _was_migrated(volume: AttachedVolume) -> bool:
    """Return whether Cinder has ever migrated the volume.

    Cinder may have moved the volume to another pool while the volume looked unused, and it does not say when.
    """
    return bool(volume.body and volume.body.get("migration_status"))


def _reconnect(server: Server, device: BlockDevice) -> Reason:
    state, uuid = server.state.vm_state, server.uuid
    if state == "shelved":
        return needs_person(
            "The server gets a new attachment when you offload it. Run:", f"openstack server shelve --offload {uuid}"
        )
    if server.bare_metal:
        return needs_person(
            "Stop the server, and use nova-manage volume_attachment refresh "
            f"{uuid} {device.volume_id} with the connector of the server's bare-metal node."
        )
    cures = (
        "A migration connects the volume again, but it needs another host that can take the server. Without one, save "
        "the output of nova-manage volume_attachment get_connector --json on the server's host as connector.json. "
        f"Then, with the server stopped, run nova-manage volume_attachment refresh {uuid} {device.volume_id} "
        "connector.json."
    )
    if state in ("active", "paused"):
        return needs_person(f"{cures} To migrate the server, run:", f"openstack server migrate --live-migration {uuid}")
    # In any other state, the server must be stopped before Nova migrates it. Nova stops a server only if it is active
    # or in ERROR.
    steps = [] if state in ("stopped", "error") else [f"openstack server set --state error {uuid}"]
    if state != "stopped":
        steps.append(f"openstack server stop {uuid}")
    steps.append(f"openstack server migrate {uuid}")
    text = f"Do not start the server. {cures} Confirm a migration when it has ended. To migrate the server, run"
    if steps[1:]:  # each must end before the next, so they are not one command to copy
        return needs_person(f"{text} these commands in order: {'; '.join(steps)}")
    return needs_person(f"{text}:", steps[0])


def _shared(server: Server, device: BlockDevice, use: Attachment | None) -> Reason:
    why = (
        "The volume is shared with other servers. A repair could disturb the volume's status for them, so you must "
        "repair it by hand."
    )
    if use and (use.host or server.offloaded):
        update = f"UPDATE {BLOCK_DEVICES} SET attachment_id = '{use.id}' WHERE id = {device.id}"
        condition = (
            "If the guest's disk works"
            if server.host
            else "To point the block device mapping at the existing attachment"
        )
        return needs_person(f"{why} {condition}, run in the cell's database: {update}")
    if not server.offloaded:
        return (_reconnect(server, device) if server.host else _no_host()).after(why)
    return needs_person(
        f"{why} Reserve the volume for this server again, and the next audit will tell you the last step. Run:",
        attachment_command("create", device.volume_id, server.uuid),
    )


def _no_host() -> Reason:
    return needs_person(
        "The server has no host, but is not shelved offloaded. Step server_repair, or the module nova_server_repair, "
        "restores that state. The next repair will then give the server an attachment."
    )


def no_record(server: Server, attachments: Sequence[Attachment]) -> Reason:
    return needs_person(
        "Cinder has an attachment that Nova's records do not explain. The guest may be using that attachment, so it is "
        f"not deleted. Check which disks the guest has, with virsh domblklist {server.uuid} on its host. If the guest "
        "has this disk, unmount the disk and stop the server first. If the server has another attachment of this "
        "volume on the same host, the storage may disconnect both, so migrate the server afterwards. To delete the "
        f"attachment, run:",
        _deletes(attachments),
    )


def _deletes(attachments: Sequence[Attachment]) -> str:
    return "; ".join(attachment_command("delete", one.id) for one in attachments)


def no_volume(devices: Sequence[BlockDevice]) -> Reason:
    if any(device.root for device in devices):
        return needs_person(
            "The volume no longer exists. It was the root disk, so the server cannot be repaired. Save any data that "
            "you can, and then delete the server."
        )
    return needs_person(
        "The volume no longer exists, but the server still has a block device mapping for it, which Nova cannot "
        f"detach. Stop the server, so that the guest stops using the volume. Then {removal(devices)}"
    )


def duplicates(server: Server, devices: Sequence[BlockDevice], extra: Sequence[BlockDevice]) -> Reason:
    first = (
        "The server has duplicate block device mappings for its root disk, so you must remove them by hand."
        if any(device.root for device in devices)
        else (
            "The guest may have a disk for each duplicate block device mapping, so you must remove the duplicates by "
            "hand."
        )
    )
    stop = " Stop the server." if server.host else ""
    return needs_person(
        f"{first}{stop} Check that the mapping that will remain has the correct device name. Then {removal(extra)}"
    )


def removal(devices: Sequence[BlockDevice]) -> str:
    update = f"UPDATE {BLOCK_DEVICES} SET deleted = id, deleted_at = UTC_TIMESTAMP()"
    return f"run in the cell's database: {update} WHERE id IN ({', '.join(str(device.id) for device in devices)})"
