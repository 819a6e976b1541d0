"""Tells the story of a server. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime

from .._cloud.ports import HOST
from .._cloud.shapes import Port
from .._db.session import Record
from .._nova.activity import DELETES
from . import health
from .belongings import port_troubles, volume_troubles
from .facts import Allocated, ApiRows, Attached, ServerFacts, ServerRow
from .words import CINDER, NEUTRON, PLACEMENT, Chapter, Owners, Trouble, items, titled, when


def server(facts: ServerFacts, owners: Owners) -> Chapter:
    chapter, row = Chapter(), facts.row
    chapter.say("API database", facts.api, _in_api)
    chapter.say_cells(facts.cells, _in_cell)
    unread = [f"not checked in cell {label}" for label in facts.unread_cells]
    archived = [f"a row in cell {one.cell.label}, last on {one.host or 'no host'}" for one in items(facts.archived)]
    chapter.say("Shadow tables", facts.archived if isinstance(facts.archived, str) else [[*archived, *unread]], list)
    chapter.say(CINDER, facts.volumes, _volume, "no volume attachment")
    chapter.say(
        NEUTRON, facts.ports, lambda port: [f"port {titled(port['name'], port['id'])}, {port_place(port)}"], "no port"
    )
    chapter.say(PLACEMENT, facts.allocations, allocation, "no allocation")
    if facts.hypervisors.lists:
        chapter.say("Hypervisors", [facts], _guests)
    if row:
        state = _of_row(chapter, facts, row, owners)
    elif request := next((rows for rows in items(facts.api) if rows.building), None):
        state = "is being scheduled"
        text = f"Server {facts.uuid} was requested {when(request.requested)}, and has not reached a cell."
        chapter.troubles.append(Trouble(text, "That should take seconds. Check nova-scheduler and nova-conductor."))
    else:
        state = _without_row(chapter, facts, owners)
    chapter.title = f"Server {titled(chapter.name, facts.uuid)} {state}."
    return chapter


def _of_row(chapter: Chapter, facts: ServerFacts, row: ServerRow, owners: Owners) -> str:
    chapter.name = row.name
    chapter.facts.append(
        f"It belongs to {owners.words('project', row.project_id)}. It was created {when(row.created_at)} by "
        f"{owners.words('user', row.user_id)}."
    )
    if not (row.deleted or row.archived):
        chapter.troubles += (one for port in items(facts.ports) for one in port_troubles(port))
        chapter.troubles += (
            one for entry, volume in items(facts.volumes) if volume for one in volume_troubles(volume, [entry])
        )
        return health.add(chapter, facts.uuid, row, facts.condition)
    newest_first = facts.actions if isinstance(facts.actions, str) else facts.actions[::-1]
    chapter.say("Last actions", newest_first, lambda one: [f"{one['action']} {when(one['start_time'])}"], "none")
    chapter.facts.append(_deleted(row.deleted_at, items(facts.actions), owners))
    if row.archived:
        chapter.facts.append("It was archived some time after that. Nova does not record the date of archiving.")
    return "is deleted and archived" if row.archived else "is deleted"


def _deleted(date: datetime | str | None, actions: Sequence[Record], owners: Owners) -> str:
    if not (delete := next((action for action in reversed(actions) if action["action"] in DELETES), None)):
        return (
            f"It was deleted {when(date)}. There is no record of who deleted it. Nova writes no such record for a "
            "server that never had a host or was deleted by SQL, and nova-manage's purge removes old records."
        )
    user, project = (owners.words(kind, delete[f"{kind}_id"]) for kind in ("user", "project"))
    return f"It was deleted {when(date)} by {user}, logged in to {project}, with request {delete['request_id']}."


def _without_row(chapter: Chapter, facts: ServerFacts, owners: Owners) -> str:
    if facts.exported is not None:
        chapter.say("Export", facts.exported, lambda one: [f"a record from cell {one['cell']}, on host {one['host']}"])
    for record in items(facts.exported or ()):
        chapter.name = record["name"]
        chapter.facts += [
            f"It belonged to {owners.words('project', record['project_id'])}. It was created "
            f"{when(record['created_at'])} by {owners.words('user', record['user_id'])}.",
            _deleted(record["deleted_at"], record["actions"], owners),
            f"Its rows were deleted permanently {when(record['time'])}.",
        ]
        return "is deleted and purged"
    if facts.unread_cells:
        return "is in no cell that could be read"
    return "is in no cell: it was purged, or does not belong to this Nova"


def _in_api(rows: ApiRows) -> Iterator[str]:
    cell = f"cell {rows.cell}" if rows.cell else "no cell"
    yield f"it is mapped to {cell}" if rows.has_mapping else "it has no mapping"
    if rows.building:
        yield "it has a build request"


def _in_cell(row: ServerRow) -> Iterator[str]:
    state = "marked deleted" if row.deleted else f"in state {row.vm_state}"
    yield f"a row {state}{f', task {row.task_state}' if row.task_state else ''}, on {row.host or 'no host'}"


def _guests(facts: ServerFacts) -> Iterator[str]:
    host, seen = facts.row.host if facts.row else None, facts.hypervisors.guests.get(facts.uuid, [])
    yield from (f"a guest is {one}" for one in seen)
    if host and all(one.host != host.lower() for one in seen):
        yield f"{host} has no guest for it" if host.lower() in facts.hypervisors.checked else f"{host} is not checked"
    if not (seen or host):
        yield "no host that answered has a guest for it"


def _volume(attached: Attached) -> Iterator[str]:
    one, volume = attached
    name = titled(volume["name"] if volume else None, one["volume_id"])
    yield f"volume {name} has an attachment, which is {one['status']}"


def port_place(port: Port) -> str:
    addresses = " and ".join(ip["ip_address"] for ip in port["fixed_ips"]) or "no address"
    return f"with {addresses}, is bound to {port.get(HOST) or 'no host'}"


def allocation(allocated: Allocated) -> Iterator[str]:
    provider, amounts = allocated
    yield f"{', '.join(f'{n} {name}' for name, n in sorted(amounts.items()))} on {provider}"
