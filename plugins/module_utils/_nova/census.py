"""The census: the one place that decides whether an instance is alive."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from .._base.budget import BUDGET
from .._base.naming import named
from .._base.values import chunks
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError
from .._hypervisors.witness import NONE, Hypervisors
from .compute_services import Hosts
from .guest_holds import GuestHolds, Hold
from .guest_rule import Ending

LIVE, BUILDING, DELETED, ARCHIVED, UNKNOWN = "live", "building", "deleted", "archived", "unknown"
INSTANCE = "instance"
ALIVE = (LIVE, BUILDING)
DEAD = (DELETED, ARCHIVED)
_UNKNOWN_REASON = (
    "Nova has no record of this server, so nothing proves that it was deleted and its leftovers are kept. It may "
    "have been purged long ago, or deleted before it reached a cell, or it may belong to another Nova. If you know "
    f"that it is gone, set {named('include_unknown')}."
)

_CHUNK = 1000
_COLUMNS = (
    "deleted, display_name, project_id, host, node, vm_state, task_state, created_at, deleted_at, "
    "COALESCE(updated_at, created_at), id"
)


# These are tuples to save memory: a mapping purge keeps hundreds of thousands of each.
class CellRow(NamedTuple):
    """An instance's row in a cell's main or shadow table."""

    cell: Cell
    deleted: bool
    name: str | None
    project_id: str | None
    host: str | None
    node: str | None
    vm_state: str | None
    task_state: str | None
    created_at: datetime | None
    deleted_at: datetime | None
    updated_at: datetime | None
    id: int
    hidden: bool


class InstanceMapping(NamedTuple):
    cell: Cell | None
    queued_for_delete: bool | None
    project_id: str | None
    created_at: datetime | None
    unarchived: bool
    """Whether the mapping looks like the one that an unarchive writes."""


class Instance(NamedTuple):
    uuid: str
    state: str
    row: CellRow | None = None
    mapping: InstanceMapping | None = None
    live_cells: tuple[Cell, ...] = ()
    ending: Ending | None = None
    """What Nova recorded about the delete, unless that alone proves that the guest is gone."""
    hold: Hold | None = None
    """Why the guest may still run, although the server is deleted."""
    doubt: str | None = None
    """The reason why a missing live row does not prove that the server is deleted."""
    sighting: str | None = None
    """Where a hypervisor has the guest, although the server is not alive."""

    @property
    def type(self) -> str:
        return INSTANCE

    @property
    def id(self) -> str:
        return self.uuid

    @property
    def name(self) -> str | None:
        return self.row.name if self.row else None

    @property
    def alive(self) -> bool:
        return self.state in ALIVE

    @property
    def unknown(self) -> str | None:
        return _UNKNOWN_REASON if self.state == UNKNOWN else None

    @property
    def cell(self) -> Cell | None:
        return self.row.cell if self.row else self.mapping.cell if self.mapping else None

    @property
    def project_id(self) -> str | None:
        return self.row.project_id if self.row else self.mapping.project_id if self.mapping else None

    @property
    def deleted_at(self) -> datetime | None:
        return self.row.deleted_at if self.row else None

    @property
    def dead_since(self) -> datetime | None:
        """The date of deletion. A row that was deleted by hand may have none, so its last update is used."""
        return self.row.deleted_at or self.row.updated_at if self.row and self.state in DEAD else None

    @property
    def came_back(self) -> datetime | None:
        """When the server was unarchived, if it was. Its age counts from then."""
        mapping, since = self.mapping, self.dead_since
        later = mapping and mapping.unarchived and mapping.created_at and since and mapping.created_at > since
        return mapping.created_at if mapping and later else None

    @property
    def mapping_state(self) -> str:
        if not self.mapping:
            return "missing"
        if self.state == ARCHIVED or (self.state == UNKNOWN and self.mapping.cell):
            return "orphaned"
        if not self.mapping.cell:
            return "no_cell"
        return "ok" if self.mapping.cell is self.cell else "wrong_cell"


class _End(NamedTuple):
    """The cell's newest instance, used to detect an outdated database."""

    newest: datetime | None
    lacks_a_server: bool
    """True if a newer server, which nobody has deleted, is mapped to the cell but is missing from its database."""


