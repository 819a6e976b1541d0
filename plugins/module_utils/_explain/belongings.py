"""What is plainly wrong with a volume or a port, and what keeps it from being deleted. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from .._base.result import counted
from .._cloud.ports import HOST
from .._cloud.shapes import AttachmentEntry, Port, Volume, VolumeSnapshot
from .words import Trouble, listed, titled


def volume_troubles(volume: Volume, attachments: Collection[AttachmentEntry]) -> Iterator[Trouble]:
    id_, status = volume["id"], volume["status"]
    users = [one["instance"] or "none" for one in attachments if one["status"] == "attached"]
    if status not in ("available", "in-use", "reserved"):
        text = f"Volume {id_} is {status}, so Cinder refuses most requests for it."
        yield Trouble(text, "If that lasts, look for the cause in the log of cinder-volume.")
    elif users and status != "in-use":
        yield Trouble(
            f"Volume {id_} is {status}, although it is attached to server {listed(users)}. So Cinder refuses a detach.",
            "Someone may have reset its state. If no attach or move is under way, and the guest has the disk, run:",
            f"openstack volume set --state in-use {id_}",
        )


def what_blocks_a_delete(volume: Volume, snapshots: Sequence[VolumeSnapshot]) -> Iterator[str]:
    if snapshots:
        names = listed([titled(one["name"], one["id"]) for one in snapshots])
        yield f"Cinder refuses a plain delete of it, because it has {counted(len(snapshots), 'snapshot')}: {names}."
    if group := volume.get("group_id") or volume.get("consistencygroup_id"):
        yield f"Cinder refuses to delete it while it is in the group {group}."


def port_troubles(port: Port) -> Iterator[Trouble]:
    if port.get("binding:vif_type") == "binding_failed":
        advice = f"Check Neutron's agent on {port.get(HOST)}, and Neutron's log."
        yield Trouble(f"Neutron could not bind port {port['id']}, so it carries no traffic.", advice)
    if port.get("admin_state_up") is False:
        text = f"Someone has disabled port {port['id']}, so it carries no traffic."
        yield Trouble(text, "If that was a mistake, run:", f"openstack port set --enable {port['id']}")


def about_addresses(port: Port) -> Iterator[str]:
    if port["fixed_ips"] and not port["device_owner"].startswith("network:"):
        yield (
            "A port keeps its address even when it is free, and a request for that address then still fails. Once the "
            "port is free, boot with --port and its id to use the address, or delete the port to release it."
        )
