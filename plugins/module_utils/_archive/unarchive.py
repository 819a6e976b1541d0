"""Moving archived servers back to the main tables. They stay marked as deleted."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from .._base.errors import CleanupError
from .._base.naming import named
from .._base.result import Result, Values
from .._base.times import now
from .._db import rows
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError, RowError
from .._db.session import Session, quote
from .._nova.census import Census
from .._nova.instance import DELETED, Instance
from . import comeback, trees
from .forest import INSTANCES, Forest, shadow

MAX_SERVERS = 1000
_PLANNED, _DONE, _UNCHANGED, _REFUSED, _FAILED = "planned", "done", "unchanged", "refused", "failed"
_MAPPINGS = "instance_mappings"

_Tree = dict[str, list[int]]
"""A server's ids in each shadow table, by the main table's name. Parents come first."""


@dataclass
class _Server:
    instance: Instance
    cell: Cell | None = None
    tree: _Tree = field(default_factory=dict)
    mapping: rows.RowChange | None = None
    outcome: str = _PLANNED
    reason: str | None = None

    def result(self) -> Values:
        return {
            "uuid": self.instance.uuid,
            "name": self.instance.name,
            "cell": self.cell.label if self.cell else None,
            "outcome": self.outcome,
            "reason": self.reason,
            "tables": {table: len(ids) for table, ids in self.tree.items()},
        }


def unarchive(
    deployment: Deployment, uuids: Sequence[str], *, hold_down_hosts: bool, check_mode: bool
) -> Result[Values]:
    """Bring these servers back. All are checked before any is moved, so that one refusal means no changes at all."""
    if len(uuids) > MAX_SERVERS:
        raise CleanupError(
            f"instance_uuids: the list has {len(uuids)} servers, and the limit is {MAX_SERVERS}. Nothing was changed. "
            "Split the list over several runs."
        )
    deployment.require_every_cell()
    for cell in deployment.cells:
        cell.db.remember_scans()
    servers = [_Server(instance) for instance in Census(deployment).take(uuids).values()]
    forests = {cell: Forest(cell.schema) for cell in deployment.selected}
    found = {cell: _shadow_trees(cell, forest, set(uuids)) for cell, forest in forests.items()}
    for server in servers:
        homes = {cell: its[server.instance.uuid] for cell, its in found.items() if server.instance.uuid in its}
        server.reason = _refusal(deployment, server, homes, looked=not hold_down_hosts)
        if server.reason or not (server.tree or server.mapping):
            server.outcome = _REFUSED if server.reason else _UNCHANGED
    refused, changed = any(server.outcome == _REFUSED for server in servers), False
    for server in (server for server in servers if server.outcome == _PLANNED):
        if refused:
            server.outcome = _UNCHANGED
            server.reason = (
                "Not tried, because another server was refused. Fix or leave out that server, then run again."
            )
        elif check_mode:
            changed = True
        elif server.cell:
            changed |= _bring_back(deployment, server.cell, forests[server.cell], server)
    return _result(servers, changed)


def _shadow_trees(cell: Cell, forest: Forest, uuids: Collection[str]) -> dict[str, _Tree]:
    """Return each server's shadow rows, with one scan of each table.

    This includes rows whose parent is not archived.
    """
    found: dict[str, _Tree] = defaultdict(dict)
    for uuid, id_ in cell.db.scan_for("id", shadow(INSTANCES), "uuid", uuids):
        found[uuid.lower()].setdefault(INSTANCES, []).append(id_)
    here = {*found, *(row[0] for row in cell.db.rows_for("SELECT LOWER(uuid) FROM instances WHERE uuid IN %s", uuids))}
    owners: dict[str, dict[object, str]] = {INSTANCES: {uuid: uuid for uuid in here}}
    for link in (link for level in forest.levels(INSTANCES) for link in level):
        if not forest.shadowed(link.table) or link != forest.parents(link.table)[0]:
            continue
        parents, mine = owners.get(link.parent, {}), owners.setdefault(link.table, {})
        column, table = quote(link.column), link.table
        for parent, id_ in cell.db.scan_for("id", quote(shadow(table)), column, parents):
            mine[id_] = parents[parent.lower() if isinstance(parent, str) else parent]
            found[mine[id_]].setdefault(table, []).append(id_)
        if forest.children(table):
            for parent, id_ in cell.db.rows_for(f"SELECT {column}, id FROM {table} WHERE {column} IN %s", parents):
                mine[id_] = parents[parent.lower() if isinstance(parent, str) else parent]
    return dict(found)


def _refusal(deployment: Deployment, server: _Server, homes: dict[Cell, _Tree], *, looked: bool) -> str | None:
    """Return why the server cannot be brought back, or None. This also sets the server's cell, tree and mapping."""
    instance = server.instance
    if instance.alive:
        return "It is alive, so there is nothing to bring back. Remove it from the list."
    if not instance.row:
        return (
            "No cell has it, in the main or the shadow tables, so it cannot be brought back. It was purged, or it "
            "belongs to another Nova. Check the UUID."
        )
    copies = [cell for cell, tree in homes.items() for _id in tree.get(INSTANCES, ())]
    in_main = instance.state == DELETED
    if len(copies) + in_main > 1:
        cells = ", ".join(cell.label for cell in ([*copies, instance.row.cell] if in_main else copies))
        return (
            f"It has more than one row in instances and shadow_instances, in {cells}. Only one row can be right, so "
            "it is not brought back. Remove the wrong rows, then run again."
        )
    server.cell = cell = instance.row.cell if in_main or not copies else copies[0]
    if cell not in deployment.selected:
        return (
            f"It is in cell {cell.label}, which is not among the cells that you chose, so it is not brought back. Add "
            f"that cell to {named('cells')}."
        )
    server.tree = homes.get(cell, {})
    server.mapping = _mapping(deployment, cell, instance.uuid, server.tree)
    if not (server.tree or server.mapping):
        return None
    return comeback.objection(cell, instance, server.tree, looked=looked)


