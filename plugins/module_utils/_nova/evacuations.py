"""Finds the evacuations that would make a host destroy a live server's only guest.

When nova-compute starts, it destroys the guest of each evacuation from its host that is accepted, pre-migrating or
done. It does not look at where the server is now, nor at whether the migration's row is marked deleted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from .._db.deployment import Cell, Deployment

AWAITS_SOURCE = ("accepted", "pre-migrating", "done")


class LostEvacuation(NamedTuple):
    id: int
    server: str
    name: str
    """The migration's UUID, or its id if it has none."""
    status: str
    source: str
    changed: datetime | None

    @property
    def caution(self) -> str:
        """The warning for any other finding on that host."""
        return (
            f"First of all: do not start or restart nova-compute on {self.source}, or reboot that host, before you "
            f"have ended evacuation {self.name}. It would destroy the guest of server {self.server}. Explain that "
            "server to see how."
        )

    def statements(self) -> Iterator[str]:
        ended = "completed" if self.status == "done" else "error"
        yield f"UPDATE migrations SET status = '{ended}' WHERE id = {self.id} AND status = '{self.status}'"
        # With the context of an ended migration, Nova would mark the server's next migration as failed.
        yield (
            f"UPDATE instance_extra SET migration_context = NULL WHERE instance_uuid = '{self.server}' "
            f"AND migration_context REGEXP 'migration_id.: *{self.id}[^0-9]'"
        )
        if self.status != "done":
            yield f"UPDATE instances SET task_state = NULL WHERE uuid = '{self.server}' AND task_state = 'rebuilding'"


def how_to_end(evacuations: Sequence[LostEvacuation]) -> str:
    """Return the advice for one server's lost evacuations."""
    first, statements = evacuations[0], dict.fromkeys(text for one in evacuations for text in one.statements())
    return (
        f"Do not start or restart nova-compute on {first.source}, and do not reboot that host. Evacuation {first.name} "
        f"is still marked {first.status}, so nova-compute would destroy the server's guest there as it starts, and may "
        "delete its disk. Do not evacuate the server again. If the evacuation is still under way, let it finish. "
        f"Otherwise make sure with virsh domstate {first.server} that no other host has the guest, and that its ports "
        f"are bound to {first.source}. Then end the evacuation, and run an audit again just before that nova-compute "
        f"starts. To end it, run in the cell's database: {'; '.join(statements)}"
    )


def lost_evacuations(deployment: Deployment) -> list[LostEvacuation]:
    """Return the evacuations whose source is the present host of their live server."""
    cells = (cell for cell in deployment.cells if not cell.failure)
    pages = (page for cell in cells for page in cell.db.sift(_columns(cell), "migrations m", _is_lost(cell)))
    return [LostEvacuation(*row) for page in pages for row in page]


def lost_evacuations_of(cell: Cell, *servers: str) -> list[LostEvacuation]:
    select = f"SELECT id, {_columns(cell)} FROM migrations m WHERE instance_uuid IN %s AND {_is_lost(cell)} ORDER BY id"
    return [LostEvacuation(*row) for row in cell.db.rows_for(select, servers)]


def _columns(cell: Cell) -> str:
    name = f"COALESCE({cell.schema.column_or('migrations', 'uuid', 'NULL')}, CAST(id AS CHAR))"
    return f"LOWER(instance_uuid), {name}, LOWER(status), source_compute, COALESCE(updated_at, created_at)"


def _is_lost(cell: Cell) -> str:
    uuid, host = (
        cell.schema.as_in("instances", *pair) for pair in (("uuid", "m.instance_uuid"), ("host", "m.source_compute"))
    )
    return (
        f"migration_type = 'evacuation' AND status IN {AWAITS_SOURCE} AND EXISTS "
        f"(SELECT 1 FROM instances i WHERE i.uuid = {uuid} AND i.host = {host} AND i.deleted = 0)"
    )
