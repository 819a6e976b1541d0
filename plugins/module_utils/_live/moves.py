"""What a server's migration rows say about its moves. Pure logic."""

from __future__ import annotations

from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from .._base.host_names import is_host
from .._base.times import now
from .._db.deployment import Cell
from .._evidence.history import ABANDONED_AFTER, ENDED_MIGRATIONS
from .._evidence.misplaced import ARRIVED, NOT_YET_LEFT

LIVE_MIGRATION, EVACUATION = "live-migration", "evacuation"
FAILED = ("error", "failed")


def select_moves(cell: Cell) -> str:
    """A query for a Move's fields. It ends in AND."""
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
        """Rows from before Pike have no UUID."""
        return self.uuid or str(self.id)

    @property
    def open(self) -> bool:
        return self.status not in ENDED_MIGRATIONS

    @property
    def guest_stayed(self) -> bool:
        return self.type == LIVE_MIGRATION and self.status in NOT_YET_LEFT

    def other_end(self, host: str | None) -> End:
        """The end at which Nova does not expect the guest."""
        if is_host(self.destination, host):
            return End(self.source, self.source_node)
        return End(self.destination, self.destination_node)


class Moves(NamedTuple):
    all: tuple[Move, ...]
    """The oldest first."""

    @property
    def recent(self) -> list[Move]:
        """Those since the last that arrived, the newest first. People try again, so the last alone says too little."""
        return list(takewhile(lambda move: move.status not in ARRIVED, reversed(self.all)))

    @property
    def failed(self) -> list[Move]:
        return [move for move in self.recent if move.status in FAILED]

    @property
    def unsettled(self) -> list[Move]:
        """Those that never ended, and that the guest may have gone with."""
        recent = self.recent
        return [
            move
            for move in reversed(self.all)
            if move.status == "running" or (move in recent and move.open and not move.guest_stayed)
        ]

    def abandoned(self, host: str | None) -> list[Move]:
        """For an idle server: those that stopped before its guest could leave this host."""
        return [move for move in self.recent if move.guest_stayed and is_host(move.source, host)]

    def finishing(self, host: str | None) -> bool:
        """The destination ends the server's task a moment before the source ends the migration."""
        return any(
            move.status == "running" and is_host(move.destination, host) and now() - move.changed < ABANDONED_AFTER
            for move in self.all
            if move.changed
        )
