"""The API database's rows for instances that are being archived."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._db import api_tables
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError
from .._db.session import Session
from .._nova.census import Census

_MAPPINGS = "SELECT instance_uuid, cell_id FROM instance_mappings WHERE instance_uuid IN %s"


def mapped_elsewhere(deployment: Deployment, cell: Cell, uuids: Iterable[str]) -> set[str]:
    """Return the UUIDs whose instance mapping names another cell, or no cell."""
    return {uuid.lower() for uuid, cell_id in deployment.api.rows_for(_MAPPINGS, uuids) if cell_id != cell.id}


def not_alive_elsewhere(deployment: Deployment, cell: Cell, uuids: Sequence[str]) -> list[str]:
    """Return the UUIDs, without those that are building or are live in another cell that can be read."""
    census = Census(deployment)
    alive = census.building(uuids)
    for other in deployment.cells:
        if other is not cell and not other.failure:
            try:
                alive |= census.live_in(other, uuids)
            except DatabaseError as error:
                other.give_up(str(error))  # this makes the run fail at its end
    return [uuid for uuid in uuids if uuid not in alive]


def remove(deployment: Deployment, cell: Cell, uuids: Sequence[str], *, check_mode: bool) -> int:
    """Remove the API rows of the instances that are mapped to this cell, in one transaction.

    The rows of the other instances are left for the mapping purge.
    """

    def work(session: Session) -> int:
        ids = api_tables.find(session, uuids, cell.id)
        return sum(map(len, ids.values())) if check_mode else api_tables.delete(session, ids)

    return deployment.api.commit(work, []) if uuids else 0
