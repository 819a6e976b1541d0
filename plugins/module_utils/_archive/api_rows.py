"""The API database's rows for instances that are being archived."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._census import Census
from .._db import api_tables
from .._db.deployment import Cell, Deployment
from .._db.faults import DatabaseError
from .._db.session import Session

_MAPPINGS = "SELECT instance_uuid, cell_id FROM instance_mappings WHERE instance_uuid IN %s"


def mapped_elsewhere(deployment: Deployment, cell: Cell, uuids: Iterable[str]) -> set[str]:
    """Those whose mapping names another cell, or none."""
    return {uuid.lower() for uuid, cell_id in deployment.api.rows_for(_MAPPINGS, uuids) if cell_id != cell.id}


def not_alive_elsewhere(deployment: Deployment, cell: Cell, uuids: Sequence[str]) -> list[str]:
    """Leave out those that are building, or live in another cell that answers."""
    census = Census(deployment)
    alive = census.building(uuids)
    for other in deployment.cells:
        if other is not cell and not other.failure:
            try:
                alive |= census.live_in(other, uuids)
            except DatabaseError as error:
                other.give_up(str(error))  # fails the run at its end
    return [uuid for uuid in uuids if uuid not in alive]


def remove(deployment: Deployment, cell: Cell, uuids: Sequence[str], *, check_mode: bool) -> int:
    """Remove the rows of those that are mapped to this cell, in one transaction. The mapping purge judges the rest."""

    def work(session: Session) -> int:
        ids = api_tables.find(session, uuids, cell.id)
        return sum(map(len, ids.values())) if check_mode else api_tables.delete(session, ids)

    return deployment.api.commit(work, []) if uuids else 0
