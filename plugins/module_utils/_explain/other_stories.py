"""Tells the story of a volume, an attachment, a port, a host, an image, or another simple subject. It does no I/O."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping

from .._base.reasons import needs_person
from .._base.result import counted, some_of
from .._base.values import as_uuid
from .._cloud.cinder import OWNER
from .._cloud.ports import server_of
from .._cloud.shapes import AttachmentEntry, FloatingIp
from .._hypervisors.lists import HostList
from . import old_services
from .belongings import port_troubles, snapshot_troubles, volume_troubles, what_blocks_a_delete, what_keeps_a_port
from .facts import (
    Allocated,
    Attached,
    HostInventory,
    HostRows,
    ImageFacts,
    MigrationRow,
    NodeRow,
    PortFacts,
    ProviderUsage,
    Use,
    VolumeFacts,
)
from .story import allocation, port_place
from .words import CINDER, GLANCE, NEUTRON, NOT_READ, PLACEMENT, Answer, Chapter, Owners, Trouble, items, titled, when

_HELD = ("reserved", "attaching", "in-use", "detaching")


def volume(facts: VolumeFacts, owners: Owners) -> Chapter:
    chapter, (found, attachments) = Chapter(), next(iter(items(facts.cinder)), (None, ()))
    if found:
        chapter.name, project = found["name"], owners.words("project", found.get(OWNER))
        chapter.facts.append(
            f"It has {found['size']} GiB, belongs to {project}, and was created {when(found['created_at'])}."
        )
        chapter.facts += ["Several servers may attach it at once."] * bool(found.get("multiattach"))
        chapter.blocks += what_blocks_a_delete(found, items(facts.snapshots))
        chapter.troubles += snapshot_troubles(items(facts.snapshots))
        chapter.servers += filter(None, (as_uuid(one["instance"]) for one in attachments))
    texts = [f"attachment {one['id']} is {one['status']} for {_holder(one)}" for one in attachments]
    chapter.say(CINDER, facts.cinder, lambda _volume: texts or ["no attachment"], "no such volume")
    _add_uses(chapter, facts.cells)
    status = found and found["status"]
    chapter.title = f"Volume {titled(chapter.name, facts.uuid)}{f' is {status}' if status else ''}."
    if status in _HELD and facts.all_checked and not (attachments or chapter.servers):
        text = (
            f"Cinder says that the volume is {status}, but it has no attachment and no server has a record of it. "
            "The cleanup never resets a volume's state, so you must do that. If the storage backend shows no "
            "connection to the volume, run:"
        )
        chapter.hints.append(needs_person(text, f"openstack volume set --state available --detached {facts.uuid}"))
    elif found:
        chapter.troubles += volume_troubles(found, attachments, items(facts.transfers))
    return chapter


def attachment(uuid: str, cinder: Answer[Attached], owners: Owners) -> Chapter:
    chapter = Chapter(f"Attachment {uuid}.")
    for one, found in items(cinder):
        name, project = (found["name"], found.get(OWNER)) if found else (None, None)
        chapter.facts.append(
            f"It belongs to volume {titled(name, one['volume_id'])}, in {owners.words('project', project)}."
        )
        chapter.servers += filter(None, [as_uuid(one["instance"])])
    chapter.say(
        CINDER, cinder, lambda pair: [f"it is {pair[0]['status']} for {_holder(pair[0])}"], "no such attachment"
    )
    return chapter


def _holder(entry: AttachmentEntry) -> str:
    return f"server {entry['instance']}" if entry["instance"] else "no server"


def port(facts: PortFacts, owners: Owners) -> Chapter:
    chapter, state, texts = Chapter(), "", []
    for found, inactive in items(facts.neutron):
        chapter.name, server = found["name"], server_of(found)
        project = owners.words("project", found["project_id"])
        chapter.facts.append(f"It belongs to {project}, and was created {when(found.get('created_at'))}.")
        listed = any(not use.deleted for uses in facts.cells.values() for use in items(uses))
        chapter.blocks += what_keeps_a_port(found, facts.trunks, in_use=listed)
        chapter.servers += filter(None, [server])
        user = f"server {server}" if server else f"{found['device_owner']} {found['device_id']}".strip()
        state = f" is held by {user}" if user else " has no server"
        chapter.troubles += port_troubles(found)
        texts = [
            f"the port, {port_place(found)}",
            f"its status is {found.get('status')}",
            *(f"it has an inactive binding on {host}" for host in inactive),
        ]
    chapter.say(NEUTRON, facts.neutron, lambda _port: texts, "no such port")
    _add_uses(chapter, facts.cells)
    chapter.title = f"Port {titled(chapter.name, facts.uuid)}{state}."
    return chapter


def _add_uses(chapter: Chapter, cells: Mapping[str, Answer[Use]]) -> None:
    chapter.servers += (use.server for uses in cells.values() for use in items(uses) if use.server and not use.deleted)
    chapter.say_cells(
        cells,
        lambda use: [
            f"server {use.server} used it in the past" if use.deleted else f"Nova lists it for server {use.server}"
        ],
    )


def migration(uuid: str, cells: Mapping[str, Answer[MigrationRow]], allocations: Answer[Allocated]) -> Chapter:
    def words(row: MigrationRow) -> Iterator[str]:
        yield (
            f"{'an archived' if row.archived else 'a'} move of type {row.type} for server {row.server}, from "
            f"{row.source or 'no host'} to {row.destination or 'no host'}, started {when(row.created)}, with status "
            f"{row.status}"
        )

    chapter = Chapter(f"Migration {uuid}.")
    chapter.servers += (row.server for rows in cells.values() for row in items(rows) if row.server)
    chapter.say_cells(cells, words)
    chapter.say(PLACEMENT, allocations, allocation, "no allocation")
    return chapter


def host(facts: HostInventory) -> Chapter:
    chapter = Chapter(f"Host {facts.name}.", facts.name)
    chapter.say_cells(facts.cells, _host_in_cell)
    own = [one for one in facts.services if one.host.lower() == facts.name.lower()]
    chapter.say("Services", own, lambda one: [f"{one.binary}, version {one.version}"], "none")
    chapter.hints += old_services.hints(facts.name, facts.services)
    rows = [one for answer in facts.cells.values() for one in items(answer)]
    chapter.troubles += (one for in_cell in rows for one in _host_troubles(facts.name, in_cell))
    chapter.say(CINDER, facts.attachments, lambda count: [f"attachments connected to it: {count}"])
    chapter.say(NEUTRON, facts.ports, lambda count: [f"ports bound to it: {count}"])
    chapter.say(PLACEMENT, facts.providers, _usage, "no provider")
    if facts.hypervisors.lists:
        found = facts.hypervisors.checked.get(facts.name.lower())
        chapter.say("Hypervisor", [found] if found else NOT_READ, _guests)
    return chapter


def _host_in_cell(rows: HostRows) -> Iterator[str]:
    if service := min(rows.services, key=lambda one: bool(one.deleted), default=None):
        state = f"is {'down' if rows.is_down else 'up'}{', and disabled' if service.disabled else ''}"
        state = f"was deleted {when(service.gone)}" if service.deleted else state
        yield f"its compute service, created {when(service.created)}, {state}"
    if rows.nodes:
        lone = "" if service and not service.deleted else ", with no service"
        yield f"compute node {some_of(list(rows.nodes))}{lone}"
    if service or rows.live or rows.deleted:
        yield f"live servers: {rows.live}"
        yield f"deleted servers that are not yet archived: {rows.deleted}"


def _host_troubles(name: str, rows: HostRows) -> Iterator[Trouble]:
    service = next((one for one in rows.services if not one.deleted), None)
    if rows.live and not service:
        text = f"Host {name} has no compute service, so no action works on its {counted(rows.live, 'server')}."
        yield Trouble(text, "Explain one of those servers.")
    elif service and rows.is_down:
        yield Trouble(
            f"The nova-compute of {name} is down. It gets no new servers, and no action works on those it has."
        )
    elif service and service.disabled:
        command = f"openstack compute service set --enable {shlex.quote(name)} nova-compute"
        yield Trouble(f"Host {name} is disabled, so it gets no new servers.", "If it should, run:", command)


def _guests(found: HostList) -> Iterator[str]:
    novas = [guest for guest in found.guests if guest["made_by_nova"]]
    yield f"guests that Nova created: {len(novas):,}, of which {sum(guest['active'] for guest in novas):,} are running"
    yield f"other guests: {len(found.guests) - len(novas):,}"


def provider(uuid: str, placement: Answer[ProviderUsage], cells: Mapping[str, Answer[NodeRow]]) -> Chapter:
    def words(node: NodeRow) -> Iterator[str]:
        gone = f", deleted {when(node.gone)}" if node.deleted else ""
        yield f"compute node of host {node.host}, created {when(node.created)}{gone}"

    name = next((one.name for one in items(placement)), None)
    chapter = Chapter(f"Provider {titled(name, uuid)}.", name)
    chapter.say(PLACEMENT, placement, _usage, "no such provider")
    chapter.say_cells(cells, words)
    return chapter


def _usage(one: ProviderUsage) -> Iterator[str]:
    used = ", ".join(f"{n:,} of {most:,} {name}" for name, (n, most) in sorted(one.usage.items()))
    yield f"provider {titled(one.name, one.uuid)} uses {used or 'nothing'}. Consumers: {one.consumers:,}"


def floating_ip(uuid: str, neutron: Answer[FloatingIp], owners: Owners) -> Chapter:
    chapter = Chapter(f"Floating IP {uuid}.")
    for one in items(neutron):
        chapter.name = one["floating_ip_address"]
        leads = (
            f"leads to {one['fixed_ip_address']}, on port {one['port_id']}" if one["port_id"] else "leads to no port"
        )
        chapter.title = f"Floating IP {titled(chapter.name, uuid)} {leads}."
        chapter.facts.append(f"It belongs to {owners.words('project', one['project_id'])}.")
    chapter.say(NEUTRON, neutron, lambda one: [f"its status is {one['status']}"], "no such floating IP")
    return chapter


def image(facts: ImageFacts, owners: Owners) -> Chapter:
    chapter, found = Chapter(servers=list(facts.shelved)), next(iter(items(facts.glance)), None)
    if found:
        chapter.name = found["name"]
        chapter.facts.append(
            f"It has {(found['size'] or 0) / 2**20:,.1f} MiB, belongs to {owners.words('project', found['owner'])}, "
            f"and was created {when(found['created_at'])}."
        )
    if facts.shelved:
        kind = f"is a shelve snapshot of server {facts.shelved[0]}"
    else:
        kind = "is no shelve snapshot that Nova has a record of"
        chapter.facts.append("We check only shelve snapshots, and Nova forgets those of a purged server.")
    chapter.say(GLANCE, facts.glance, lambda one: [f"its status is {one['status']}"], "no such image")
    if found and found["status"] != "active":
        chapter.troubles.append(Trouble(f"Image {facts.uuid} is {found['status']}, so no server can start from it."))
    if found and found["server"] and not facts.shelved:
        chapter.facts.append(f"Glance says that it was made from server {found['server']}.")
        chapter.servers += [found["server"]] * (found["status"] != "active")
    chapter.title = f"Image {titled(chapter.name, facts.uuid)} {kind}."
    return chapter
