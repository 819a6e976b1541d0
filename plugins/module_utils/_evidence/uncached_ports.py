"""What must be known before a port goes back into a live server's network cache."""

from __future__ import annotations

import shlex

from .._census import CellRow
from .._cloud.service import Json
from .._engine.verdict import Report, report
from . import network_cache
from .port_origin import port_date

_CACHES = "instance_info_caches"
_NEIGHBOURS = 20


def unplugged(row: CellRow, uuid: str, port: Json) -> Report | None:
    """Any user can make a port that names a server. In the cache, it would keep libvirt from starting that server."""
    host, kind = port.get("binding:host_id"), port.get("binding:vif_type")
    plugged = "SELECT 1 FROM virtual_interfaces WHERE instance_uuid = %s AND uuid = %s AND deleted = 0"
    if port["project_id"] != row.project_id or not row.cell.db.rows(plugged, [uuid, port["id"]]):
        why = "Nova has no record that it was ever plugged in"
        advice = (
            "If the guest does not have this interface, free the port. Attach it through Nova if the server needs it. "
            f"To free it, run: openstack port unset --device --device-owner --host {port['id']}"
        )
    elif row.vm_state == "shelved_offloaded" and kind:
        return None  # the unshelve binds it, and builds its entry anew
    elif not host or kind in ("unbound", "binding_failed"):
        why = "Neutron has not bound it to a host"
        advice = f"Do not reboot the server before it is bound. Check Neutron's agent on {row.host}, then run again."
        advice += f" To bind it, run: openstack port set --host {shlex.quote(row.host or 'HOST')} {port['id']}"
    elif host.lower() not in ((row.host or "").lower(), (row.node or "").lower()):  # a bare-metal port names its node
        why = f"it is bound to {host}, and Nova says that the server is on {row.host or 'no host'}"
        advice = (
            "After a failed move the guest may be on either host, and a reboot could start a second one. "
            f"Look for it on both with: virsh domstate {uuid}"
        )
    else:
        return None
    evidence = f"The port names this server and is not in its network cache, but {why}."
    return report("unplugged_port", evidence, f"It is not put into the cache. {advice}", port_date(port, "updated_at"))


def neighbours(row: CellRow) -> list[Json]:
    """Entries of the newest servers on the same host."""
    owner = row.cell.schema.as_in(_CACHES, "instance_uuid", "i.uuid")
    caches = row.cell.db.rows(
        f"SELECT c.network_info FROM instances i STRAIGHT_JOIN {_CACHES} c ON c.instance_uuid = {owner} "
        f"WHERE i.host = %s AND i.deleted = 0 AND c.network_info <> '[]' ORDER BY i.id DESC LIMIT {_NEIGHBOURS}",
        [row.host],
    )
    return [entry for (cache,) in caches for entry in network_cache.parse(cache) or ()]
