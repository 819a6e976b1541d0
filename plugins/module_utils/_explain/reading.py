"""Reads the facts for a story. Each place is asked separately, so one that is down affects only its own line."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from .._archive import export
from .._base.budget import OutOfTimeError
from .._base.errors import CleanupError
from .._base.values import as_uuid
from .._cloud.cinder import OWNER, SERVICE_TYPES
from .._cloud.cloud import Cloud
from .._cloud.placement import resources_of
from .._cloud.ports import HOST
from .._cloud.shapes import AttachmentEntry, FloatingIp, Port, Volume
from .._db.deployment import Cell, Deployment
from .._db.session import Record, Row
from .._engine import subject as subjects
from .._engine.services import Services
from .._engine.subject import Reach, Subject
from .._hypervisors.witness import Hypervisors
from .._nova import snapshots
from .._nova.activity import DELETES
from .._nova.compute_services import Hosts
from .._nova.history import lookup
from .facts import (
    Allocated,
    ApiRows,
    Attached,
    Condition,
    HostInventory,
    HostRows,
    ImageFacts,
    MigrationRow,
    NodeRow,
    PastAction,
    PortFacts,
    ProviderUsage,
    ServerFacts,
    ServerRow,
    ServiceRow,
    ServiceVersion,
    Use,
    VolumeFacts,
)
from .words import CINDER, GLANCE, NEUTRON, NOT_READ, PLACEMENT, Answer, Owners, items

T = TypeVar("T")
_PORT_FIELDS = ["name", "fixed_ips", "admin_state_up", "binding:vif_type", HOST]
_MOST_ACTIONS = 5
_COLUMNS = "display_name, project_id, user_id, host, vm_state, task_state, deleted, created_at, deleted_at"


@dataclass
class Reader:
    deployment: Deployment
    services: Services
    use_cloud: bool
    export_dir: Path | None
    hypervisors: Hypervisors
    not_checked: dict[str, str] = field(default_factory=dict)
    """Why each of these places could not be read. A place that has failed is not asked again."""
    owners: Owners = field(default_factory=Owners)

    def server(self, uuid: str) -> ServerFacts:
        def in_api() -> list[ApiRows]:
            api, labels = self.deployment.api, {cell.id: cell.label for cell in self.deployment.cells}
            mappings = api.rows("SELECT cell_id FROM instance_mappings WHERE instance_uuid = %s", [uuid])
            building = api.rows("SELECT created_at FROM build_requests WHERE instance_uuid = %s", [uuid])
            cell = labels.get(mappings[0][0]) if mappings else None
            return [ApiRows(bool(mappings), cell, bool(building), building[0][0] if building else None)]

        def in_cell(cell: Cell) -> Iterator[ServerRow]:
            rows = cell.db.rows(f"SELECT {_COLUMNS} FROM instances WHERE uuid = %s", [uuid])
            return (ServerRow(cell, False, *row) for row in rows)

        def archived() -> Iterator[ServerRow]:
            for cell in self.deployment.readable:
                yield from (
                    ServerRow(cell, True, *row[1:])
                    for row in cell.db.scan_for(_COLUMNS, "shadow_instances", "uuid", [uuid])
                )

        def volumes(cloud: Cloud) -> Iterator[Attached]:
            own = (one for one in cloud.cinder.attachments(instance_id=uuid) if as_uuid(one["instance"]) == uuid)
            return ((one, cloud.cinder.volume(one["volume_id"])) for one in own)

        facts = ServerFacts(
            uuid,
            self.ask("API database", in_api),
            self.ask_cells(in_cell),
            self.ask("Shadow tables", archived),
            [cell.label for cell in self.deployment.cells if cell.failure],
            self.ask_cloud(CINDER, volumes),
            self.ask_cloud(NEUTRON, lambda cloud: cloud.neutron.ports(_PORT_FIELDS, device_id=uuid)),
            self.allocations(uuid),
            self.hypervisors,
        )
        return self._with_history(facts)

    def _with_history(self, facts: ServerFacts) -> ServerFacts:
        row, folder = facts.row, self.export_dir
        if row:
            self.name_owners(row.project_id, row.user_id)
        if row and (row.deleted or row.archived):
            facts = facts._replace(actions=self.ask("Last actions", partial(_actions, row.cell, facts.uuid)))
        elif row:
            facts = facts._replace(
                condition=self.ask("Last actions", partial(_condition, self.deployment, row, facts.uuid))
            )
        if not row and folder:
            facts = facts._replace(
                exported=self.ask("Export", lambda: filter(None, [export.search(folder, facts.uuid)]))
            )
        records = items(facts.exported or ())
        actions = (*items(facts.actions), *(action for record in records for action in record["actions"]))
        for one in (*records, *(action for action in actions if action["action"] in DELETES)):
            self.name_owners(one["project_id"], one["user_id"])
        return facts

    def allocations(self, consumer: str) -> Answer[Allocated]:
        def read(cloud: Cloud) -> Iterator[Allocated]:
            for uuid, amounts in resources_of(cloud.placement.consumer(consumer)).items():
                yield next((one.name for one in cloud.placement.providers(uuid=uuid).values()), uuid), amounts

        return self.ask_cloud(PLACEMENT, read)

    def volume(self, uuid: str) -> VolumeFacts:
        def read(cloud: Cloud) -> Iterator[tuple[Volume, Sequence[AttachmentEntry]]]:
            if found := cloud.cinder.volume(uuid):
                self.name_owners(found.get(OWNER))
                yield found, list(cloud.cinder.attachments(volume_id=uuid))

        cinder, cells = self.ask_cloud(CINDER, read), self._uses("block_device_mapping", "volume_id", uuid)
        of_volume = self.ask_cloud(CINDER, lambda cloud: cloud.cinder.snapshots(uuid))
        offered = any(one["status"] == "awaiting-transfer" for one, _attachments in items(cinder))
        transfers = self.ask_cloud(CINDER, lambda cloud: cloud.cinder.transfers(uuid)) if offered else ()
        return VolumeFacts(uuid, cinder, cells, not self.not_checked, of_volume, transfers)

    def attachment(self, uuid: str) -> Answer[Attached]:
        def read(cloud: Cloud) -> Iterator[Attached]:
            for one in (one for one in cloud.cinder.attachments(id=uuid) if one["id"] == uuid):
                volume = cloud.cinder.volume(one["volume_id"])
                self.name_owners(volume.get(OWNER) if volume else None)
                yield one, volume

        return self.ask_cloud(CINDER, read)

    def port(self, uuid: str) -> PortFacts:
        def read(cloud: Cloud) -> Iterator[tuple[Port, Sequence[str]]]:
            if found := cloud.neutron.port(uuid):
                self.name_owners(found["project_id"])
                yield found, cloud.neutron.inactive_bindings(found)

        found, trunks = self.ask_cloud(NEUTRON, read), self.ask_cloud("Trunks", lambda cloud: cloud.neutron.trunks())
        return PortFacts(uuid, found, self._uses("virtual_interfaces", "uuid", uuid), trunks)

    def migration(self, uuid: str) -> Mapping[str, Answer[MigrationRow]]:
        columns = "LOWER(instance_uuid), migration_type, status, source_compute, dest_compute, created_at"
        found: list[MigrationRow] = []

        def in_cell(cell: Cell) -> list[MigrationRow]:
            if not cell.schema.has("migrations", "uuid"):
                return []
            rows = [
                MigrationRow(False, *row)
                for row in cell.db.rows(f"SELECT {columns} FROM migrations WHERE uuid = %s", [uuid])
            ]
            if not (rows or found):
                rows = [
                    MigrationRow(True, *row[1:])
                    for row in cell.db.scan_for(columns, "shadow_migrations", "uuid", [uuid])
                ]
            found.extend(rows)
            return rows

        return self.ask_cells(in_cell)

    def host(self, name: str) -> HostInventory:
        reach = Reach(Subject(subjects.HOST, name), self.deployment, self.services.login)

        def in_cell(cell: Cell) -> list[HostRows]:
            def rows(columns: str, table: str, more: str) -> Sequence[Row]:
                where = f"host = {cell.schema.as_in(table, 'host', '%s')} AND {more}"
                return cell.db.rows(f"SELECT {columns} FROM {table} WHERE {where}", [name])

            services = list(
                map(
                    ServiceRow._make,
                    rows("deleted, disabled, created_at, deleted_at", "services", "`binary` = 'nova-compute'"),
                )
            )
            live, total = rows("COALESCE(SUM(deleted = 0), 0), COUNT(*)", "instances", "TRUE")[0]
            nodes = [node or "no name" for (node,) in rows("hypervisor_hostname", "compute_nodes", "deleted = 0")]
            is_down = bool(services) and name.lower() in Hosts.read(self.deployment, cell).down
            return [HostRows(services, is_down, nodes, live, total - live)] if services or nodes or total else []

        return HostInventory(
            name,
            self.ask_cells(in_cell),
            self.ask_cloud(CINDER, lambda cloud: [sum(1 for _one in cloud.cinder.attachments(attached_host=name))]),
            self.ask_cloud(NEUTRON, lambda cloud: [sum(1 for _one in cloud.neutron.ports([], **{HOST: name}))]),
            self.ask_cloud(
                PLACEMENT, lambda cloud: (one for uuid in reach.own_providers() for one in _usage(uuid, cloud))
            ),
            self.hypervisors,
            [one for answer in self.ask_cells(partial(_services, self.deployment)).values() for one in items(answer)],
        )

    def floating_ip(self, uuid: str) -> Answer[FloatingIp]:
        found = self.ask_cloud(NEUTRON, lambda cloud: cloud.neutron.floating_ips(id=uuid))
        for one in items(found):
            self.name_owners(one["project_id"])
        return found

    def image(self, uuid: str) -> ImageFacts:
        glance = self.ask_cloud(
            GLANCE, lambda cloud: filter(None, [cloud.glance.image(uuid)]) if cloud.has_glance else ()
        )
        for one in items(glance):
            self.name_owners(one["owner"])

        def in_cell(cell: Cell) -> set[str]:
            pairs = {*snapshots.needed(cell).items(), *snapshots.made_by_nova(cell, items(glance), shadow=True)}
            return {server for server, image in pairs if image == uuid}

        return ImageFacts(uuid, glance, [one for answer in self.ask_cells(in_cell).values() for one in items(answer)])

    def provider(self, uuid: str) -> tuple[Answer[ProviderUsage], Mapping[str, Answer[NodeRow]]]:
        select = "SELECT host, deleted, created_at, deleted_at FROM compute_nodes WHERE uuid = %s"
        usage = self.ask_cloud(PLACEMENT, partial(_usage, uuid))
        return usage, self.ask_cells(lambda cell: map(NodeRow._make, cell.db.rows(select, [uuid])))

    def _uses(self, table: str, column: str, uuid: str) -> Mapping[str, Answer[Use]]:
        select = f"SELECT LOWER(instance_uuid), deleted FROM {table} WHERE {column} = %s ORDER BY id DESC"
        return self.ask_cells(
            lambda cell: map(Use._make, cell.db.rows(select, [uuid])) if cell.schema.has(table, column) else []
        )

    def name_owners(self, project_id: str | None, user_id: str | None = None) -> None:
        for kind, id_ in (("project", project_id), ("user", user_id)):
            if id_ and self.use_cloud:
                self.owners.names[kind, id_] = self.services.name(kind, id_)

    def ask(self, place: str, read: Callable[[], Iterable[T]]) -> Answer[T]:
        if place not in self.not_checked:
            try:
                return list(read())
            except OutOfTimeError:
                raise
            except CleanupError as error:
                self.not_checked[place] = str(error)
        return NOT_READ

    def ask_cells(self, read: Callable[[Cell], Iterable[T]]) -> Mapping[str, Answer[T]]:
        return {cell.label: self.ask(f"Cell {cell.label}", partial(read, cell)) for cell in self.deployment.cells}

    def ask_cloud(self, place: str, read: Callable[[Cloud], Iterable[T]]) -> Answer[T]:
        def login() -> list[Cloud]:
            if not self.use_cloud:
                raise CleanupError("The steps that use OpenStack's APIs are switched off.")
            return [self.services.login()]

        for cloud in items(self.ask(place, login)):
            if place == CINDER and not cloud.service_types & SERVICE_TYPES:
                return "this cloud does not have this service"
            return self.ask(place, partial(read, cloud))
        return NOT_READ


def _actions(cell: Cell, uuid: str) -> list[Record]:
    found = lookup(cell, "instance_actions", "instance_uuid", ", ".join(export.ACTION_COLUMNS), [uuid], shadow=True)
    actions = (export.as_json(dict(zip(export.ACTION_COLUMNS, one[1:]))) for one in found)
    return sorted(actions, key=lambda action: action["start_time"] or "")


def _condition(deployment: Deployment, row: ServerRow, uuid: str) -> Iterator[Condition]:
    db, hosts, host = row.cell.db, Hosts.read(deployment, row.cell), (row.host or "").lower()
    actions = db.rows(
        "SELECT a.action, a.start_time, COALESCE(a.message = 'Error' OR MAX(e.result = 'Error'), FALSE), COUNT(e.id), "
        "COUNT(e.finish_time) FROM instance_actions a LEFT JOIN instance_actions_events e ON e.action_id = a.id "
        "WHERE a.instance_uuid = %s GROUP BY a.id, a.action, a.start_time, a.message "
        f"ORDER BY a.id DESC LIMIT {_MOST_ACTIONS}",
        [uuid],
    )
    faults = db.rows(
        "SELECT created_at, message FROM instance_faults WHERE instance_uuid = %s ORDER BY id DESC LIMIT 1", [uuid]
    )
    select = "SELECT value FROM instance_system_metadata WHERE instance_uuid = %s AND `key` = %s AND deleted = 0"
    reason = next((row[0] for row in db.rows(select, [uuid, "locked_reason"])), None)
    for power, locked_by, launched, cpus, memory in db.rows(
        "SELECT power_state, locked_by, launched_at, vcpus, memory_mb FROM instances WHERE uuid = %s", [uuid]
    ):
        is_up = host in hosts.up if host in hosts.up | hosts.down else None
        fault = (faults[0][0], faults[0][1]) if faults else None
        yield Condition(
            power,
            locked_by,
            bool(launched),
            is_up,
            list(map(PastAction._make, actions)),
            fault,
            reason,
            (cpus, memory) if cpus and memory else None,
        )


def _services(deployment: Deployment, cell: Cell) -> Iterator[ServiceVersion]:
    down, column = Hosts.read(deployment, cell).down, cell.schema.column_or("services", "uuid", "NULL")
    for uuid, host, binary, version, forced, seen, beats in cell.db.rows(
        f"SELECT {column}, host, `binary`, COALESCE(version, 0), forced_down, "
        f"last_seen_up, last_seen_up > UTC_TIMESTAMP() - INTERVAL {deployment.service_down_time} SECOND "
        "FROM services WHERE deleted = 0 AND host <> ''"
    ):
        is_up = host.lower() not in down if binary == "nova-compute" else bool(beats)
        yield ServiceVersion(uuid, host, binary, version, bool(forced), is_up, seen)


def _usage(uuid: str, cloud: Cloud) -> Iterator[ProviderUsage]:
    for found in cloud.placement.providers(uuid=uuid).values():
        yield ProviderUsage(uuid, found.name, cloud.placement.usage(uuid), len(cloud.placement.claims_on(uuid)))
