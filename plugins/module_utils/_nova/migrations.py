"""Interprets a server's rows in the migrations table. It does no I/O."""

from __future__ import annotations

from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from .._base.host_names import is_host

LIVE_MIGRATION, EVACUATION = "live-migration", "evacuation"
RESIZES = ("resize", "migration")
"""A cold migration is a resize to the same flavor."""
FAILED = ("error", "failed")
ENDED_MIGRATIONS = ("cancelled", "completed", "confirmed", "done", "error", "failed", "reverted")

ARRIVED = ("completed", "confirmed", "done")

# The source host sets the status "running" before it tells the hypervisor to move the guest.
NOT_YET_LEFT = ("accepted", "queued", "preparing")

RUNNING = ("running", "running (post-copy)")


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
    began: datetime | None = None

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

    @property
    def never_arrived(self) -> bool:
        """Whether this is an evacuation that no host has taken up. A host writes its node before it does anything."""
        return self.type == EVACUATION and not self.destination_node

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
        return [move for move in self.recent if move.status in FAILED and not move.never_arrived]

    @property
    def unsettled(self) -> list[Move]:
        """Return the migrations that never ended, and during which the guest may have moved."""
        recent = self.recent
        return [
            move
            for move in reversed(self.all)
            if move.status in RUNNING
            or (move in recent and move.open and not (move.guest_stayed or self.arrivals_after(move)))
        ]

    def arrivals_after(self, move: Move) -> list[Move]:
        """Return the other migrations that have reached their destination since this one was asked for.

        An older row can be among them. If a server is evacuated a second time, Nova uses the row of the first request,
        and the new row stays accepted.
        """

        def is_later(one: Move) -> bool:
            took_its_place = move.never_arrived and one.type == EVACUATION and is_host(one.source, move.source)
            return one.id > move.id or bool(took_its_place and one.changed and move.began and one.changed >= move.began)

        return [one for one in self.all if one.status in ARRIVED and one.id != move.id and is_later(one)]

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

    def arriving(self, host: str | None) -> list[Move]:
        """Return the migrations to this host that are running.

        The destination ends the server's task a moment before the source ends the migration.
        """
        return [move for move in self.all if move.status in RUNNING and is_host(move.destination, host)]
