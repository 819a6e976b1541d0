"""Reads the records of compute hosts from Nova's databases.

Rows are joined by host name, because a compute node's service_id can be out of date.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import partial

from ..._base.budget import BUDGET
from ..._base.times import iso, parse_date
from ..._cloud.cloud import Cloud
from ..._cloud.placement import Placement
from ..._db.database import IN_WINDOW, Database
from ..._db.deployment import Cell, Deployment
from ..._db.session import Row
from ..._nova.census import Census
from ..._nova.endings import Endings
from ..._nova.guest_rule import suspects
from ..._nova.migrations import ENDED_MIGRATIONS
from .advice import Waiting
from .provider_trees import ProviderTree
from .records import Aggregate, ComputeHost, ComputeService, HostRecords, Node, OpenMove

_LIVE = "NOT COALESCE(deleted, 0)"

NODE_COLUMNS = (
    "COALESCE(host, ''), COALESCE(hypervisor_hostname, ''), LOWER(hypervisor_type) = 'ironic', host_ip, "
    "COALESCE(deleted, 0) <> 0, created_at, COALESCE(IF(deleted, deleted_at, NULL), updated_at, created_at)"
)
# An Ironic service that has just started has no nodes yet.
_MAY_RUN_IRONIC = (
    "SELECT s.host FROM services s WHERE s.deleted = 0 AND s.`binary` = 'nova-compute' AND NOT EXISTS (SELECT 1 "
    "FROM compute_nodes n WHERE n.deleted = 0 AND LOWER(n.hypervisor_type) <> 'ironic' AND n.host = {}) LIMIT 1"
)


def host_records(deployment: Deployment, census: Census, names: Collection[str] | None = None) -> HostRecords:
    """With `names`, read only the hosts and compute nodes whose name or UUID is among them."""
    return _Reader(deployment, census, names).records


class _Reader:
    def __init__(self, deployment: Deployment, census: Census, names: Collection[str] | None = None) -> None:
        self.records = HostRecords()
        self._names = None if names is None else {name.lower() for name in names}
        # A new host creates its service before its compute node. Read the nodes first, so that a new node never seems
        # to have no service.
        for node in deployment.gather(self._nodes):
            self.records.add_node(node)
        if self._names is not None:
            self._names.update(self.records.hosts)
        self._read_api(deployment)
        heartbeats = deployment.servicegroup_driver == "db"
        for name, service in deployment.gather(partial(self._services, census=census, heartbeats=heartbeats)):
            host = self.records.add(name)
            if not host.up:  # a host that has moved to another cell may have left its old service behind
                host.name, host.service = name, service
        for name, move in deployment.gather(self._moves):
            self.records.add(name).moves.append(move)
        for name, node, count in deployment.gather(self._servers):
            self.records.add(name).servers[node] += count
        named = {node for host in self.records.hosts.values() for node in host.servers}
        select = "SELECT LOWER(hypervisor_hostname) FROM compute_nodes WHERE deleted = 0 AND hypervisor_hostname IN %s"
        existing = {row[0] for row in deployment.gather(lambda cell: cell.db.rows_for(select, named))}
        for host in self.records.hosts.values():
            host.others_nodes |= existing.intersection(host.servers) - {node.name.lower() for node in host.live_nodes}

    def _rows(self, db: Database, select: str, *columns: str) -> Iterator[Row]:
        """Run `select`, limited to the wanted names in `columns`. `select` must end in a WHERE condition."""
        if self._names is None:
            return iter(db.rows(select))
        test = " OR ".join(f"LOWER({column}) IN %s" for column in columns)
        return iter(db.rows(f"{select} AND ({test})", [list(self._names)] * len(columns)) if self._names else ())

    def _nodes(self, cell: Cell) -> Iterator[Node]:
        select = f"SELECT LOWER(uuid), {NODE_COLUMNS} FROM compute_nodes WHERE TRUE"
        return (Node(cell, *row) for row in self._rows(cell.db, select, "uuid", "host", "hypervisor_hostname"))

    def _read_api(self, deployment: Deployment) -> None:
        cells = {cell.id: cell for cell in deployment.cells}
        mappings = "SELECT host, cell_id, created_at FROM host_mappings WHERE host <> ''"
        for name, cell_id, created in self._rows(deployment.api, mappings, "host"):
            host = self.records.add(name)
            host.has_mapping, host.mapped_to, host.mapped_at = True, cells.get(cell_id), created
        members = (
            "SELECT h.host, a.uuid, COALESCE(a.name, ''), h.created_at FROM aggregate_hosts h "
            "JOIN aggregates a ON a.id = h.aggregate_id WHERE h.host <> ''"
        )
        for name, *aggregate in self._rows(deployment.api, members, "h.host"):
            self.records.add(name).aggregates.append(Aggregate(*aggregate))

    def _services(self, cell: Cell, census: Census, *, heartbeats: bool) -> Iterator[tuple[str, ComputeService]]:
        uuid = cell.schema.column_or("services", "uuid", "NULL")
        seen = "COALESCE(last_seen_up, created_at)" if heartbeats else "NULL"
        select = f"SELECT host, {uuid}, created_at, {seen} FROM services WHERE {_LIVE} AND `binary` = 'nova-compute'"
        rows = list(self._rows(cell.db, f"{select} AND host <> ''", "host"))
        up = census.hosts(cell).up if rows else frozenset()
        return ((row[0], ComputeService(cell, row[0].lower() in up, *row)) for row in rows)

    def _moves(self, cell: Cell) -> Iterator[tuple[str, OpenMove]]:
        uuid = cell.schema.as_in("instances", "uuid", "m.instance_uuid")
        select = (
            "SELECT LOWER(i.uuid), m.status = 'finished', m.source_compute, m.source_node, m.dest_compute, m.dest_node "
            f"FROM migrations m STRAIGHT_JOIN instances i ON i.uuid = {uuid} "
            f"WHERE NOT COALESCE(i.deleted, 0) AND COALESCE(m.status, '') NOT IN {ENDED_MIGRATIONS}"
        )
        if self._names is None:
            rows = cell.db.in_windows(f"{select} AND m.id {IN_WINDOW}", "migrations")
        else:
            rows = self._rows(cell.db, select, "m.source_compute", "m.dest_compute")
        for server, finished, *ends in rows:
            for (name, node), waits in ((ends[:2], bool(finished)), (ends[2:], False)):
                if name:
                    yield name, OpenMove(server, (node or "").lower(), waits)

    def _servers(self, cell: Cell) -> Iterator[Row]:
        columns = "host, LOWER(COALESCE(node, '')), COUNT(*)"
        select = f"SELECT {columns} FROM instances WHERE {_LIVE} AND host {{}} GROUP BY host, node"
        if self._names is None:
            return cell.db.in_windows(select.format(f"<> '' AND id {IN_WINDOW}"), "instances")
        # Use the index, because this query runs before each write.
        spellings = {*self._names, *(name for host in self.records.hosts.values() for name in host.spellings)}
        return cell.db.rows_for(select.format("IN %s"), spellings)


def archived_nodes(deployment: Deployment, uuids: Collection[str]) -> dict[str, Row]:
    """Return the rows of these compute nodes from the shadow tables, as JSON for a sweep's notes."""
    return {
        uuid.lower(): (cell.uuid, *(iso(value) if isinstance(value, datetime) else value for value in values))
        for cell in deployment.cells
        for uuid, *values in cell.db.scan_for(NODE_COLUMNS, "shadow_compute_nodes", "uuid", uuids)
    }


