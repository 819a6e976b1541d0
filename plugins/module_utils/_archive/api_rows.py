"""The API database's rows for instances that are being archived."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice

from .._db import api_tables
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError
from .._db.session import Session
from .._nova.census import Census

_MAPPINGS = "SELECT instance_uuid, cell_id FROM instance_mappings WHERE instance_uuid IN %s"
_FEW_CELLS, _FIRST_SERVERS, _FRESH_SECONDS = 5, 100, 60


def mapped_elsewhere(deployment: Deployment, cell: Cell, uuids: Iterable[str]) -> set[str]:
    """Return the UUIDs whose instance mapping names another cell, or no cell."""
    return {uuid.lower() for uuid, cell_id in deployment.api.rows_for(_MAPPINGS, uuids) if cell_id != cell.id}


class OtherCells:
    """Finds out which deleted servers are building, or are live in another cell that can be read.

    With many cells, each small batch would ask every cell. So the first servers of all cells are asked about at once.
    """

    def __init__(self, deployment: Deployment, deleted_in: Callable[[Cell], Iterable[str]]) -> None:
        self._deployment = deployment
        self._deleted_in = deleted_in
        self._census = Census(deployment)
        self._lock = threading.Lock()
        self._asked, self._live, self._until = set[str](), set[str](), 0.0

    def not_alive(self, cell: Cell, uuids: Sequence[str]) -> list[str]:
        if not uuids:
            return []
        alive = self._census.building(uuids)
        asked, live = self._shared() if len(self._deployment.selected) > _FEW_CELLS else (set(), set())
        others = [other for other in self._deployment.readable if other is not cell]
        alive |= live if asked.issuperset(uuids) else self._live_in(others, uuids)
        return [uuid for uuid in uuids if uuid not in alive]

    def _shared(self) -> tuple[set[str], set[str]]:
        with self._lock:
            if time.monotonic() > self._until:
                # A move between cells creates the new row before it deletes the old one, so read the old ones first.
                cells = [cell for cell in self._deployment.selected if not cell.failure]
                self._asked = self._from(cells, lambda cell: islice(self._deleted_in(cell), _FIRST_SERVERS))
                self._live = self._live_in(self._deployment.readable, self._asked)
                self._until = time.monotonic() + _FRESH_SECONDS
            return self._asked, self._live

    def _live_in(self, cells: Sequence[Cell], uuids: Collection[str]) -> set[str]:
        return self._from(cells, lambda cell: self._census.live_in(cell, uuids))

    def _from(self, cells: Sequence[Cell], read: Callable[[Cell], Iterable[str]]) -> set[str]:
        def carefully(cell: Cell) -> Iterator[str]:
            try:
                yield from read(cell)
            except DatabaseError as error:
                cell.give_up(str(error))  # this makes the run fail at its end

        return set(self._deployment.gather(carefully, cells))


def remove(deployment: Deployment, cell: Cell, uuids: Sequence[str], *, check_mode: bool) -> int:
    """Remove the API rows of the instances that are mapped to this cell, in one transaction.

    The rows of the other instances are left for the mapping purge.
    """

    def work(session: Session) -> int:
        ids = api_tables.find(session, uuids, cell.id)
        return sum(map(len, ids.values())) if check_mode else api_tables.delete(session, ids)

    return deployment.api.commit(work, []) if uuids else 0