class Census:
    """Finds out whether instances are alive. All UUIDs, given and returned, are in lower case."""

    def __init__(self, deployment: Deployment, hypervisors: Hypervisors = NONE) -> None:
        self._deployment = deployment
        self.hypervisors = hypervisors
        self._cells = {cell.id: cell for cell in deployment.cells}
        self._queued = deployment.api_schema.column_or("instance_mappings", "queued_for_delete", "FALSE")
        self._ends: dict[Cell, _End] = {}
        self.guests = GuestHolds(deployment, hypervisors)

    def take(self, uuids: Iterable[str]) -> dict[str, Instance]:
        """Return the state of each instance. Each call may scan the shadow tables, so ask for all instances at once."""
        instances = {instance.uuid: instance for instance in self._current(uuids)}
        rowless = {uuid for uuid, instance in instances.items() if not instance.row and instance.state != BUILDING}
        if rowless:
            for cell in self._deployment.cells:
                for uuid, *values in cell.db.scan_for(f"{_COLUMNS}, FALSE", "shadow_instances", "uuid", rowless):
                    instance = instances[uuid.lower()]
                    instances[instance.uuid] = self._archived(instance, _cell_row(cell, values))
        return self._with_holds(instances, {})

    def retake(self, earlier: Collection[Instance]) -> dict[str, Instance]:
        """Check these instances again, with indexed queries only.

        A deleted row that has left the main table since the first check still counts as proof of the delete.
        """
        rows = {instance.uuid: instance.row for instance in earlier if instance.row and instance.state in DEAD}
        instances = {}
        for instance in self._current({instance.uuid for instance in earlier}):
            row = None if instance.row or instance.state == BUILDING else rows.get(instance.uuid)
            instances[instance.uuid] = self._archived(instance, row) if row else instance
        return self._with_holds(instances, {one.uuid: one.ending for one in earlier if one.uuid in rows})

    def alive(self, uuids: Collection[str]) -> set[str]:
        """Return the UUIDs that are live or building. This is the quick way to filter out many healthy instances."""
        return self.building(uuids).union(*(self.live_in(cell, uuids) for cell in self._deployment.cells))

    def live(self, uuids: Iterable[str]) -> dict[str, Instance]:
        """Return the live instances among these, without reading the shadow tables."""
        return {instance.uuid: instance for instance in self._current(uuids) if instance.state == LIVE}

    def building(self, uuids: Iterable[str]) -> set[str]:
        rows = self._deployment.api.rows_for(
            "SELECT instance_uuid FROM build_requests WHERE instance_uuid IN %s", uuids
        )
        return {row[0].lower() for row in rows}

    def live_in(self, cell: Cell, uuids: Iterable[str]) -> set[str]:
        rows = cell.db.rows_for("SELECT uuid, deleted FROM instances WHERE uuid IN %s", uuids)
        return {uuid.lower() for uuid, deleted in rows if not deleted}

    def hosts(self, cell: Cell) -> Hosts:
        return Hosts.read(self._deployment, cell, self.guests.known_down)

    def _current(self, uuids: Iterable[str]) -> Iterator[Instance]:
        self._deployment.require_every_cell()
        for some in chunks(uuids, _CHUNK):
            BUDGET.check()
            # Nova creates the row before it deletes the build request, so this order never misses a new server.
            building = self.building(some)
            rows = self._rows(some)
            mappings = self._mappings(some)
            instances = [_judged(uuid, uuid in building, rows.get(uuid, []), mappings.get(uuid)) for uuid in some]
            for one in instances:
                sighting = None if one.alive else self.hypervisors.sighting(one.uuid)
                yield one._replace(doubt=self._doubt(one), sighting=sighting)

    def _with_holds(self, instances: dict[str, Instance], known: Mapping[str, Ending | None]) -> dict[str, Instance]:
        """Add why a guest may still run. `known` has the endings that were read before. They do not change."""
        endings = {uuid: ending for uuid, ending in known.items() if ending and instances[uuid].state in DEAD}
        unread: dict[tuple[Cell, bool], dict[str, int]] = defaultdict(dict)
        for uuid, one in instances.items():
            if one.row and one.state in DEAD and uuid not in known:
                unread[one.row.cell, one.state == ARCHIVED][uuid] = one.row.id
        for (cell, archived), ids in unread.items():
            endings.update(self.guests.endings(cell, ids, archived=archived))
        holds = self.guests.holds(endings)
        for uuid, ending in endings.items():
            instances[uuid] = instances[uuid]._replace(ending=ending, hold=holds.get(uuid))
        return instances

    def _archived(self, instance: Instance, row: CellRow) -> Instance:
        instance = instance._replace(state=ARCHIVED, row=row)
        return instance._replace(doubt=self._doubt(instance))

    def _rows(self, uuids: list[str]) -> Mapping[str, list[CellRow]]:
        rows: dict[str, list[CellRow]] = {}
        for cell in self._deployment.cells:
            hidden = cell.schema.column_or("instances", "hidden", "FALSE")
            select = f"SELECT uuid, {_COLUMNS}, {hidden} FROM instances WHERE uuid IN %s"
            for uuid, *values in cell.db.rows_for(select, uuids):
                rows.setdefault(uuid.lower(), []).append(_cell_row(cell, values))
        return rows

    def _mappings(self, uuids: list[str]) -> Mapping[str, InstanceMapping]:
        mappings = {}
        for uuid, cell_id, is_queued, project_id, created_at, came_back in self._deployment.api.rows_for(
            f"SELECT instance_uuid, cell_id, {self._queued}, project_id, created_at, {unarchived(self._deployment)} "
            "FROM instance_mappings WHERE instance_uuid IN %s",
            uuids,
        ):
            mappings[uuid.lower()] = InstanceMapping(
                self._cells.get(cell_id),
                None if is_queued is None else bool(is_queued),
                _shared(project_id),
                created_at,
                bool(came_back),
            )
            if cell_id is not None and cell_id not in self._cells:
                raise DatabaseError(
                    "API database: a cell was added during the run. Servers in that cell cannot be checked, so the "
                    "work stopped. Run again."
                )
        return mappings

    def _doubt(self, instance: Instance) -> str | None:
        """Return a reason if the cell's database may be empty or outdated, and so may lack live servers too.

        Only a newer instance in that database rules this out.
        """
        mapping = instance.mapping
        if instance.state in ALIVE or not mapping or not mapping.cell:
            return None
        cell = mapping.cell
        if instance.row and instance.row.cell is cell:
            return None
        if cell not in self._ends:
            self._ends[cell] = self._end(cell)
        newest, lacks_a_server = self._ends[cell]
        # A soft-deleted server is also queued for delete, so trust that mark only if the cell lacks no other server.
        if mapping.queued_for_delete and not lacks_a_server:
            return None
        if newest and mapping.created_at and newest > mapping.created_at:
            return None
        return (
            f"Its mapping says that it lives in cell {cell.label}, but that cell's database has neither this server "
            "nor any newer one. The server may still be alive, so nothing of it is removed. Check that the cell's "
            "URL does not lead to an empty or outdated database."
        )

    def _end(self, cell: Cell) -> _End:
        latest = self._deployment.api.rows(
            "SELECT instance_uuid, created_at FROM instance_mappings "
            f"WHERE cell_id = %s AND NOT COALESCE({self._queued}, FALSE) ORDER BY id DESC LIMIT 1",
            [cell.id],
        )
        last = "SELECT created_at FROM {} ORDER BY id DESC LIMIT 1"
        rows = cell.db.rows(f"({last.format('instances')}) UNION ALL ({last.format('shadow_instances')})")
        newest = max((row[0] for row in rows if row[0]), default=None)
        later = [uuid for uuid, created in latest if not newest or (created and created > newest)]
        return _End(newest, bool(later) and not self.alive(later))


