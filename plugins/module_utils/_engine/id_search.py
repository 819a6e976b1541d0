"""Searches for an id. Indexed tables come first, then the services, and the tables that need a scan last."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from .._base.values import as_uuid
from .._cloud.cinder import OWNED as CINDERS
from .._cloud.cinder import SERVICE_TYPES
from .._cloud.cloud import Cloud
from .._cloud.ports import server_of
from .._db.database import Database
from .._db.deployment import Cell, Deployment
from .._nova import snapshots
from .._nova.exclusions import spellings
from .search import API_DATABASE, SHADOW_TABLES, Login, Match, Search
from .subject import (
    ATTACHMENT,
    FLOATING_IP,
    GROUP,
    IMAGE,
    MIGRATION,
    PORT,
    PROJECT,
    PROVIDER,
    SERVER,
    VOLUME,
    Subject,
)

_IN_CELLS = (
    ("instances", "uuid", SERVER),
    ("migrations", "uuid", MIGRATION),
    ("compute_nodes", "uuid", PROVIDER),
    ("block_device_mapping", "volume_id", VOLUME),
    ("virtual_interfaces", "uuid", PORT),
)


def by_id(search: Search, deployment: Deployment, login: Login, *, dashed: bool) -> None:
    uuid = search.text

    def ask(place: str, find: Callable[[], Iterable[str]]) -> None:
        search.ask(place, lambda: [Match(Subject(kind, uuid)) for kind in [next(iter(find()), None)] if kind])

    ask(API_DATABASE, partial(_in_api, deployment, uuid))
    for cell in deployment.cells:
        ask(f"cell {cell.label}", partial(_in_cell, cell, uuid))
    project_in_nova(search, deployment)
    for place, find in (("Cinder", _in_cinder), ("Neutron", _in_neutron), ("Placement", _in_placement)):
        if login:
            ask(place, partial(find, login, uuid))
    if login:
        search.ask("Cinder", partial(_volume_of_snapshot, login, uuid))
    ask(SHADOW_TABLES, partial(_in_shadows, deployment, uuid))
    if login:
        ask("Glance", lambda: [IMAGE] if login().has_glance and login().glance.image(uuid) else [])
    # Keystone writes its ids without dashes, so another id is not worth a second scan.
    project_elsewhere(search, deployment, login, scan=not dashed)
    for cell in deployment.cells:
        ask(f"cell {cell.label}", partial(_as_snapshot, cell, uuid))
    if login:  # ask this last, because a consumer may be an archived migration and not a server
        ask("Placement", lambda: [SERVER] if login().placement.consumer(uuid) else [])


def project_in_nova(search: Search, deployment: Deployment) -> None:
    def having(table: str, db: Callable[[], Database]) -> list[Match]:
        select = f"SELECT project_id FROM {table} WHERE project_id IN %s LIMIT 1"
        return _project(row[0] for row in db().rows_for(select, spellings(search.text)))

    for table in ("instance_mappings", "instance_groups"):
        search.ask(API_DATABASE, partial(having, table, lambda: deployment.api))
    for cell in deployment.cells:
        search.ask(f"cell {cell.label}", partial(having, "instances", partial(getattr, cell, "db")))


def project_elsewhere(search: Search, deployment: Deployment, login: Login, *, scan: bool = True) -> None:
    """A deleted project is known only by what it has left."""
    ids = sorted(spellings(search.text))
    if login:
        search.ask("Keystone", partial(_project, (one for one in ids if login().keystone.name(PROJECT, one))))
    for cell in (cell for cell in deployment.cells if scan and not cell.failure):
        rows = cell.db.scan_for("id", "shadow_instances", "project_id", ids)
        search.ask(SHADOW_TABLES, partial(_project, (row[0] for row in rows)))
    if login:
        in_cinder = (one for one in ids for kind in CINDERS if login().has_cinder and login().cinder.owned(kind, one))
        search.ask("Cinder", partial(_project, in_cinder))
        in_neutron = (one for one in ids if any(quota.used for quota in login().neutron.quotas(one).values()))
        search.ask("Neutron", partial(_project, in_neutron))


def _project(ids: Iterable[str]) -> list[Match]:
    return [Match(Subject(PROJECT, id_)) for id_ in [next(iter(ids), None)] if id_]


def _as_snapshot(cell: Cell, uuid: str) -> list[str]:
    return [IMAGE] if uuid in snapshots.needed(cell).values() else []


def _in_api(deployment: Deployment, uuid: str) -> Iterator[str]:
    for table in ("instance_mappings", "build_requests", "request_specs"):
        if deployment.api.rows(f"SELECT 1 FROM {table} WHERE instance_uuid = %s", [uuid]):
            yield SERVER
    if deployment.api.rows("SELECT 1 FROM instance_groups WHERE uuid = %s", [uuid]):
        yield GROUP


def _in_cell(cell: Cell, uuid: str) -> Iterator[str]:
    for table, column, kind in _IN_CELLS:
        if cell.schema.has(table, column) and cell.db.rows(f"SELECT 1 FROM {table} WHERE {column} = %s", [uuid]):
            yield kind


def _in_cinder(login: Callable[[], Cloud], uuid: str) -> Iterator[str]:
    cinder = login().cinder
    if not login().service_types & SERVICE_TYPES:
        return
    if cinder.volume(uuid):
        yield VOLUME
    if any(one["id"] == uuid for one in cinder.attachments(id=uuid)):
        yield ATTACHMENT
    if any(as_uuid(one["instance"]) == uuid for one in cinder.attachments(instance_id=uuid)):
        yield SERVER


def _volume_of_snapshot(login: Callable[[], Cloud], uuid: str) -> list[Match]:
    found = login().cinder.snapshot(uuid) if login().has_cinder else None
    return [Match(Subject(VOLUME, found["volume_id"]))] if found else []


def _in_neutron(login: Callable[[], Cloud], uuid: str) -> Iterator[str]:
    neutron = login().neutron
    if neutron.port(uuid):
        yield PORT
    if any(map(server_of, neutron.ports(["device_id", "device_owner", "name"], device_id=uuid))):
        yield SERVER
    if neutron.floating_ips(id=uuid):
        yield FLOATING_IP


def _in_placement(login: Callable[[], Cloud], uuid: str) -> list[str]:
    return [PROVIDER] if login().placement.providers(uuid=uuid) else []


def _in_shadows(deployment: Deployment, uuid: str) -> Iterator[str]:
    for table, kind in (("shadow_instances", SERVER), ("shadow_migrations", MIGRATION)):
        for cell in (cell for cell in deployment.readable if cell.schema.has(table, "uuid")):
            yield from (kind for _row in list(cell.db.scan_for("id", table, "uuid", [uuid])))
