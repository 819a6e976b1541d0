"""An instance as the census sees it, and the rules that give its state. It does no I/O."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from .._base.naming import named
from .._db.deployment import Cell
from .guest_holds import Hold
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


class CellEnd(NamedTuple):
    """The cell's newest instance, used to detect an outdated database."""

    newest: datetime | None
    lacks_a_server: bool
    """True if a newer server, which nobody has deleted, is mapped to the cell but is missing from its database."""


def judged(uuid: str, building: bool, rows: list[CellRow], mapping: InstanceMapping | None) -> Instance:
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


def cell_to_check(instance: Instance) -> Cell | None:
    """Return the cell that the mapping names, if that cell lacks a server which otherwise looks dead."""
    cell = instance.mapping.cell if instance.mapping and not instance.alive else None
    return None if instance.row and instance.row.cell is cell else cell


def doubt(mapping: InstanceMapping, cell: Cell, end: CellEnd) -> str | None:
    """Return a reason if the cell's database may be empty or outdated, and so may lack live servers too.

    Only a newer instance in that database rules this out.
    """
    # A soft-deleted server is also queued for delete, so trust that mark only if the cell lacks no other server.
    if mapping.queued_for_delete and not end.lacks_a_server:
        return None
    if end.newest and mapping.created_at and end.newest > mapping.created_at:
        return None
    return (
        f"Its mapping says that it lives in cell {cell.label}, but that cell's database has neither this server "
        "nor any newer one. The server may still be alive, so nothing of it is removed. Check that the cell's "
        "URL does not lead to an empty or outdated database."
    )
