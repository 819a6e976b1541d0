"""What is plainly wrong with a volume or a port, and what keeps it from being deleted. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from .._base.result import counted
from .._cloud.ports import HOST
from .._cloud.shapes import AttachmentEntry, Port, Trunk, Volume, VolumeSnapshot
from .words import Answer, Trouble, items, listed, titled, when


def volume_troubles(
    volume: Volume, attachments: Collection[AttachmentEntry], transfers: Sequence[str] = ()
) -> Iterator[Trouble]:
    id_, status = volume["id"], volume["status"]
    users = [one["instance"] or "none" for one in attachments if one["status"] == "attached"]
    stuck = f"Volume {id_} is {status}, so Cinder refuses most requests for it."
    if status == "awaiting-transfer" and transfers:
        advice = (
            "Its owner has offered it to another project, which can accept it. To cancel the offer, the owner runs:"
        )
        yield Trouble(stuck, advice, f"openstack volume transfer request delete {transfers[0]}")
    elif status not in ("available", "in-use", "reserved"):
        yield Trouble(stuck, "If that lasts, look for its id in the logs of Cinder's services.")
    elif users and status != "in-use":
        yield Trouble(
            f"Volume {id_} is {status}, although it is attached to server {listed(users)}. So Cinder refuses a detach.",
            "Someone may have reset its state. If no attach or move is under way, and the guest has the disk, run:",
            f"openstack volume set --state in-use {id_}",
        )


def what_blocks_a_delete(volume: Volume, snapshots: Sequence[VolumeSnapshot]) -> Iterator[str]:
    if snapshots:
        names = listed([titled(one["name"], one["id"]) for one in snapshots])
        count = counted(len(snapshots), "snapshot")
        yield f"Cinder refuses a plain delete of the volume, because it has {count}: {names}."
    if group := volume.get("group_id") or volume.get("consistencygroup_id"):
        yield f"Cinder refuses to delete the volume while it is in the group {group}."


def snapshot_troubles(snapshots: Sequence[VolumeSnapshot]) -> Iterator[Trouble]:
    for one in (one for one in snapshots if one["status"] != "available"):
        text = f"Its snapshot {titled(one['name'], one['id'])} is {one['status']}"
        last = when(one["updated_at"] or one["created_at"])
        yield Trouble(f"{text}, and last changed {last}.", "If that lasts, look for its id in Cinder's logs.")


def port_troubles(port: Port) -> Iterator[Trouble]:
    if port.get("binding:vif_type") == "binding_failed":
        advice = f"Check Neutron's agent on {port.get(HOST)}, and Neutron's log."
        yield Trouble(f"Neutron could not bind port {port['id']}, so it carries no traffic.", advice)
    if port.get("admin_state_up") is False:
        text = f"Someone has disabled port {port['id']}, so it carries no traffic."
        yield Trouble(text, "If that was a mistake, run:", f"openstack port set --enable {port['id']}")


def what_keeps_a_port(port: Port, trunks: Answer[Trunk], *, in_use: bool) -> Iterator[str]:
    """`in_use` says whether Nova lists the port for a server."""
    own = [
        one for one in items(trunks) if port["id"] in (one["port_id"], *(sub["port_id"] for sub in one["sub_ports"]))
    ]
    for trunk in own:
        role = "the parent port" if trunk["port_id"] == port["id"] else "a subport"
        yield (
            f"The port is {role} of the trunk {titled(trunk['name'], trunk['id'])}. Neutron refuses to delete it "
            "while it belongs to that trunk."
        )
    if port["fixed_ips"] and not (own or in_use or port["device_owner"].startswith("network:")):
        yield (
            "A port keeps its address even when it is free, and a request for that address then still fails. Once the "
            "port is free, boot with --port and its id to use the address, or delete the port to release it."
        )