def unarchived(deployment: Deployment) -> str:
    """Return SQL for whether an unarchive wrote an instance mapping. Nova updates each of its own at least once."""
    queued = deployment.api_schema.column_or("instance_mappings", "queued_for_delete", "TRUE")
    return f"(updated_at IS NULL AND {queued})"


def _judged(uuid: str, building: bool, rows: list[CellRow], mapping: InstanceMapping | None) -> Instance:
    mapped = mapping.cell if mapping else None
    row = min(rows, key=lambda row: (row.deleted, row.cell is not mapped, row.hidden), default=None)
    if row and not row.deleted:
        return Instance(uuid, LIVE, row, mapping, tuple(row.cell for row in rows if not row.deleted))
    if building:
        return Instance(uuid, BUILDING, row, mapping)
    if row:
        return Instance(uuid, DELETED, row, mapping)
    # Nova also sets queued_for_delete for a server that was deleted before scheduling, but that mapping has no cell.
    return Instance(uuid, ARCHIVED if mapping and mapped and mapping.queued_for_delete else UNKNOWN, None, mapping)


def _cell_row(cell: Cell, values: Sequence[Any]) -> CellRow:
    deleted, name, project_id, host, node, vm_state, task_state, *dates, id_, hidden = values
    created_at, deleted_at, updated_at = dates
    return CellRow(
        cell,
        bool(deleted),
        name,
        _shared(project_id),
        _shared(host),
        _shared(node),
        _shared(vm_state),
        task_state,
        created_at,
        deleted_at,
        updated_at,
        id_,
        bool(hidden),
    )


def _shared(text: str | None) -> str | None:
    return sys.intern(text) if text else text
