"""Finds the evacuations that would make a host destroy a live server's only guest.

When nova-compute starts, it destroys the guest of each evacuation from its host that is accepted, pre-migrating or
done. It does not look at where the server is now, nor at whether the migration's row is marked deleted.
"""

from __future__ import annotations

from collections.abc import Sequence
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
    def warning(self) -> str:
        return (
            f"Do not start or restart nova-compute on {self.source}, and do not reboot that host. Evacuation "
            f"{self.name} is still marked {self.status}, so nova-compute would destroy the server's guest there as it "
            "starts, and may delete its disk. Do not evacuate the server again."
        )

    @property
    def caution(self) -> str:
        """The warning for any other finding on that host."""
        return (
            f"First of all: do not start or restart nova-compute on {self.source}, or reboot that host, before you "
            f"have ended evacuation {self.name}. It would destroy the guest of server {self.server}. Explain that "
            "server to see how."
        )


def how_to_end(evacuations: Sequence[LostEvacuation]) -> str:
    """Return the advice that any other finding of the server gives."""
    return (
        f"{evacuations[0].warning} The evacuation must be ended first. The finding of step migrations, or of the "
        "module nova_migration_cleanup, says how."
    )


def lost_evacuations(deployment: Deployment) -> list[LostEvacuation]:
    """Return the evacuations whose source is the present host of their live server."""
    pages = deployment.gather(
        lambda cell: cell.db.sift(_columns(cell), "migrations m", _is_lost(cell)), deployment.readable
    )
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
