"""What proves that a provider is left from one of this Nova's compute nodes."""

from __future__ import annotations

import shlex
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from .._base.times import iso, now, parse_date
from .._cloud.placement import Placement
from .._db.deployment import Deployment
from .._engine.verdict import Reason
from .records import NODE_COLUMNS, Host, HostRecords, Node

# One service deletes the row and the next brings it back. Nothing tells that from a node that was removed.
_IRONIC_MOVE = timedelta(hours=1)


class Proof(NamedTuple):
    deleted: Node | None
    """Its own node's row."""
    blocked: Node | None
    """A live node that has its name, and no provider."""

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self if node]

    @property
    def since(self) -> datetime | None:
        return self.deleted.changed if self.deleted else self.blocked.created if self.blocked else None


def archived_nodes(deployment: Deployment, uuids: Collection[str]) -> dict[str, list[Any]]:
    """As JSON, for a kind's notes."""
    return {
        uuid.lower(): [cell.uuid, *(iso(value) if isinstance(value, datetime) else value for value in values)]
        for cell in deployment.cells
        for uuid, *values in cell.db.scan_for(NODE_COLUMNS, "shadow_compute_nodes", "uuid", uuids)
    }


def archived_node(deployment: Deployment, uuid: str, noted: list[Any] | None) -> Node | None:
    cell = next((cell for cell in deployment.cells if noted and cell.uuid == noted[0]), None)
    if not (cell and noted):
        return None
    host, name, ironic, address, _deleted, _created, changed = noted[1:]
    return Node(cell, uuid, host, name, ironic, address, True, None, changed and parse_date(changed, "date"))


def find(placement: Placement, records: HostRecords, uuid: str, name: str, archived: Node | None) -> Proof:
    """For a provider whose UUID no live node has."""
    deleted = max(records.nodes.get(uuid, ()), key=lambda node: node.changed or datetime.min, default=archived)
    namesakes = (node for node in records.live_by_name.get(name.lower(), ()) if node.uuid)
    return Proof(deleted, next((node for node in namesakes if not placement.providers(uuid=str(node.uuid))), None))


def why_kept(records: HostRecords, proof: Proof) -> Reason | None:
    for node in proof.nodes:
        if reason := in_use(records.host(node.host), node.name):
            return reason
    if any(node.ironic for node in proof.nodes) and not (proof.since and now() - proof.since > _IRONIC_MOVE):
        return Reason("busy", "An Ironic node looks like this while it moves to another service, so we wait an hour.")
    if proof.blocked and not proof.deleted and not records.host(proof.blocked.host).up:
        return Reason(
            "host_down",
            "Only its name ties it to this Nova, and that host is not up. The machine may now belong to another "
            "region. If it is this Nova's, start its nova-compute and run again.",
        )
    host = records.host(proof.deleted.host) if proof.deleted and not proof.deleted.ironic else None
    if host and host.service and not host.live_nodes:
        return Reason(
            "has_service",
            f"Host {host.name} still has a compute service, and may take this provider back when it next starts. "
            "Start it or, if it is gone for good, delete its service.",
        )
    return None


def in_use(host: Host, node: str | None = None) -> Reason | None:
    """With `node`, by what is on that node alone. What names no node may be on any."""
    nodes = None if node is None else (node.lower(), "")
    if count := sum(count for name, count in host.servers.items() if nodes is None or name in nodes):
        return Reason(
            "has_servers",
            f"Live servers are still on it: {count}. Move, evacuate or delete them first. To list them, run: "
            f"openstack server list --all-projects --host {shlex.quote(host.name)}",
        )
    if move := next((move for move in host.moves if nodes is None or move.node in nodes), None):
        return Reason(
            "has_moves", f"A move of server {move.server} from or to it is not finished. End that move first."
        )
    return None
