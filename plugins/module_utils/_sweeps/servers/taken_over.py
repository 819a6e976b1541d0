"""Finds ports and volumes that someone has taken over from a server whose delete stopped halfway. It does no I/O.

When Nova deletes the server again, it trusts the server's own records, and does not check who has them now.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._base.reasons import Code, Reason
from ..._cloud.cinder import OWNER
from ..._cloud.ports import server_of
from ..._cloud.shapes import Port
from ..live.block_devices import BLOCK_DEVICES, AttachedVolume, BlockDevice
from ..live.server import Server

_THEN_AUDIT = (
    "Run the SQL below. Then run a new audit before you delete the server, because other ports or volumes may be "
    "affected too. Run in the cell's database:"
)


def objection(
    server: Server, ports: Sequence[Port | None], disks: Sequence[tuple[BlockDevice, AttachedVolume]]
) -> Reason | None:
    """Return why deleting the server would harm a port or a volume that is in use.

    `ports` has the port of each entry in the server's network info cache, or None if that port is gone.
    """
    return next(_ports(server.uuid, ports), None) or next(_volumes(server, disks), None)


def _ports(uuid: str, ports: Sequence[Port | None]) -> Iterator[Reason]:
    for place, port in enumerate(ports):
        if port and port["device_id"] and server_of(port) != uuid:
            yield Reason(
                Code.PORT_REUSED,
                f"Do not delete the server yet. Port {port['id']} now belongs to another device, but is still in this "
                "server's network info cache. A delete could disconnect the port from its new owner. "
                f"{_THEN_AUDIT} UPDATE instance_info_caches SET "
                f"network_info = JSON_REMOVE(network_info, '$[{place}]') WHERE instance_uuid = '{uuid}' "
                f"AND JSON_UNQUOTE(JSON_EXTRACT(network_info, '$[{place}].id')) = '{port['id']}'",
            )


def _volumes(server: Server, disks: Sequence[tuple[BlockDevice, AttachedVolume]]) -> Iterator[Reason]:
    for device, volume in disks:
        if not volume.body:
            continue
        # Nova refuses to detach from a server in ERROR. So people rescue a volume in Cinder, and Nova is not told.
        rescued = not volume.own or volume.body["status"] == "available"
        disconnects = device.connected or any(one.id == device.attachment_id for one in volume.own)
        if disconnects and volume.others and not volume.body.get("multiattach"):
            harm = "is now attached elsewhere. A delete could disconnect the volume from its new server"
            # With no attachment id at all, Nova would tell the storage to drop this host's connection.
            change = "delete_on_termination = 0, connection_info = NULL, attachment_id = UUID()"
        elif device.deleted_with_server and (rescued or volume.body.get(OWNER) != server.owner["project_id"]):
            sign = "is no longer attached to this server" if rescued else "now belongs to another project"
            harm = f"{sign}, so someone may have rescued it. A delete would destroy it"
            change = "delete_on_termination = 0"
        else:
            continue
        yield Reason(
            Code.VOLUME_REUSED,
            f"Do not delete the server yet. Volume {volume.id} {harm}. {_THEN_AUDIT} "
            f"UPDATE {BLOCK_DEVICES} SET {change} WHERE id = {device.id}",
        )
