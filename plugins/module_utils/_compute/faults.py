"""Faults of compute hosts that need a person, each with its cure."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from .._base.host_names import is_host, short_name
from .._base.result import some_of
from .._base.times import iso
from .._db.deployment import Cell
from .._engine.verdict import ANY_AGE, Report, report
from .._hosts import DESTROYED, GUEST, untidy_moves
from .records import Host, HostRecords, Service


def discover(cell: Cell) -> str:
    """Without --by-service, it passes over a node that is marked as mapped."""
    return f"nova-manage cell_v2 discover_hosts --by-service --cell_uuid {cell.uuid}"


def delete_service(service: Service) -> str:
    return f"openstack --os-compute-api-version 2.53 compute service delete {service.uuid}"


def unmapped(host: Host) -> Report | None:
    service = host.service
    if not (service and service.up) or host.mapped_to is service.cell:
        return None
    cure, where = discover(service.cell), "to no cell"
    if other := host.mapped_to:
        where = f"to cell {other.label}"
        cure = f"nova-manage cell_v2 delete_host --cell_uuid {other.uuid} --host {shlex.quote(host.name)}; {cure}"
    evidence = f"Host {host.name} is up in cell {service.cell.label}, and is mapped {where}."
    return report("unmapped_host", evidence, f"No new server can start on it. To map it, run: {cure}", service.created)


def stranded_resize(host: Host, server: str) -> Report | None:
    if host.service or not any(move.server == server and move.awaits_confirmation for move in host.moves):
        return None
    return report(
        "stranded_resize",
        f"The resize of server {server} awaits confirmation, and its source {host.name} has no compute service.",
        "So a confirm answers 500. Start nova-compute on that host again, which makes its service anew. If it refuses "
        "because it has guests, undefine their old copies there with virsh. Then run: "
        f"nova-manage cell_v2 discover_hosts --by-service; openstack server resize confirm {server}",
        ANY_AGE,
        server=server,
    )


def unused_service(host: Host, service: Service) -> Report:
    since = f" since {iso(service.last_seen)}" if service.last_seen else ""
    first = _before_deleting(host, service)
    return report(
        "unused_service",
        f"The compute service of host {host.name} is down{since}, and has no servers.",
        f"We never delete a service. {first}A host that comes back with guests and no service refuses to start. If "
        f"this one is gone for good, run: {delete_service(service)}",
        ANY_AGE,
    )


def _before_deleting(host: Host, service: Service) -> str:
    """It is empty, or ends in a space."""
    if not (waiting := " ".join(_waiting_for(host, service.cell))):
        return ""
    return (
        f"{waiting} Deleting the service ends our holds on those, so first make sure that none of their guests runs. "
    )


def _waiting_for(host: Host, cell: Cell) -> Iterator[str]:
    name = [sorted(host.spellings)]
    deleted = f"SELECT LOWER(uuid) FROM instances WHERE host IN %s AND deleted <> 0 AND ({GUEST}) <> {DESTROYED}"
    copies = f"{untidy_moves(cell)} (m.source_compute IN %s OR m.dest_compute IN %s) AND NOT t.host IN %s"
    evacuated = (
        "SELECT LOWER(instance_uuid) FROM migrations "
        "WHERE source_compute IN %s AND migration_type = 'evacuation' AND status = 'done' AND deleted = 0"
    )
    for what, rows in (
        ("deleted servers still wait for it", [*cell.db.rows(deleted, name), *cell.db.rows(copies, name * 3)]),
        ("servers were evacuated from it, and it still has their old guests", cell.db.rows(evacuated, name)),
    ):
        if uuids := sorted({row[0] for row in rows if row[0]}):
            yield f"These {what}: {some_of(uuids)}."


def new_names(records: HostRecords) -> dict[str, Host]:
    """For each host that seems to have been renamed, by its old name in lower case, what it has become."""
    by_sign: dict[tuple[str, str | None], list[Host]] = defaultdict(list)
    for host in (host for host in records.hosts.values() if host.up):
        for sign in _signs(host, {node.name.lower() for node in host.live_nodes if not node.ironic}):
            by_sign[sign].append(host)
    found: dict[str, Host] = {}
    for name, old in records.hosts.items():
        nodes = {node.name.lower() for node in old.live_nodes}
        if old.up or any(node.ironic for node in old.nodes) or not (nodes or old.servers):
            continue
        for sign in _signs(old, nodes or set(old.servers)):
            # A replacement may get the address too, and that is no fault unless servers were left behind.
            if len(twins := by_sign.get(sign, [])) != 1 or (sign[0] == "address" and not old.servers):
                continue
            if _is_later(twins[0], old) and (sign[0] != "name" or is_host(twins[0].name, name)):
                found.setdefault(name, twins[0])
    return found


def _signs(host: Host, nodes: set[str]) -> Iterator[tuple[str, str | None]]:
    yield from (("node", name) for name in sorted(nodes) if name)
    yield "name", short_name(host.name)
    yield from {("address", node.address) for node in host.live_nodes if node.address and not node.ironic}


def _is_later(new: Host, old: Host) -> bool:
    born = [(one.service and one.service.created) or datetime.min for one in (new, old)]
    return born[0] >= born[1]


def renamed(old: Host, new: Host) -> Report | None:
    if not new.service:
        return None
    count = sum(old.servers.values())
    evidence = f"Host {old.name} seems to have been renamed to {new.name}. Servers with the old name: {count}."
    if count:
        move = f"Move the servers of {new.name} away. " if new.servers else ""
        advice = (
            f"Nobody can act on those servers. If it is the same machine, give it its old name back. {move}Stop "
            f"nova-compute there, set [DEFAULT] host = {old.name}, and put back its old hostname and, if it had one, "
            f"its old compute_id file{_node_id(old)}. Start it again. Then run: {delete_service(new.service)}"
        )
    elif old.service:
        first, command = _before_deleting(old, old.service), delete_service(old.service)
        advice = f"The old records can keep the new host from registering. {first}To remove them, run: {command}"
    else:
        return None  # it is then a removed host like any other
    return report("renamed_host", evidence, advice, new.service.created, new_name=new.name)


def _node_id(host: Host) -> str:
    return f", which holds {host.live_nodes[0].uuid}" if len(host.live_nodes) == 1 else ""


def renamed_node(host: Host) -> Report | None:
    """The service kept its name from nova.conf, and the machine got another."""
    nodes = host.live_nodes
    if not host.up or len(nodes) != 1 or nodes[0].ironic:
        return None
    if not (old := sorted(host.servers.keys() - {nodes[0].name.lower(), ""})):
        return None
    return report(
        "renamed_host",
        f"The compute node of host {host.name} is called {nodes[0].name}, but its servers name {', '.join(old)}.",
        f"The host no longer counts what they use. If the machine was renamed, set its hostname back to {old[0]} and "
        "restart libvirt and nova-compute. Step allocation_repair then mends those servers' allocations.",
        nodes[0].created,
        new_name=nodes[0].name,
    )
