"""Problems with compute hosts that the operator must fix, each with its advice. It does no I/O."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from ..._base.host_names import is_host, short_name
from ..._base.reasons import needs_person
from ..._base.result import some_of
from ..._base.times import iso
from ..._db.deployment import Cell
from ..._engine.verdict import ANY_AGE, Report, report
from .records import ComputeHost, ComputeService, HostRecords


class Waiting(NamedTuple):
    """The servers whose old guests a host has yet to destroy."""

    deleted: Collection[str] = ()
    evacuated: Collection[str] = ()


def discover(cell: Cell) -> str:
    """Return the command that maps a cell's hosts.

    Without --by-service, the command skips a compute node that is already marked as mapped.
    """
    return f"nova-manage cell_v2 discover_hosts --by-service --cell_uuid {cell.uuid}"


def delete_service(service: ComputeService) -> str:
    return f"openstack --os-compute-api-version 2.53 compute service delete {service.uuid}"


def unmapped(host: ComputeHost) -> Report | None:
    service = host.service
    if not (service and service.up) or host.mapped_to is service.cell:
        return None
    cure, where = discover(service.cell), "to no cell"
    if other := host.mapped_to:
        where = f"to cell {other.label}"
        cure = f"nova-manage cell_v2 delete_host --cell_uuid {other.uuid} --host {shlex.quote(host.name)}; {cure}"
    evidence = f"Host {host.name} is up in cell {service.cell.label}, but it is mapped {where}."
    return report(
        "unmapped_host",
        evidence,
        needs_person(
            "The host is not mapped to its cell, so no new server can start on it. To map the host, run:", cure
        ),
        service.created,
    )


def stranded_resize(host: ComputeHost, server: str) -> Report | None:
    if host.service or not any(move.server == server and move.awaits_confirmation for move in host.moves):
        return None
    return report(
        "stranded_resize",
        f"The resize of server {server} is waiting for confirmation, but its source host {host.name} has no compute "
        "service.",
        needs_person(
            "The source host has no compute service, so confirming the resize fails with HTTP 500. Start "
            "nova-compute on that host again, which creates a new service. If nova-compute refuses to start because "
            "the host has guests, undefine the old copies of those guests there with virsh. Then run:",
            f"nova-manage cell_v2 discover_hosts --by-service; openstack server resize confirm {server}",
        ),
        ANY_AGE,
        server=server,
    )


def unused_service(host: ComputeHost, service: ComputeService, waiting: Waiting) -> Report:
    since = f" since {iso(service.last_seen)}" if service.last_seen else ""
    first = _before_deleting(waiting)
    return report(
        "unused_service",
        f"The compute service of host {host.name} is down{since}, and the host has no servers.",
        needs_person(
            "The compute service is down and unused. This collection never deletes a service, so you must decide. "
            f"{first}If a host comes back with guests but without a service, its nova-compute refuses to start. If "
            f"this host is permanently gone, run:",
            delete_service(service),
        ),
        ANY_AGE,
    )


def _before_deleting(servers: Waiting) -> str:
    """Return a warning about the servers that still wait for this host. It is empty, or it ends in a space."""
    groups = (
        ("deleted servers are still waiting for the host to clean up their guests", servers.deleted),
        ("servers were evacuated from the host, which still has their old guests", servers.evacuated),
    )
    if not (waiting := " ".join(f"These {what}: {some_of(sorted(set(uuids)))}." for what, uuids in groups if uuids)):
        return ""
    return (
        f"{waiting} If you delete the service, the cleanup stops holding these servers back. So first make sure that "
        "none of their guests is running on this host. "
    )


def new_names(records: HostRecords) -> dict[str, ComputeHost]:
    """Return the hosts that seem to have been renamed, as a map from the old name in lower case to the new host."""
    by_sign: dict[tuple[str, str | None], list[ComputeHost]] = defaultdict(list)
    for host in (host for host in records.hosts.values() if host.up):
        for sign in _signs(host, {node.name.lower() for node in host.live_nodes if not node.ironic}):
            by_sign[sign].append(host)
    found: dict[str, ComputeHost] = {}
    for name, old in records.hosts.items():
        nodes = {node.name.lower() for node in old.live_nodes}
        if old.up or any(node.ironic for node in old.nodes) or not (nodes or old.servers):
            continue
        for sign in _signs(old, nodes or set(old.servers)):
            # A replacement host may get the same address. That is a problem only if servers still name the old host.
            if len(twins := by_sign.get(sign, [])) != 1 or (sign[0] == "address" and not old.servers):
                continue
            if _is_later(twins[0], old) and (sign[0] != "name" or is_host(twins[0].name, name)):
                found.setdefault(name, twins[0])
    return found


def _signs(host: ComputeHost, nodes: set[str]) -> Iterator[tuple[str, str | None]]:
    yield from (("node", name) for name in sorted(nodes) if name)
    yield "name", short_name(host.name)
    yield from {("address", node.address) for node in host.live_nodes if node.address and not node.ironic}


def _is_later(new: ComputeHost, old: ComputeHost) -> bool:
    born = [(one.service and one.service.created) or datetime.min for one in (new, old)]
    return born[0] >= born[1]


def renamed(old: ComputeHost, new: ComputeHost, waiting: Waiting) -> Report | None:
    if not new.service:
        return None
    count = sum(old.servers.values())
    evidence = (
        f"Host {old.name} seems to have been renamed to {new.name}. Servers that still have the old host name: {count}."
    )
    if count:
        move = f"Move the servers of {new.name} to other hosts. " if new.servers else ""
        advice = needs_person(
            "Nobody can manage the servers that have the old host name. If both names are the same machine, give the "
            f"machine its old name back. {move}Stop nova-compute on the machine, set [DEFAULT] host = {old.name}, and "
            f"restore the old hostname. If the machine had a compute_id file, restore the old file{_node_id(old)}. "
            f"Start nova-compute again. Then run:",
            delete_service(new.service),
        )
    elif old.service:
        first, command = _before_deleting(waiting), delete_service(old.service)
        advice = needs_person(
            f"The records with the old host name can prevent the new host from registering. {first}To remove the old "
            f"records, run:",
            command,
        )
    else:
        return None  # the old host is then handled like any other removed host
    return report("renamed_host", evidence, advice, new.service.created, new_name=new.name)


def _node_id(host: ComputeHost) -> str:
    return f", which holds {host.live_nodes[0].uuid}" if len(host.live_nodes) == 1 else ""


def renamed_node(host: ComputeHost) -> Report | None:
    """Report a host whose machine was renamed, while its service kept the name that nova.conf sets."""
    nodes = host.live_nodes
    if not host.up or len(nodes) != 1 or nodes[0].ironic:
        return None
    # A server that names another host's node has the wrong host, which step server_repair reports.
    if not (old := sorted(host.servers.keys() - host.others_nodes - {nodes[0].name.lower(), ""})):
        return None
    return report(
        "renamed_host",
        f"The compute node of host {host.name} is called {nodes[0].name}, but the host's servers name the node "
        f"{', '.join(old)}.",
        needs_person(
            "The host's servers name an old compute node, so the host no longer counts the resources that they use. "
            f"If the machine was renamed, set its hostname back to {old[0]}, and restart libvirt and nova-compute. "
            "The step allocation_repair can then repair the allocations of those servers."
        ),
        nodes[0].created,
        new_name=nodes[0].name,
    )
