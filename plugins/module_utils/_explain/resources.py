"""Explains volumes, attachments, ports and migrations. Each explanation also names the related servers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from .._base.values import as_uuid
from .._cloud.cinder import OWNER
from .._cloud.cloud import Cloud
from .._cloud.neutron import server_of
from .._db.deployment import Cell
from .._nova.history import lookup
from .servers import allocations, port_place
from .teller import CINDER, NEUTRON, PLACEMENT, Chapter, Teller, titled, when

_HELD = ("reserved", "attaching", "in-use", "detaching")


def _records(chapter: Chapter, table: str, column: str, uuid: str, cell: Cell) -> Iterator[str]:
    """Yield Nova's own rows for a volume or a port. Only a row that is not deleted adds its server to the chapter."""
    select = f"SELECT LOWER(instance_uuid), deleted FROM {table} WHERE {column} = %s ORDER BY id DESC"
    if cell.schema.has(table, column):
        for server, deleted in cell.db.rows(select, [uuid]):
            chapter.servers += [server] * bool(server and not deleted)
            yield f"server {server} used it in the past" if deleted else f"Nova lists it for server {server}"


def volume(teller: Teller, uuid: str) -> Chapter:
    chapter, status = Chapter(), []

    def in_cinder(cloud: Cloud) -> Iterator[str]:
        if not (found := cloud.cinder.volume(uuid)):
            return
        chapter.name = found["name"]
        project = teller.owner("project", found.get(OWNER))
        chapter.facts.append(
            f"It has {found['size']} GiB, belongs to {project}, and was created {when(found['created_at'])}."
        )
        attachments = list(cloud.cinder.attachments(volume_id=uuid))
        status.extend([found["status"], bool(attachments)])
        chapter.servers += filter(None, (as_uuid(one["instance"]) for one in attachments))
        yield from (f"attachment {one['id']} is {one['status']} for {_holder(one['instance'])}" for one in attachments)
        if not attachments:
            yield "no attachment"

    teller.ask_cloud(chapter, CINDER, in_cinder, "no such volume")
    teller.ask_cells(chapter, partial(_records, chapter, "block_device_mapping", "volume_id", uuid))
    chapter.title = f"Volume {titled(chapter.name, uuid)}{f' is {status[0]}' if status else ''}."
    if status and status[0] in _HELD and not (status[1] or chapter.servers or teller.not_checked):
        chapter.hints.append(
            f"Cinder says that the volume is {status[0]}, but it has no attachment and no server has a record of it. "
            "The cleanup never resets a volume's state, so you must do that. If the storage backend shows no "
            f"connection to the volume, run: openstack volume set --state available --detached {uuid}"
        )
    return chapter


def _holder(server: str | None) -> str:
    return f"server {server}" if server else "no server"


def attachment(teller: Teller, uuid: str) -> Chapter:
    chapter = Chapter(f"Attachment {uuid}.")

    def in_cinder(cloud: Cloud) -> Iterator[str]:
        for one in (one for one in cloud.cinder.attachments(id=uuid) if one["id"] == uuid):
            found = cloud.cinder.volume(one["volume_id"]) or {}
            project = teller.owner("project", found.get(OWNER))
            chapter.facts.append(f"It belongs to volume {titled(found.get('name'), one['volume_id'])}, in {project}.")
            chapter.servers += filter(None, [as_uuid(one["instance"])])
            yield f"it is {one['status']} for {_holder(one['instance'])}"

    teller.ask_cloud(chapter, CINDER, in_cinder, "no such attachment")
    return chapter


def port(teller: Teller, uuid: str) -> Chapter:
    chapter, state = Chapter(), []

    def in_neutron(cloud: Cloud) -> Iterator[str]:
        if not (found := cloud.neutron.port(uuid)):
            return
        chapter.name, server = found["name"], server_of(found)
        project = teller.owner("project", found["project_id"])
        chapter.facts.append(f"It belongs to {project}, and was created {when(found.get('created_at'))}.")
        chapter.servers += filter(None, [server])
        user = f"server {server}" if server else f"{found['device_owner']} {found['device_id']}".strip()
        state.append(f" is held by {user}" if user else " is free")
        yield f"the port, {port_place(found)}"
        yield from (f"it has an inactive binding on {host}" for host in cloud.neutron.inactive_bindings(found))

    teller.ask_cloud(chapter, NEUTRON, in_neutron, "no such port")
    teller.ask_cells(chapter, partial(_records, chapter, "virtual_interfaces", "uuid", uuid))
    chapter.title = f"Port {titled(chapter.name, uuid)}{''.join(state)}."
    return chapter


def migration(teller: Teller, uuid: str) -> Chapter:
    chapter = Chapter(f"Migration {uuid}.")
    columns = "LOWER(instance_uuid), migration_type, status, source_compute, dest_compute, created_at"

    def in_cell(cell: Cell) -> Iterator[str]:
        if not cell.schema.has("migrations", "uuid"):
            return
        rows = list(lookup(cell, "migrations", "uuid", columns, [uuid], shadow=False))
        archived = [] if rows or chapter.servers else cell.db.scan_for(columns, "shadow_migrations", "uuid", [uuid])
        for _uuid, server, kind, status, source, destination, created in (*rows, *archived):
            chapter.servers += filter(None, [server])
            yield (
                f"{'a' if rows else 'an archived'} move of type {kind} for server {server}, from "
                f"{source or 'no host'} to {destination or 'no host'}, started {when(created)}, with status {status}"
            )

    teller.ask_cells(chapter, in_cell)
    teller.ask_cloud(chapter, PLACEMENT, partial(allocations, uuid), "no allocation")
    return chapter
