"""When a disk is not ours to mend, and what a person can do then."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from .._engine.verdict import Reason
from .._evidence.attachments import Attachment
from .neighbours import Neighbours, Volume
from .records import RECORDS, Record
from .server import Server

FAILED_BUILD = "The server's build failed, so it never had this disk. Delete the server and boot it again."
_OWNER = "os-vol-tenant-attr:tenant_id"


def outlook(server: Server, record: Record) -> str:
    if not server.host:
        return "The server cannot be unshelved, and anyone in its project may take or delete the volume."
    disk = "the root disk" if record.root else "the disk"
    return f"Do not reboot the server: from Nova 28 on, the next reboot, even a soft one, takes {disk} away."


def why_not_attach(
    near: Neighbours, record: Record, volume: Volume, use: Attachment | None, *, connected: bool
) -> Reason | None:
    """The code names the state. `use` is the attachment that the record would get, and `connected` if it is that."""
    server = near.server
    if not server.launched:
        return Reason("failed_build", FAILED_BUILD)
    if server.last_action == "delete" and server.state.vm_state == "error":
        return Reason("failed_delete", "A delete of the server failed halfway. Delete it again.")
    if swap := failed_swap(near, record, connected=connected):
        return swap
    if _is_shared(volume) and volume.others:
        return Reason("volume_shared", _shared(server, record, use))
    if user := _other_user(near, record, volume, connected=connected):
        text = (
            f"The volume {user}, so giving it back could let two guests write to it. Decide whose it is. If it is not "
            f"this server's, stop this server, and then {removal([record])}"
        )
        return Reason("volume_reused", text)
    if unclear := [one for one in volume.own if one != use and not (one.reserved or one.bare)]:
        return Reason("unclear_attachment", no_record(server, unclear))
    if connected or server.offloaded or (server.host and record.is_rbd and not _was_migrated(volume)):
        return None
    why = "Cinder has migrated the volume at some time" if record.is_rbd else "The storage has dropped its export too"
    cure = f"{why}, so a new attachment alone could hide the fault. {_reconnect(server, record)}"
    return Reason("lost_export", cure if server.host else _no_host(server))


def failed_swap(near: Neighbours, record: Record, *, connected: bool) -> Reason | None:
    """The record then names the old volume, while the guest uses the new one."""
    server = near.server
    # A person who has pointed the record at the right volume has changed it since.
    since = (record.changed if connected else record.created) or datetime.min
    failed = server.cell.db.rows(
        "SELECT 1 FROM instance_actions a WHERE a.instance_uuid = %s AND a.action = 'swap_volume' "
        "AND a.start_time >= %s AND NOT EXISTS "
        "(SELECT 1 FROM instance_actions_events e WHERE e.action_id = a.id AND e.result = 'Success')",
        [server.uuid, since],
    )
    if not (failed or near.unrecorded_volumes):
        return None
    new = near.unrecorded_volumes
    sign = f"Volume {', '.join(new)} is attached with no record" if new else "A swap of one of its volumes failed"
    text = (
        f"{sign}. After a failed swap, the guest uses the new volume and the record names the old one. See which one "
        f"the guest has, with virsh dumpxml {server.uuid} on its host. If it has both, this was no swap: deal with the "
        "other volume's finding first. If it has only the old one, delete any attachment of the new one, and migrate "
        "the server. If it has only the new one, the next repair links it once you have run in the "
        f"cell's database: UPDATE {RECORDS} SET volume_id = '{new[0] if len(new) == 1 else 'NEW_VOLUME_ID'}', "
        f"updated_at = UTC_TIMESTAMP() WHERE id = {record.id}"
    )
    return Reason("failed_swap", text)


def _other_user(near: Neighbours, record: Record, volume: Volume, *, connected: bool) -> str | None:
    for other in volume.others:
        return f"now serves server {other.server}" if other.server else f"now has attachment {other.id}"
    for cell in near.context.deployment.cells:
        owner = cell.schema.as_in("instances", "uuid", "b.instance_uuid")
        others = cell.db.rows(
            f"SELECT i.uuid FROM {RECORDS} b JOIN instances i ON i.uuid = {owner} WHERE b.volume_id = %s "
            "AND i.uuid <> %s AND ((b.deleted = 0 AND i.deleted = 0) OR (b.created_at > %s AND NOT %s))",
            [volume.id, near.server.uuid, record.created or datetime.min, connected or _is_shared(volume)],
        )
        if others:
            return f"has been given to server {others[0][0]} too"
    if not connected and volume.body and volume.body.get(_OWNER) != near.server.owner["project_id"]:
        return "belongs to another project"
    return None


def _is_shared(volume: Volume) -> bool:
    return bool(volume.body and volume.body.get("multiattach"))


def _was_migrated(volume: Volume) -> bool:
    """Cinder may have moved a volume that it took for free to another pool. It does not say when."""
    return bool(volume.body and volume.body.get("migration_status"))


def _reconnect(server: Server, record: Record) -> str:
    state, uuid = server.state.vm_state, server.uuid
    if state == "shelved":
        return f"Offloading it gives it a new attachment. Run: openstack server shelve --offload {uuid}"
    cures = (
        "A move connects the volume again. So does nova-manage volume_attachment refresh "
        f"{uuid} {record.volume_id} with its host's connector, while the server is stopped."
    )
    if state in ("active", "paused"):
        return f"{cures} To move it, run: openstack server migrate --live-migration {uuid}"
    # Nova moves any other server only if it is stopped, and stops one only if it is active or in ERROR.
    steps = [] if state in ("stopped", "error") else [f"openstack server set --state error {uuid}"]
    if state != "stopped":
        steps.append(f"openstack server stop {uuid}")
    steps.append(f"openstack server migrate {uuid}")
    return f"Do not start it. {cures} To move it, run these in turn, and confirm the move: {'; '.join(steps)}"


def _shared(server: Server, record: Record, use: Attachment | None) -> str:
    why = "The volume is shared with other servers, whose status a repair could disturb."
    if use and (use.host or server.offloaded):
        update = f"UPDATE {RECORDS} SET attachment_id = '{use.id}' WHERE id = {record.id}"
        condition = "If the guest's disk works" if server.host else "To give the record that attachment"
        return f"{why} {condition}, run in the cell's database: {update}"
    if not server.offloaded:
        return f"{why} {_reconnect(server, record) if server.host else _no_host(server)}"
    return (
        f"{why} Reserve it for this server again, and the next audit gives the last step. Run: "
        f"openstack volume attachment create {record.volume_id} {server.uuid}"
    )


def _no_host(server: Server) -> str:
    return (
        "The server has no host and is not offloaded, as after an unshelve that failed. Make sure that no host has its "
        "guest. The next repair then gives it an attachment, once you have run in the cell's database: UPDATE "
        f"instances SET vm_state = 'shelved_offloaded' WHERE uuid = '{server.uuid}' AND host IS NULL"
    )


def no_record(server: Server, attachments: Sequence[Attachment]) -> str:
    return (
        f"The guest may be using it, so see which disks it has, with virsh domblklist {server.uuid} on its host. If it "
        "has this one, unmount it and stop the server first. If it has another attachment of that volume on the same "
        "host, the storage may cut both, so move the server afterwards. To delete this one, "
        f"run: {'; '.join(f'openstack volume attachment delete {one.id}' for one in attachments)}"
    )


def no_volume(records: Sequence[Record]) -> str:
    if any(record.root for record in records):
        return "The volume no longer exists, and was the root disk. Save what you can, then delete the server."
    return f"The volume no longer exists. Stop the server, so that the guest lets go of it. Then {removal(records)}"


def duplicates(server: Server, records: Sequence[Record], extra: Sequence[Record]) -> str:
    first = "It is the root disk." if any(record.root for record in records) else "The guest may have a disk for each."
    stop = " Stop the server." if server.host else ""
    return f"{first}{stop} Check that the record that stays has the right device name. Then {removal(extra)}"


def removal(records: Sequence[Record]) -> str:
    update = f"UPDATE {RECORDS} SET deleted = id, deleted_at = UTC_TIMESTAMP()"
    return f"run in the cell's database: {update} WHERE id IN ({', '.join(str(record.id) for record in records)})"
