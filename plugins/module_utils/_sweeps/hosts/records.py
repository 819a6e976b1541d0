"""Reads the records of compute hosts from Nova's databases.

Rows are joined by host name, because a compute node's service_id can be out of date.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ..._db.database import Database
from ..._db.deployment import Cell, Deployment
from ..._db.session import Row
from ..._nova.census import Census
from ..._nova.history import ENDED_MIGRATIONS

_LIVE = "NOT COALESCE(deleted, 0)"
NODE_COLUMNS = (
    "COALESCE(host, ''), COALESCE(hypervisor_hostname, ''), LOWER(hypervisor_type) = 'ironic', host_ip, "
    "COALESCE(deleted, 0) <> 0, created_at, COALESCE(IF(deleted, deleted_at, NULL), updated_at, created_at)"
)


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
    def left_over(self) -> bool:
        return not self.service and bool(self.live_nodes or self.has_mapping or self.aggregates)


class HostRecords:
    """The records of all compute hosts.

    With `names`, it reads only the hosts and compute nodes whose name or UUID is in `names`.
    """

    def __init__(self, deployment: Deployment, census: Census, names: Collection[str] | None = None) -> None:
        self.hosts: dict[str, ComputeHost] = {}
        """The hosts, by name in lower case."""
        self.nodes: dict[str, list[Node]] = defaultdict(list)
        """The compute nodes, by UUID."""
        self.live_by_name: dict[str, list[Node]] = defaultdict(list)
        self._names = None if names is None else {name.lower() for name in names}
        # A new host creates its service before its compute node. Read the nodes first, so that a new node never seems
        # to have no service.
        for cell in deployment.cells:
            self._read_nodes(cell)
        if self._names is not None:
            self._names.update(self.hosts)
        self._read_api(deployment)
        for cell in deployment.cells:
            self._read_services(cell, census, heartbeats=deployment.servicegroup_driver == "db")
        for cell in deployment.cells:
            self._read_moves(cell)
            self._read_servers(cell)

    def host(self, name: str) -> ComputeHost:
        """Return the host with this name. If nothing is left of the host, return a Host with no records."""
        return self.hosts.get(name.lower()) or ComputeHost(name)

    def is_live(self, node_uuid: str) -> bool:
        return any(not node.deleted for node in self.nodes.get(node_uuid, ()))

    def _add(self, name: str) -> ComputeHost:
        host = self.hosts.setdefault(name.lower(), ComputeHost(name))
        host.spellings.add(name)
        return host

    def _rows(self, db: Database, select: str, *columns: str) -> Iterator[Row]:
        """Run `select`, limited to the wanted names in `columns`. `select` must end in a WHERE condition."""
        if self._names is None:
            return iter(db.rows(select))
        test = " OR ".join(f"LOWER({column}) IN %s" for column in columns)
        return iter(db.rows(f"{select} AND ({test})", [list(self._names)] * len(columns)) if self._names else ())

    def _read_nodes(self, cell: Cell) -> None:
        select = f"SELECT LOWER(uuid), {NODE_COLUMNS} FROM compute_nodes WHERE TRUE"
        for node in (Node(cell, *row) for row in self._rows(cell.db, select, "uuid", "host", "hypervisor_hostname")):
            self.nodes[node.uuid or ""].append(node)
            if not node.deleted:
                self.live_by_name[node.name.lower()].append(node)
            if node.host:
                self._add(node.host).nodes.append(node)

    def _read_api(self, deployment: Deployment) -> None:
        cells = {cell.id: cell for cell in deployment.cells}
        mappings = "SELECT host, cell_id, created_at FROM host_mappings WHERE host <> ''"
        for name, cell_id, created in self._rows(deployment.api, mappings, "host"):
            host = self._add(name)
            host.has_mapping, host.mapped_to, host.mapped_at = True, cells.get(cell_id), created
        members = (
            "SELECT h.host, a.uuid, COALESCE(a.name, ''), h.created_at FROM aggregate_hosts h "
            "JOIN aggregates a ON a.id = h.aggregate_id WHERE h.host <> ''"
        )
        for name, *aggregate in self._rows(deployment.api, members, "h.host"):
            self._add(name).aggregates.append(Aggregate(*aggregate))

    def _read_services(self, cell: Cell, census: Census, *, heartbeats: bool) -> None:
        uuid = cell.schema.column_or("services", "uuid", "NULL")
        seen = "COALESCE(last_seen_up, created_at)" if heartbeats else "NULL"
        select = f"SELECT host, {uuid}, created_at, {seen} FROM services WHERE {_LIVE} AND `binary` = 'nova-compute'"
        rows = list(self._rows(cell.db, f"{select} AND host <> ''", "host"))
        up = census.hosts(cell).up if rows else frozenset()
        for row in rows:
            host = self._add(row[0])
            if not host.up:  # a host that has moved to another cell may have left its old service behind
                host.name, host.service = row[0], ComputeService(cell, row[0].lower() in up, *row)

    def _read_moves(self, cell: Cell) -> None:
        uuid = cell.schema.as_in("instances", "uuid", "m.instance_uuid")
        select = (
            "SELECT LOWER(i.uuid), m.status = 'finished', m.source_compute, m.source_node, m.dest_compute, m.dest_node "
            f"FROM migrations m STRAIGHT_JOIN instances i ON i.uuid = {uuid} "
            f"WHERE NOT COALESCE(i.deleted, 0) AND COALESCE(m.status, '') NOT IN {ENDED_MIGRATIONS}"
        )
        for server, finished, *ends in self._rows(cell.db, select, "m.source_compute", "m.dest_compute"):
            for (name, node), waits in ((ends[:2], bool(finished)), (ends[2:], False)):
                if name:
                    self._add(name).moves.append(OpenMove(server, (node or "").lower(), waits))

    def _read_servers(self, cell: Cell) -> None:
        columns = "host, LOWER(COALESCE(node, '')), COUNT(*)"
        select = f"SELECT {columns} FROM instances WHERE {_LIVE} AND host {{}} GROUP BY host, node"
        if self._names is None:
            rows = iter(cell.db.rows(select.format("<> ''")))
        else:  # use the index, because this query runs before each write
            spellings = {*self._names, *(name for host in self.hosts.values() for name in host.spellings)}
            rows = cell.db.rows_for(select.format("IN %s"), spellings)
        for name, node, count in rows:
            self._add(name).servers[node] += count
