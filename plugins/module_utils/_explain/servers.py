"""Explains a server. Each database and service is asked separately, so one that is down affects only its own line."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from .._archive import export
from .._base.values import as_uuid
from .._cloud.cloud import Cloud
from .._cloud.shapes import Port
from .._db.deployment import Cell
from .._db.session import Record
from .._nova.history import lookup
from .teller import CINDER, NEUTRON, PLACEMENT, Chapter, Teller, titled, when

_COLUMNS = "display_name, project_id, user_id, host, vm_state, task_state, deleted, created_at, deleted_at"
_DELETES = ("delete", "forceDelete")


class _Row(NamedTuple):
    cell: Cell
    archived: bool
    name: str | None
    project_id: str | None
    user_id: str | None
    host: str | None
    vm_state: str | None
    task_state: str | None
    deleted: int | None
    created_at: datetime | None
    deleted_at: datetime | None


class _Story:
    def __init__(self, teller: Teller, uuid: str) -> None:
        self._teller = teller
        self._uuid = uuid
        self._rows: list[_Row] = []
        self._building = False
        self._chapter = Chapter()

    def tell(self) -> Chapter:
        teller, chapter = self._teller, self._chapter
        teller.ask(chapter, "API database", self._in_api)
        teller.ask_cells(chapter, self._in_cell)
        teller.ask(chapter, "Shadow tables", self._in_shadows)
        teller.ask_cloud(chapter, CINDER, self._volumes, "no volume attachment")
        teller.ask_cloud(chapter, NEUTRON, self._ports, "no port")
        teller.ask_cloud(chapter, PLACEMENT, partial(allocations, self._uuid), "no allocation")
        row = min(self._rows, key=lambda row: (row.archived, bool(row.deleted)), default=None)
        if teller.hypervisors.lists:
            teller.ask(chapter, "Hypervisors", partial(self._guests, row and row.host))
        state = self._of_row(row) if row else "is being scheduled" if self._building else self._without_row()
        chapter.title = f"Server {titled(chapter.name, self._uuid)} {state}."
        return chapter

    def _of_row(self, row: _Row) -> str:
        chapter, owner = self._chapter, self._teller.owner
        chapter.name = row.name
        chapter.facts.append(
            f"It belongs to {owner('project', row.project_id)}. It was created {when(row.created_at)} by "
            f"{owner('user', row.user_id)}."
        )
        if not (row.deleted or row.archived):
            return "is deleted, and can still be restored" if row.vm_state == "soft-delete" else "is alive"
        actions: list[Record] = []

        def history() -> Iterator[str]:
            columns = ", ".join(export.ACTION_COLUMNS)
            found = lookup(row.cell, "instance_actions", "instance_uuid", columns, [self._uuid], shadow=True)
            actions.extend(export.as_json(dict(zip(export.ACTION_COLUMNS, one[1:]))) for one in found)
            actions.sort(key=lambda action: action["start_time"] or "")
            return (f"{action['action']} {when(action['start_time'])}" for action in reversed(actions))

        self._teller.ask(chapter, "Last actions", history, "none")
        chapter.facts.append(self._deleted(row.deleted_at, actions))
        if row.archived:
            chapter.facts.append("It was archived some time after that. Nova does not record the date of archiving.")
        return "is deleted and archived" if row.archived else "is deleted"

    def _deleted(self, date: datetime | str | None, actions: list[Record]) -> str:
        delete = next((action for action in reversed(actions) if action["action"] in _DELETES), None)
        if not delete:
            return (
                f"It was deleted {when(date)}. There is no record of who deleted it. Nova writes no such record for a "
                "server that never had a host or was deleted by SQL, and nova-manage's purge removes old records."
            )
        user, project = (self._teller.owner(kind, delete[f"{kind}_id"]) for kind in ("user", "project"))
        return f"It was deleted {when(date)} by {user}, logged in to {project}, with request {delete['request_id']}."

    def _without_row(self) -> str:
        chapter, folder, owner = self._chapter, self._teller.export_dir, self._teller.owner
        records: list[Record] = []

        def exported() -> Iterator[str]:
            records.extend(filter(None, [export.search(folder, self._uuid)] if folder else ()))
            return (f"a record from cell {record['cell']}, on host {record['host']}" for record in records)

        if folder:
            self._teller.ask(chapter, "Export", exported)
        if not records:
            unread = self._teller.deployment.failures
            return (
                "is in no cell that could be read"
                if unread
                else "is in no cell: it was purged, or does not belong to this Nova"
            )
        record = records[0]
        chapter.name = record["name"]
        chapter.facts += [
            f"It belonged to {owner('project', record['project_id'])}. It was created {when(record['created_at'])} by "
            f"{owner('user', record['user_id'])}.",
            self._deleted(record["deleted_at"], record["actions"]),
            f"Its rows were deleted permanently {when(record['time'])}.",
        ]
        return "is deleted and purged"

    def _in_api(self) -> Iterator[str]:
        deployment = self._teller.deployment
        api, uuid = deployment.api, self._uuid
        mappings = api.rows("SELECT cell_id FROM instance_mappings WHERE instance_uuid = %s", [uuid])
        labels = {cell.id: f"cell {cell.label}" for cell in deployment.cells}
        yield f"it is mapped to {labels.get(mappings[0][0], 'no cell')}" if mappings else "it has no mapping"
        self._building = bool(api.rows("SELECT 1 FROM build_requests WHERE instance_uuid = %s", [uuid]))
        if self._building:
            yield "it has a build request"

    def _in_cell(self, cell: Cell) -> Iterator[str]:
        for values in cell.db.rows(f"SELECT {_COLUMNS} FROM instances WHERE uuid = %s", [self._uuid]):
            self._rows.append(row := _Row(cell, False, *values))
            state = "marked deleted" if row.deleted else f"in state {row.vm_state}"
            yield f"a row {state}{f', task {row.task_state}' if row.task_state else ''}, on {row.host or 'no host'}"

    def _in_shadows(self) -> Iterator[str]:
        for cell in self._teller.deployment.cells:
            if cell.failure:
                yield f"not checked in cell {cell.label}"
                continue
            for _uuid, *values in cell.db.scan_for(_COLUMNS, "shadow_instances", "uuid", [self._uuid]):
                self._rows.append(row := _Row(cell, True, *values))
                yield f"a row in cell {cell.label}, last on {row.host or 'no host'}"

    def _guests(self, host: str | None) -> Iterator[str]:
        hypervisors = self._teller.hypervisors
        seen = hypervisors.guests.get(self._uuid, [])
        yield from (f"a guest is {one}" for one in seen)
        if host and all(one.host != host.lower() for one in seen):
            yield f"{host} has no guest for it" if host.lower() in hypervisors.checked else f"{host} is not checked"
        if not (seen or host):
            yield "no host that answered has a guest for it"

    def _volumes(self, cloud: Cloud) -> Iterator[str]:
        for one in cloud.cinder.attachments(instance_id=self._uuid):
            if as_uuid(one["instance"]) == self._uuid:
                name = (cloud.cinder.volume(one["volume_id"]) or {}).get("name")
                yield f"volume {titled(name, one['volume_id'])} has an attachment, which is {one['status']}"

    def _ports(self, cloud: Cloud) -> Iterator[str]:
        for port in cloud.neutron.ports(["name", "fixed_ips", "binding:host_id"], device_id=self._uuid):
            yield f"port {titled(port['name'], port['id'])}, {port_place(port)}"


def server(teller: Teller, uuid: str) -> Chapter:
    return _Story(teller, uuid).tell()


def port_place(port: Port) -> str:
    addresses = " and ".join(ip["ip_address"] for ip in port["fixed_ips"]) or "no address"
    return f"with {addresses}, is bound to {port.get('binding:host_id') or 'no host'}"


def allocations(consumer: str, cloud: Cloud) -> Iterator[str]:
    found = cloud.placement.consumer(consumer)
    if found:
        for uuid, amounts in found.resources.items():
            names = [provider.name for provider in cloud.placement.providers(uuid=uuid).values()]
            yield f"{', '.join(f'{n} {name}' for name, n in sorted(amounts.items()))} on {next(iter(names), uuid)}"
