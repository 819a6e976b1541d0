"""What Nova's databases have about each compute host. It does no I/O."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ..._db.deployment import Cell


class ComputeService(NamedTuple):
    cell: Cell
    up: bool
    host: str
    uuid: str | None
    created: datetime | None
    last_seen: datetime | None
    """None if the database has no heartbeat. The service may still have sent heartbeats to another place."""


class Node(NamedTuple):
    cell: Cell
    uuid: str | None
    host: str
    name: str
    ironic: bool
    address: str | None
    deleted: bool
    created: datetime | None
    changed: datetime | None


class Aggregate(NamedTuple):
    uuid: str | None
    name: str
    joined: datetime | None


class OpenMove(NamedTuple):
    server: str
    node: str
    """The name of the migration's compute node on this host, in lower case."""
    awaits_confirmation: bool
    """Whether this is a resize that started on this host and has reached its destination."""


@dataclass(eq=False)
class ComputeHost:
    name: str
    """The host's name, as one of its rows spells it."""
    service: ComputeService | None = None
    nodes: list[Node] = field(default_factory=list)
    """The host's compute nodes, including the deleted nodes."""
    mapped_to: Cell | None = None
    mapped_at: datetime | None = None
    has_mapping: bool = False
    aggregates: list[Aggregate] = field(default_factory=list)
    servers: Counter[str] = field(default_factory=Counter)
    """The number of live servers on each compute node, by the node's name in lower case."""
    others_nodes: set[str] = field(default_factory=set)
    """Those of these names that belong to another host's compute node."""
    moves: list[OpenMove] = field(default_factory=list)
    spellings: set[str] = field(default_factory=set)

    @property
    def live_nodes(self) -> list[Node]:
        return [node for node in self.nodes if not node.deleted]

    @property
    def up(self) -> bool:
        return bool(self.service and self.service.up)

    @property
    def cell(self) -> Cell | None:
        cells = (*(one.cell for one in (self.service, *self.live_nodes) if one), self.mapped_to)
        return next(filter(None, cells), None)

    @property
    def own_node(self) -> str | None:
        """Return the UUID of the only compute node of a host that has a compute service, or None.

        Nova does not copy aggregates to Placement for a service with Ironic nodes.
        """
        nodes = [node for node in self.live_nodes if self.service and node.cell is self.service.cell]
        return nodes[0].uuid if len(nodes) == 1 and not nodes[0].ironic else None

    @property
    def left_over(self) -> bool:
        return not self.service and bool(self.live_nodes or self.has_mapping or self.aggregates)


class HostRecords:
    def __init__(self) -> None:
        self.hosts: dict[str, ComputeHost] = {}
        """The hosts, by name in lower case."""
        self.nodes: dict[str, list[Node]] = defaultdict(list)
        """The compute nodes, by UUID."""
        self.live_by_name: dict[str, list[Node]] = defaultdict(list)

    def host(self, name: str) -> ComputeHost:
        """Return the host with this name. If nothing is left of the host, return a Host with no records."""
        return self.hosts.get(name.lower()) or ComputeHost(name)

    def is_live(self, node_uuid: str) -> bool:
        return any(not node.deleted for node in self.nodes.get(node_uuid, ()))

    def add(self, name: str) -> ComputeHost:
        host = self.hosts.setdefault(name.lower(), ComputeHost(name))
        host.spellings.add(name)
        return host

    def add_node(self, node: Node) -> None:
        self.nodes[node.uuid or ""].append(node)
        if not node.deleted:
            self.live_by_name[node.name.lower()].append(node)
        if node.host:
            self.add(node.host).nodes.append(node)


@dataclass(frozen=True)
class HostTarget:
    """A host is alive while it has a compute service. A provider is alive while a live compute node has its UUID."""

    type: str
    id: str
    name: str | None
    cell: Cell | None
    alive: bool
    records: HostRecords
    project_id: str | None = None
    dead_since: datetime | None = None
    unknown: str | None = None
    doubt: str | None = None
    hold: None = None
    sighting: str | None = None

    @property
    def state(self) -> str:
        return "live" if self.alive else "removed"
