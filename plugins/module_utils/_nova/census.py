"""The census: the one place that decides whether an instance is alive."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from .._base.budget import BUDGET
from .._base.values import chunks
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError
from .._hypervisors.witness import NONE, Hypervisors
from .compute_services import Hosts
from .guest_holds import GuestHolds
from .guest_rule import Ending
from .instance import (
    ARCHIVED,
    BUILDING,
    DEAD,
    LIVE,
    CellEnd,
    CellRow,
    Instance,
    InstanceMapping,
    cell_to_check,
    doubt,
    judged,
)

_CHUNK = 1000
_COLUMNS = (
    "deleted, display_name, project_id, host, node, vm_state, task_state, created_at, deleted_at, "
    "COALESCE(updated_at, created_at), id"
)


class Census:
    """Finds out whether instances are alive. All UUIDs, given and returned, are in lower case."""

    def __init__(self, deployment: Deployment, hypervisors: Hypervisors = NONE) -> None:
        self._deployment = deployment
        self.hypervisors = hypervisors
        self._cells = {cell.id: cell for cell in deployment.cells}
        self._queued = deployment.api_schema.column_or("instance_mappings", "queued_for_delete", "FALSE")
        self._ends: dict[Cell, CellEnd] = {}
        self.guests = GuestHolds(deployment, hypervisors)

    def take(self, uuids: Iterable[str]) -> dict[str, Instance]:
        """Return the state of each instance. Each call may scan the shadow tables, so ask for all instances at once."""
        instances = {instance.uuid: instance for instance in self._current(uuids)}
        rowless = {uuid for uuid, instance in instances.items() if not instance.row and instance.state != BUILDING}

        def archived(cell: Cell) -> Iterator[tuple[str, CellRow]]:
            rows = cell.db.scan_for(f"{_COLUMNS}, FALSE", "shadow_instances", "uuid", rowless)
            return ((uuid.lower(), _cell_row(cell, values)) for uuid, *values in rows)

        for uuid, row in self._deployment.gather(archived) if rowless else ():
            instances[uuid] = self._archived(instances[uuid], row)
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
        return self.building(uuids).union(*self._deployment.each(lambda cell: self.live_in(cell, uuids)))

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
            instances = [judged(uuid, uuid in building, rows.get(uuid, []), mappings.get(uuid)) for uuid in some]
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

        def read(cell: Cell) -> Iterator[tuple[str, Ending]]:
            for archived in (one for one in (False, True) if (cell, one) in unread):
                yield from self.guests.endings(cell, unread[cell, archived], archived=archived).items()

        endings.update(self._deployment.gather(read, dict.fromkeys(cell for cell, _archived in unread)))
        holds = self.guests.holds(endings)
        for uuid, ending in endings.items():
            instances[uuid] = instances[uuid]._replace(ending=ending, hold=holds.get(uuid))
        return instances

    def _archived(self, instance: Instance, row: CellRow) -> Instance:
        instance = instance._replace(state=ARCHIVED, row=row)
        return instance._replace(doubt=self._doubt(instance))

    def _rows(self, uuids: list[str]) -> Mapping[str, list[CellRow]]:
        def read(cell: Cell) -> Iterator[tuple[str, CellRow]]:
            hidden = cell.schema.column_or("instances", "hidden", "FALSE")
            rows = cell.db.rows_for(f"SELECT uuid, {_COLUMNS}, {hidden} FROM instances WHERE uuid IN %s", uuids)
            return ((uuid.lower(), _cell_row(cell, values)) for uuid, *values in rows)

        found: dict[str, list[CellRow]] = {}
        for uuid, row in self._deployment.gather(read):
            found.setdefault(uuid, []).append(row)
        return found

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
        if not (instance.mapping and (cell := cell_to_check(instance))):
            return None
        if cell not in self._ends:
            self._ends[cell] = self._end(cell)
        return doubt(instance.mapping, cell, self._ends[cell])

    def _end(self, cell: Cell) -> CellEnd:
        latest = self._deployment.api.rows(
            "SELECT instance_uuid, created_at FROM instance_mappings "
            f"WHERE cell_id = %s AND NOT COALESCE({self._queued}, FALSE) ORDER BY id DESC LIMIT 1",
            [cell.id],
        )
        last = "SELECT created_at FROM {} ORDER BY id DESC LIMIT 1"
        rows = cell.db.rows(f"({last.format('instances')}) UNION ALL ({last.format('shadow_instances')})")
        newest = max((row[0] for row in rows if row[0]), default=None)
        later = [uuid for uuid, created in latest if not newest or (created and created > newest)]
        return CellEnd(newest, bool(later) and not self.alive(later))


def unarchived(deployment: Deployment) -> str:
    """Return SQL for whether an unarchive wrote an instance mapping. Nova updates each of its own at least once."""
    queued = deployment.api_schema.column_or("instance_mappings", "queued_for_delete", "TRUE")
    return f"(updated_at IS NULL AND {queued})"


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
