"""The proof that one of this Nova's compute nodes left a resource provider behind. It does no I/O."""

from __future__ import annotations

import shlex
from datetime import datetime, timedelta
from typing import NamedTuple

from ..._base.reasons import Code, Reason
from ..._base.times import now
from .records import ComputeHost, HostRecords, Node

# When an Ironic node moves, one service deletes its row and the next service restores the row. In between, the node
# looks exactly like a node that was removed.
_IRONIC_MOVE = timedelta(hours=1)


class Proof(NamedTuple):
    deleted: Node | None
    """The deleted row of the provider's own compute node."""
    blocked: Node | None
    """A live compute node that has the provider's name, but has no provider of its own."""

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self if node]

    @property
    def since(self) -> datetime | None:
        return self.deleted.changed if self.deleted else self.blocked.created if self.blocked else None


def find(records: HostRecords, uuid: str, archived: Node | None, unregistered: Node | None) -> Proof:
    """Return the proof for a provider whose UUID belongs to no live compute node."""
    return Proof(
        max(records.nodes.get(uuid, ()), key=lambda node: node.changed or datetime.min, default=archived), unregistered
    )


def why_kept(records: HostRecords, proof: Proof) -> Reason | None:
    for node in proof.nodes:
        if reason := in_use(records.host(node.host), node.name):
            return reason
    if any(node.ironic for node in proof.nodes) and not (proof.since and now() - proof.since > _IRONIC_MOVE):
        return Reason(
            Code.BUSY,
            "An Ironic node looks removed while it moves to another compute service, so its resource provider is kept "
            "for one hour. Run again after that.",
        )
    if proof.blocked and not proof.deleted and not records.host(proof.blocked.host).up:
        return Reason(
            Code.HOST_DOWN,
            "Only the name of the resource provider links it to this Nova, and the host with that name is not up. The "
            "machine may now belong to another region, so the provider is not removed. If the machine belongs to this "
            "Nova, start its nova-compute and run again.",
        )
    host = records.host(proof.deleted.host) if proof.deleted and not proof.deleted.ironic else None
    if host and host.service and not host.live_nodes:
        return Reason(
            Code.HAS_SERVICE,
            f"Host {host.name} still has a compute service, which may use this resource provider again when it next "
            "starts. So the provider is not removed. Start nova-compute on the host. If the host is permanently gone, "
            "delete its compute service instead.",
        )
    return None


def in_use(host: ComputeHost, node: str | None = None) -> Reason | None:
    """Return a reason if live servers or unfinished migrations still use the host.

    With `node`, only those on that node count. A row that names no node also counts, because it may be on any node.
    """
    nodes = None if node is None else (node.lower(), "")
    if count := sum(count for name, count in host.servers.items() if nodes is None or name in nodes):
        cure = (
            "Bare-metal servers cannot be moved, so give their nodes to another compute service first"
            if any(one.ironic for one in host.nodes)
            else "Migrate, evacuate or delete those servers first"
        )
        return Reason(
            Code.HAS_SERVERS,
            f"The host still has live servers ({count}), so it cannot be cleaned up. {cure}. To list them, run:",
            f"openstack server list --all-projects --host {shlex.quote(host.name)}",
        )
    if move := next((move for move in host.moves if nodes is None or move.node in nodes), None):
        return Reason(
            Code.HAS_MOVES,
            f"A migration of server {move.server} from or to this host is not finished, so the host cannot be cleaned "
            "up. End that migration first, and run again.",
        )
    return None
