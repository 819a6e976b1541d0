"""Interprets a server's rows in the migrations table. This module does no I/O."""

from __future__ import annotations

from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from .._base.host_names import is_host
from .._base.times import now
from .._db.deployment import Cell
from .history import ABANDONED_AFTER, ENDED_MIGRATIONS

LIVE_MIGRATION, EVACUATION = "live-migration", "evacuation"
FAILED = ("error", "failed")
ARRIVED = ("completed", "confirmed", "done")

# The source host sets the status "running" before it tells the hypervisor to move the guest.
NOT_YET_LEFT = ("accepted", "queued", "preparing")

RUNNING = ("running", "running (post-copy)")


def select_moves(cell: Cell) -> str:
    """Return a query for the fields of a Move. The query ends in AND, so the caller must add a condition."""
    return (
        f"SELECT id, {cell.schema.column_or('migrations', 'uuid', 'NULL')}, LOWER(instance_uuid), migration_type, "
        "status, source_compute, dest_compute, source_node, dest_node, COALESCE(updated_at, created_at) "
        "FROM migrations WHERE NOT COALESCE(deleted, 0) AND"
    )


class End(NamedTuple):
    host: str | None
    node: str | None


class Move(NamedTuple):
    id: int
    uuid: str | None
    server: str
    type: str | None
    status: str | None
    source: str | None
    destination: str | None
    source_node: str | None
    destination_node: str | None
    changed: datetime | None

    @property
    def name(self) -> str:
        """Return the migration's UUID, or its id for a row from before Pike, which has no UUID."""
        return self.uuid or str(self.id)

    @property
    def open(self) -> bool:
        return self.status not in ENDED_MIGRATIONS

    @property
    def guest_stayed(self) -> bool:
        return self.type == LIVE_MIGRATION and self.status in NOT_YET_LEFT

    def other_end(self, host: str | None) -> End:
        """Return the source or the destination, whichever is not where Nova expects the guest."""
        if is_host(self.destination, host):
            return End(self.source, self.source_node)
        return End(self.destination, self.destination_node)


class Moves(NamedTuple):
    all: tuple[Move, ...]
    """All migrations of the server, oldest first."""

    @property
    def recent(self) -> list[Move]:
        """Return the migrations since the last one that reached its destination, newest first.

        People retry a failed migration, so the last migration alone does not tell enough.
        """
        return list(takewhile(lambda move: move.status not in ARRIVED, reversed(self.all)))

    @property
    def failed(self) -> list[Move]:
        return [move for move in self.recent if move.status in FAILED]

    @property
    def unsettled(self) -> list[Move]:
        """Return the migrations that never ended, and during which the guest may have moved."""
        recent = self.recent
        return [
            move
            for move in reversed(self.all)
            if move.status in RUNNING or (move in recent and move.open and not move.guest_stayed)
        ]

    def abandoned(self, host: str | None) -> list[Move]:
        """Return the migrations that stopped before the guest could leave this host. The server must be idle."""
        return [move for move in self.recent if move.guest_stayed and is_host(move.source, host)]

    def ended_elsewhere(self, host: str | None, launched: datetime | None) -> Move | None:
        """Return the last migration that arrived, unless it ended on this host or something later explains the host.

        An unshelve takes a server to another host with no migration, but launches it again.
        """
        last = next((move for move in reversed(self.all) if move.status in ARRIVED), None)
        if not (host and last and last.destination) or (launched and last.changed and launched > last.changed):
            return None
        return None if any(is_host(move.destination, host) for move in (last, *self.recent)) else last

    def finishing(self, host: str | None) -> bool:
        """Return whether a migration to this host may be about to finish.

        The destination ends the server's task a moment before the source ends the migration.
        """
        return any(
            move.status in RUNNING and is_host(move.destination, host) and now() - move.changed < ABANDONED_AFTER
            for move in self.all
            if move.changed
        )
