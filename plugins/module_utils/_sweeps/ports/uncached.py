"""The checks that must pass before a port is put back into a live server's network info cache."""

from __future__ import annotations

import shlex

from ..._base.reasons import needs_person
from ..._cloud.neutron import Neutron
from ..._cloud.shapes import Port
from ..._engine.verdict import Report, report
from ..._nova import network_cache
from ..._nova.census import CellRow
from ..._nova.network_cache import CacheEntry
from .origin import port_date

_CACHES = "instance_info_caches"
_NEIGHBOURS = 20


def unplugged(neutron: Neutron, row: CellRow, uuid: str, port: Port) -> Report | None:
    """Report a port that must not be put into the cache.

    Any user can create a port that names a server. In the cache, such a port would stop libvirt from starting it.
    """
    host, kind = port.get("binding:host_id"), port.get("binding:vif_type")
    plugged = "SELECT 1 FROM virtual_interfaces WHERE instance_uuid = %s AND uuid = %s AND deleted = 0"
    if port["project_id"] != row.project_id or not row.cell.db.rows(plugged, [uuid, port["id"]]):
        why = "Nova has no record that the port was ever attached to the server"
        advice = (
            "If the guest does not have this interface, free the port. If the server needs the port, attach it through "
            f"Nova after that. To free it, {neutron.how_to_free(port)}"
        )
    elif row.vm_state == "shelved_offloaded" and kind:
        return None  # an unshelve binds the port, and builds a new cache entry for it
    elif not host or kind in ("unbound", "binding_failed"):
        why = "Neutron has not bound the port to a host"
        advice = (
            f"Do not reboot the server before the port is bound. Check Neutron's agent on {row.host}, then run again."
        )
        advice += f" To bind it, run: openstack port set --host {shlex.quote(row.host or 'HOST')} {port['id']}"
    elif host.lower() not in ((row.host or "").lower(), (row.node or "").lower()):  # a bare-metal port names its node
        why = f"the port is bound to {host}, and Nova says that the server is on {row.host or 'no host'}"
        advice = (
            "After a failed move the guest may be on either host, and a reboot could start a second guest. Look for "
            f"the guest on both hosts with: virsh domstate {uuid}"
        )
    else:
        return None
    evidence = f"The port names this server, but is not in the server's network info cache. Also, {why}."
    return report(
        "unplugged_port",
        evidence,
        needs_person(f"The cleanup does not add the port to the cache. {advice}"),
        port_date(port, "updated_at"),
    )


def service_version(row: CellRow) -> int:
    """Return the version number of the server's nova-compute, or 0 if its host has no service.

    For a server with no host, return that of the cell's oldest nova-compute.
    """
    select = (
        "SELECT MIN(version) FROM services WHERE COALESCE(host = %s, TRUE) AND `binary` = 'nova-compute' "
        "AND deleted = 0"
    )
    return int(row.cell.db.rows(select, [row.host])[0][0] or 0)


def neighbours(row: CellRow) -> list[CacheEntry]:
    """Return the network info cache entries of the newest servers on the same host."""
    owner = row.cell.schema.as_in(_CACHES, "instance_uuid", "i.uuid")
    caches = row.cell.db.rows(
        f"SELECT c.network_info FROM instances i STRAIGHT_JOIN {_CACHES} c ON c.instance_uuid = {owner} "
        f"WHERE i.host = %s AND i.deleted = 0 AND c.network_info <> '[]' ORDER BY i.id DESC LIMIT {_NEIGHBOURS}",
        [row.host],
    )
    return [entry for (cache,) in caches for entry in network_cache.parse(cache) or ()]