def _mapping(deployment: Deployment, cell: Cell, uuid: str, tree: _Tree) -> rows.RowChange | None:
    """Return the change that the instance mapping needs, or None.

    The mapping is marked queued_for_delete. Otherwise Nova would count the server against its project's quota. The
    server's age counts from the mapping's `created_at`, which is recognised by its empty `updated_at`.
    """
    before = next(iter(rows.read(deployment.api, _MAPPINGS, [uuid])), None)
    owners = comeback.rows_of(cell, uuid, tree, INSTANCES, "project_id, user_id")
    project_id, user_id = owners[0] if owners else (None, None)
    new = {"instance_uuid": uuid, "project_id": project_id, "user_id": user_id}
    dates = {"created_at": now().replace(microsecond=0), "updated_at": None} if INSTANCES in tree or not before else {}
    after = {**(before or new), **dates, "cell_id": cell.id, "queued_for_delete": 1}
    after = rows.plain({name: value for name, value in after.items() if deployment.api_schema.has(_MAPPINGS, name)})
    return None if after == before else rows.RowChange(rows.API, _MAPPINGS, before, after)


def _bring_back(deployment: Deployment, cell: Cell, forest: Forest, server: _Server) -> bool:
    """Move the rows back, and write the instance mapping. Return whether anything changed.

    An existing mapping gets its new date first, and a new one is created last. After a crash between the two writes,
    the next call then sees what is left to do.
    """

    def work(session: Session) -> bool:
        return trees.move_back(session, forest, server.tree)

    changed = moved = False
    tables = [name for table in server.tree for name in (table, shadow(table))]
    try:
        if server.mapping and server.mapping.before and not (changed := rows.swap(deployment.api, [server.mapping])):
            server.mapping = _mapping(deployment, cell, server.instance.uuid, server.tree)  # a purge has just taken it
            if server.mapping and server.mapping.before:
                changed = _write(deployment, server.mapping)
        if server.tree and not (moved := cell.db.transaction(work, tables)):
            raise RowError("Its shadow rows were purged or moved meanwhile. Run again to see its state.")
        if server.mapping and not server.mapping.before:
            _write(deployment, server.mapping)
    except DatabaseError as error:
        state = (
            "Its rows are back, but not its mapping, so Nova's API may not find it. Run again."
            if moved
            else "This run could not bring the server back."
        )
        server.outcome, server.reason = _FAILED, f"{state} {error}"
        return changed or moved
    server.outcome = _DONE
    return True


def _write(deployment: Deployment, mapping: rows.RowChange) -> bool:
    if not rows.swap(deployment.api, [mapping]):
        raise RowError("Its instance mapping changed meanwhile.")
    return True


def _result(servers: Sequence[_Server], changed: bool) -> Result[Values]:
    counts = Counter(server.outcome for server in servers)
    back = [one.instance.uuid for one in servers if one.outcome in (_PLANNED, _DONE, _UNCHANGED) and not one.reason]
    advice = back and (
        "The age of these servers counts from the day on which they came back. To keep them for longer, set "
        f"nova_cleanup_exclude_instances: [{', '.join(back)}]. nova-manage's archive knows neither, so stop it."
    )
    problems = [f"{one.instance.uuid}: {one.reason}" for one in servers if one.outcome in (_REFUSED, _FAILED)]
    return Result(
        {
            "counts": {outcome: counts[outcome] for outcome in (_PLANNED, _DONE, _UNCHANGED, _REFUSED, _FAILED)},
            "instances": [server.result() for server in servers],
            "advice": advice or None,
        },
        changed=changed,
        problems=["Nothing was changed.", *problems] if counts[_REFUSED] else problems,
        warnings=[advice] if advice and changed else [],
        diff=[
            f"{one.instance.uuid}: {table}: {len(ids)} rows"
            for one in servers
            if one.outcome in (_PLANNED, _DONE)
            for table, ids in one.tree.items()
        ],
    )
