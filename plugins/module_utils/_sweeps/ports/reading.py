"""Reads what the rules for ports need from Nova's databases and from Neutron."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta

from ..._cloud.neutron import Neutron
from ..._cloud.shapes import Port
from ..._nova import network_cache
from ..._nova.history import actions_of, launches_of, rows_of
from ..._nova.instance import CellRow, Instance
from ..._nova.network_cache import CacheEntry
from .cache_entry import PortNetwork
from .origin import PortHistory

CACHES = "instance_info_caches"
_NEIGHBOURS = 20


def port_history(instances: Collection[Instance], skew: timedelta) -> PortHistory:
    interfaces = rows_of(instances, "virtual_interfaces", "id, uuid, created_at")
    return PortHistory(
        actions_of(instances, ("create", "attach_interface")),
        {uuid: sorted((row[0], row[1], row[2]) for row in rows) for uuid, rows in interfaces.items()},
        launches_of(instances),
        skew,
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
    owner = row.cell.schema.as_in(CACHES, "instance_uuid", "i.uuid")
    caches = row.cell.db.rows(
        f"SELECT c.network_info FROM instances i STRAIGHT_JOIN {CACHES} c ON c.instance_uuid = {owner} "
        f"WHERE i.host = %s AND i.deleted = 0 AND c.network_info <> '[]' ORDER BY i.id DESC LIMIT {_NEIGHBOURS}",
        [row.host],
    )
    return [entry for (cache,) in caches for entry in network_cache.parse(cache) or ()]


def port_network(neutron: Neutron, port: Port) -> PortNetwork:
    return PortNetwork(
        neutron.network(port["network_id"]),
        neutron.subnets([ip["subnet_id"] for ip in port["fixed_ips"]]),
        neutron.floating_ips(port_id=port["id"]),
        list(neutron.ports(["fixed_ips"], network_id=port["network_id"], device_owner="network:dhcp")),
    )
