"""Explains compute hosts and Placement's resource providers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from .._base.result import some_of
from .._cloud.cloud import Cloud
from .._db.deployment import Cell
from .._db.session import Row
from .._engine.subject import HOST, Reach, Subject
from .._hypervisors.lists import HostList
from .._nova.compute_services import Hosts
from .teller import CINDER, NEUTRON, PLACEMENT, Chapter, Teller, titled, when


def host(teller: Teller, name: str) -> Chapter:
    chapter = Chapter(f"Host {name}.", name)
    reach = Reach(Subject(HOST, name), teller.deployment, teller.services.login)

    def in_cell(cell: Cell) -> Iterator[str]:
        def rows(columns: str, table: str, more: str) -> list[Row]:
            where = f"host = {cell.schema.as_in(table, 'host', '%s')} AND {more}"
            return list(cell.db.rows(f"SELECT {columns} FROM {table} WHERE {where}", [name]))

        services = rows("deleted, disabled, created_at, deleted_at", "services", "`binary` = 'nova-compute'")
        for deleted, disabled, created, gone in sorted(services, key=lambda row: bool(row[0]))[:1]:
            state = "down" if name.lower() in Hosts.read(teller.deployment, cell).down else "up"
            state = f"was deleted {when(gone)}" if deleted else f"is {state}{', and disabled' if disabled else ''}"
            yield f"its compute service, created {when(created)}, {state}"
        live, total = rows("COALESCE(SUM(deleted = 0), 0), COUNT(*)", "instances", "TRUE")[0]
        if nodes := [row[0] or "no name" for row in rows("hypervisor_hostname", "compute_nodes", "deleted = 0")]:
            yield f"compute node {some_of(nodes)}{'' if any(not row[0] for row in services) else ', with no service'}"
        if services or total:
            yield f"live servers: {live}"
            yield f"deleted servers that are not yet archived: {total - live}"

    def count(what: str, items: Iterator[object]) -> list[str]:
        return [f"{what}: {sum(1 for _item in items)}"]

    teller.ask_cells(chapter, in_cell)
    teller.ask_cloud(
        chapter,
        CINDER,
        lambda cloud: count("attachments connected to it", cloud.cinder.attachments(attached_host=name)),
    )
    teller.ask_cloud(
        chapter, NEUTRON, lambda cloud: count("ports bound to it", cloud.neutron.ports([], **{"binding:host_id": name}))
    )
    teller.ask_cloud(
        chapter,
        PLACEMENT,
        lambda cloud: (text for uuid in reach.own_providers() for text in _usage(Chapter(), uuid, cloud)),
        "no provider",
    )
    if teller.hypervisors.lists:
        teller.ask(chapter, "Hypervisor", partial(_guests, teller.hypervisors.checked.get(name.lower())), "not checked")
    return chapter


def _guests(found: HostList | None) -> Iterator[str]:
    if found:
        novas = [guest for guest in found.guests if guest["made_by_nova"]]
        yield (
            f"guests that Nova created: {len(novas):,}, of which {sum(guest['active'] for guest in novas):,} are "
            "running"
        )
        yield f"other guests: {len(found.guests) - len(novas):,}"


def provider(teller: Teller, uuid: str) -> Chapter:
    chapter = Chapter()

    def in_cell(cell: Cell) -> Iterator[str]:
        select = "SELECT host, deleted, created_at, deleted_at FROM compute_nodes WHERE uuid = %s"
        for name, deleted, created, gone in cell.db.rows(select, [uuid]):
            yield f"compute node of host {name}, created {when(created)}{f', deleted {when(gone)}' if deleted else ''}"

    teller.ask_cloud(chapter, PLACEMENT, partial(_usage, chapter, uuid), "no such provider")
    teller.ask_cells(chapter, in_cell)
    chapter.title = f"Provider {titled(chapter.name, uuid)}."
    return chapter


def _usage(chapter: Chapter, uuid: str, cloud: Cloud) -> Iterator[str]:
    placement = cloud.placement
    for found in placement.providers(uuid=uuid).values():
        chapter.name = found.name
        used = ", ".join(f"{n:,} of {most:,} {name}" for name, (n, most) in sorted(placement.usage(uuid).items()))
        consumers = len(placement.claims_on(uuid))
        yield f"provider {titled(found.name, uuid)} uses {used or 'nothing'}. Consumers: {consumers:,}"