def archived_node(deployment: Deployment, uuid: str, noted: Row | None) -> Node | None:
    cell = next((cell for cell in deployment.cells if noted and cell.uuid == noted[0]), None)
    if not (cell and noted):
        return None
    host, name, ironic, address, _deleted, _created, changed = noted[1:]
    return Node(cell, uuid, host, name, ironic, address, True, None, changed and parse_date(changed, "date"))


def waiting_for(host: ComputeHost, cell: Cell) -> Waiting:
    name = [sorted(host.spellings)]
    moved = cell.schema.as_in("instances", "uuid", "m.instance_uuid")
    ids: dict[str, int] = dict(
        cell.db.rows("SELECT LOWER(uuid), id FROM instances WHERE host IN %s AND deleted <> 0", name)
    )
    ids.update(
        cell.db.rows(
            f"SELECT LOWER(i.uuid), i.id FROM migrations m JOIN instances i ON i.uuid = {moved} "
            "WHERE i.deleted <> 0 AND (m.source_compute IN %s OR m.dest_compute IN %s)",
            name * 2,
        )
    )
    endings = Endings(cell, archived=False)
    deleted = [uuid for uuid, one in endings.read(endings.unusual(ids)) if host.name.lower() in suspects(one)]
    evacuated = (
        "SELECT LOWER(instance_uuid) FROM migrations "
        "WHERE source_compute IN %s AND migration_type = 'evacuation' AND status = 'done' AND deleted = 0"
    )
    return Waiting(deleted, [uuid for (uuid,) in cell.db.rows(evacuated, name) if uuid])


def ironic_heir(host: ComputeHost) -> str | None:
    """Return another compute service that may take over the host's Ironic nodes."""
    for cell in {node.cell for node in host.live_nodes if node.ironic}:
        for (name,) in cell.db.rows(_MAY_RUN_IRONIC.format(cell.schema.as_in("compute_nodes", "host", "s.host"))):
            return str(name)
    return None


def provider_tree(placement: Placement, roots: Iterable[str]) -> ProviderTree:
    members = [member for root in roots for member in placement.tree(root)]
    return ProviderTree(members, sorted({consumer for one in members for consumer in placement.claims_on(one.uuid)}))


def outside_aggregates(cloud: Cloud, records: HostRecords, providers: Collection[str]) -> Iterator[str]:
    """Yield the names of hosts whose provider is missing from an aggregate. This takes one request per aggregate."""
    members: dict[str, Collection[str]] = {}
    for name, host in records.hosts.items():
        node = host.own_node
        if node in providers:
            for uuid in filter(None, (one.uuid for one in host.aggregates)):
                if uuid not in members:
                    BUDGET.check()
                    members[uuid] = cloud.placement.providers(member_of=uuid).keys()
                if node not in members[uuid]:
                    yield name
