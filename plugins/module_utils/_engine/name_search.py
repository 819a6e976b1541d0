"""Searches for the name of a host, a server or a project, and for an IP address."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from .._base.errors import CleanupError
from .._base.values import as_uuid
from .._cloud.cloud import Cloud
from .._cloud.ports import server_of
from .._db.deployment import Cell, Deployment
from .search import API_DATABASE, SHADOW_TABLES, Login, Match, Search
from .subject import (
    FLOATING_IP,
    HOST,
    PORT,
    PROJECT,
    SERVER,
    VOLUME,
    Subject,
)


def host_by_name(search: Search, deployment: Deployment, login: Login) -> None:
    name = search.text
    for cell in deployment.cells:
        search.ask(f"cell {cell.label}", partial(_hosts, cell, name))
    if not search.matches:  # a removed host may have left only its mapping, its aggregates or its provider
        search.ask(API_DATABASE, partial(_hosts_in_api, deployment, name))
    if login and not search.matches:
        search.ask("Placement", lambda: [_host(one.name) for one in login().placement.providers(name=name).values()])


def by_name(search: Search, deployment: Deployment, login: Login) -> None:
    host_by_name(search, deployment, login)
    name = search.text
    for cell in deployment.cells:
        search.ask(f"cell {cell.label}", partial(_servers, cell, "instances", name))
    for cell in deployment.readable:
        search.ask(SHADOW_TABLES, partial(_servers, cell, "shadow_instances", name))
    if login and not search.matches:
        search.ask("Cinder", partial(_volumes, login, name))
        search.ask("Neutron", partial(_ports, login, name))


def _volumes(login: Callable[[], Cloud], name: str) -> list[Match]:
    return (
        [Match(Subject(VOLUME, id_), "a volume") for id_ in login().cinder.called(name)] if login().has_cinder else []
    )


def _ports(login: Callable[[], Cloud], name: str) -> list[Match]:
    ports = login().neutron.ports(["project_id"], name=name)
    return [Match(Subject(PORT, one["id"]), f"a port of project {one['project_id']}") for one in ports]


def project_by_name(search: Search, login: Login) -> None:
    def find() -> Iterator[Match]:
        if not login:
            raise CleanupError("This task does not log in to OpenStack, so give the project's id.")
        for id_ in login().keystone.projects(name=search.text):
            yield Match(Subject(PROJECT, id_), "a project of this name")

    search.ask("Keystone", find)


def by_address(search: Search, address: str, login: Login) -> None:
    """Networks of different projects may use the same addresses."""

    def find() -> Iterator[Match]:
        if not login:
            raise CleanupError("This task does not log in to OpenStack, so give an id.")
        neutron = login().neutron
        floating = neutron.floating_ips(floating_ip_address=address)
        for one in floating:
            yield Match(Subject(FLOATING_IP, one["id"]), f"a floating IP of project {one['project_id']}")
        fields = ["device_id", "device_owner", "project_id", "network_id", "name"]
        for port in neutron.ports(fields, fixed_ips=f"ip_address={address}"):
            if not (floating and port["device_owner"] == "network:floatingip"):
                user = f"server {server}" if (server := server_of(port)) else port["device_owner"] or "nothing"
                about = f"a port of project {port['project_id']} in network {port['network_id']}, used by {user}"
                yield Match(Subject(PORT, port["id"]), about)

    search.ask("Neutron", find)


def _host(name: str) -> Match:
    return Match(Subject(HOST, name), "a host")


def _hosts_in_api(deployment: Deployment, name: str) -> list[Match]:
    for table in ("host_mappings", "aggregate_hosts"):
        value = deployment.api_schema.as_in(table, "host", "%s")
        if rows := deployment.api.rows(f"SELECT host FROM {table} WHERE LOWER(host) = LOWER({value}) LIMIT 1", [name]):
            return [_host(rows[0][0])]
    return []


def _hosts(cell: Cell, name: str) -> Iterator[Match]:
    for table, column, where in (
        ("services", "host", "`binary` = 'nova-compute'"),
        ("compute_nodes", "hypervisor_hostname", "TRUE"),
        ("instances", "host", "TRUE"),
        ("services", "host", "deleted = 0"),
    ):
        value = cell.schema.as_in(table, column, "%s")
        test = f"{column} = {value}" if table == "instances" else f"LOWER({column}) = LOWER({value})"
        rows = cell.db.rows(f"SELECT host FROM {table} WHERE {test} AND {where} AND host <> '' LIMIT 1", [name])
        if rows:
            yield _host(rows[0][0])
            return


def _servers(cell: Cell, table: str, name: str) -> Iterator[Match]:
    """Yield the servers that have this name. Names have no index, so this scans the table.

    The database treats many different letters as equal, so each result is compared again here.
    """
    same = f"LOWER(TRIM(display_name)) = LOWER({cell.schema.as_in(table, 'display_name', '%s')})"
    for page in cell.db.sift("uuid, display_name, project_id, deleted, created_at, deleted_at", table, same, [name]):
        for _id, uuid, found, project, deleted, created, gone in page:
            if as_uuid(uuid) and found.strip().lower() == name.lower():
                state = f"deleted {_day(gone)}" if deleted else "alive"
                yield Match(
                    Subject(SERVER, uuid.lower()), f"a server of project {project}, created {_day(created)}, {state}"
                )


def _day(moment: datetime | None) -> str:
    return f"on {moment:%Y-%m-%d}" if moment else "on an unknown day"
