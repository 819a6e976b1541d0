"""Which compute hosts are up, and whether a deleted server's guest may still be on one of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from ._db.deployment import Cell, Deployment
from ._db.session import Row
from ._hypervisors.witness import NONE, Hypervisors

DESTROYED, UNCONFIRMED, UNCLEANED = range(3)
"""What a deleted server's row says about its guest."""

# A host looks for the guests of deleted servers every 30 minutes, and leaves no reliable sign that it has done so.
_JUST_TOUCHED = (
    "GREATEST(COALESCE({0}deleted_at, {0}updated_at), COALESCE({0}updated_at, {0}deleted_at)) "
    "> UTC_TIMESTAMP() - INTERVAL 1 HOUR"
)
# The power state is cleared only by a delete that reaches the host. `cleaned` alone proves nothing. A host sets it
# after it removes the files, before it looks for the guest. A move or a rebuild also sets it on a running server.
GUEST = (
    f"CASE WHEN NOT COALESCE(power_state, 0) THEN IF(cleaned, {DESTROYED}, {UNCONFIRMED}) "
    f"WHEN NOT COALESCE(cleaned, 0) OR {_JUST_TOUCHED.format('')} THEN {UNCLEANED} "
    f"ELSE {UNCONFIRMED} END"
)

_LATE = "< UTC_TIMESTAMP() - INTERVAL %s SECOND"
_SILENT = {
    "db": f"COALESCE(last_seen_up, created_at) {_LATE}",
    # The driver is unknown. A host that has never written a heartbeat here may keep its heartbeat in memcached.
    None: f"COALESCE(last_seen_up, IF(report_count, created_at, NULL)) {_LATE}",
}
# After a migration with any other status, the migration's other host may still have a copy of the guest.
TIDY_MOVES = ("cancelled", "completed", "confirmed", "failed", "reverted")


def down_reason(host: str) -> str:
    return (
        "Its host is down and has not cleaned up the server, so the guest may still run. What the server left is "
        f"kept for now. Bring {host} back up. If that host is permanently gone, delete its compute service."
    )


@dataclass(frozen=True)
class Hosts:
    """The hosts that have a compute service in one cell. Their names are in lower case."""

    up: frozenset[str]
    down: frozenset[str]
    hypervisors: Hypervisors = NONE

    @classmethod
    def read(
        cls, deployment: Deployment, cell: Cell, known_down: Collection[str] = (), hypervisors: Hypervisors = NONE
    ) -> Hosts:
        silent = _SILENT.get(deployment.servicegroup_driver)
        rows = cell.db.rows(
            f"SELECT LOWER(host), forced_down OR {silent or 'FALSE'} FROM services "
            "WHERE deleted = 0 AND `binary` = 'nova-compute' AND host <> ''",
            [deployment.service_down_time] if silent else [],
        )
        down = frozenset(host for host, is_down in rows if is_down or host in known_down)
        return cls(frozenset(row[0] for row in rows) - down, down, hypervisors)

    def hold(self, uuid: str, host: str | None, guest: int, *, archived: bool) -> str | None:
        """Return the reason why a deleted server's guest may still be on its own host, or None."""
        name = (host or "").lower()
        if guest != DESTROYED and name in self.down:
            return down_reason(str(host))
        if guest != UNCLEANED or name not in self.up:
            return self.hypervisors.silence(host)
        table = "instances"
        outlook = "should clean it up within an hour of coming back, unless the server was deleted by SQL"
        if archived:
            table, outlook = "shadow_instances", "will never clean it up, because the server is archived"
        return (
            "Its host has not cleaned it up yet, so the guest may still run. What the server left is kept for now. "
            f"{host} {outlook}. When virsh on that host shows no such guest, you may run: "
            f"UPDATE {table} SET power_state = 0, cleaned = 1 WHERE uuid = '{uuid}'"
        )

    def move_holds(self, moves: Iterable[Row]) -> Iterator[tuple[str, str]]:
        """Yield each deleted server that may have a guest on another host, with the reason.

        `moves` are rows from the `untidy_moves` query.
        """
        for uuid, own, just_touched, *ends in moves:
            for host in (end for end in ends if end and end.lower() != (own or "").lower()):
                why = "An evacuation or a failed move may have left a copy of the guest on another host"
                if host.lower() in self.down:
                    advice = f"Bring {host} back up, or delete its compute service."
                    yield uuid, f"{why}. That host is down, so what the server left is kept for now. {advice}"
                elif just_touched and host.lower() in self.up:
                    outlook = f"{host} should remove the copy within an hour of the delete."
                    yield uuid, f"{why}. {outlook} Until then, what the server left is kept."
                elif silence := self.hypervisors.silence(host):
                    yield uuid, f"{why}. {silence}"


def untidy_moves(cell: Cell) -> str:
    """Return a query for deleted servers' unfinished migrations. It ends in AND: add a condition on the instance t."""
    return (
        f"SELECT LOWER(t.uuid), t.host, {_JUST_TOUCHED.format('t.')}, m.source_compute, m.dest_compute "
        "FROM instances t "
        f"STRAIGHT_JOIN migrations m ON m.instance_uuid = {cell.schema.as_in('migrations', 'instance_uuid', 't.uuid')} "
        f"WHERE t.deleted <> 0 AND m.status NOT IN {TIDY_MOVES} AND"
    )


def guests_of(cell: Cell, hosts: Hosts, uuids: Collection[str]) -> dict[str, str]:
    """Return the reason for each of these servers that is deleted, is not archived, and may still have a guest."""
    select = f"SELECT LOWER(uuid), host, {GUEST} FROM instances WHERE deleted <> 0 AND uuid IN %s"
    rows = list(cell.db.rows_for(select, uuids))
    moves = cell.db.rows_for(f"{untidy_moves(cell)} t.uuid IN %s", (row[0] for row in rows))
    own = {uuid: why for uuid, host, guest in rows if (why := hosts.hold(uuid, host, guest, archived=False))}
    return {**dict(hosts.move_holds(moves)), **own}
