"""Which compute hosts are up, and whether a deleted server's guest may still be on one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from ._db.deployment import Cell, Deployment
from ._db.session import Row
from ._hypervisors.witness import NONE, Hypervisors

DESTROYED, UNCONFIRMED, UNCLEANED = range(3)
"""What a deleted server's row says about its guest."""

# A host looks for the guests of deleted servers every 30 minutes, and leaves no sure sign that it has.
_JUST_TOUCHED = (
    "GREATEST(COALESCE({0}deleted_at, {0}updated_at), COALESCE({0}updated_at, {0}deleted_at)) "
    "> UTC_TIMESTAMP() - INTERVAL 1 HOUR"
)
# Only a delete that reaches the host clears the power state. `cleaned` alone proves nothing: a host sets it when it
# has removed the files, before it has looked for the guest, and a move or a rebuild sets it on a running server.
GUEST = (
    f"CASE WHEN NOT COALESCE(power_state, 0) THEN IF(cleaned, {DESTROYED}, {UNCONFIRMED}) "
    f"WHEN NOT COALESCE(cleaned, 0) OR {_JUST_TOUCHED.format('')} THEN {UNCLEANED} "
    f"ELSE {UNCONFIRMED} END"
)

_LATE = "< UTC_TIMESTAMP() - INTERVAL %s SECOND"
_SILENT = {
    "db": f"COALESCE(last_seen_up, created_at) {_LATE}",
    # We do not know the driver. A host that has never written a heartbeat may keep it in memcached.
    None: f"COALESCE(last_seen_up, IF(report_count, created_at, NULL)) {_LATE}",
}
# After any other status, the other host of the move may still have a copy of the guest.
TIDY_MOVES = ("cancelled", "completed", "confirmed", "failed", "reverted")


def down_reason(host: str) -> str:
    return (
        "Its host is down and has not cleaned it, so the guest may still run. "
        f"Bring {host} back or, if it is gone for good, delete its compute service."
    )


@dataclass(frozen=True)
class Hosts:
    """The hosts that have a compute service in one cell, in lower case."""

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
        """Why a deleted server's guest may still be on its own host."""
        name = (host or "").lower()
        if guest != DESTROYED and name in self.down:
            return down_reason(str(host))
        if guest != UNCLEANED or name not in self.up:
            return self.hypervisors.silence(host)
        table, outlook = "instances", "should do that within an hour of coming back, unless the delete was made by SQL"
        if archived:
            table, outlook = "shadow_instances", "will never do that, because the server is archived"
        return (
            f"Its host has not cleaned it up yet, so the guest may still run. {host} {outlook}. Once virsh there "
            f"shows no such guest, you may run: UPDATE {table} SET power_state = 0, cleaned = 1 WHERE uuid = '{uuid}'"
        )

    def move_holds(self, moves: Iterable[Row]) -> Iterator[tuple[str, str]]:
        """The deleted servers that may have a copy on another host, and why. `moves` are rows of `untidy_moves`."""
        for uuid, own, just_touched, *ends in moves:
            for host in (end for end in ends if end and end.lower() != (own or "").lower()):
                why = "An evacuation or a failed move may have left a copy of the guest on another host"
                if host.lower() in self.down:
                    yield uuid, f"{why}. That host is down. Bring {host} back, or delete its compute service."
                elif just_touched and host.lower() in self.up:
                    yield uuid, f"{why}. {host} should remove it within an hour of the delete."
                elif silence := self.hypervisors.silence(host):
                    yield uuid, f"{why}. {silence}"


def untidy_moves(cell: Cell) -> str:
    """A query that ends in AND, for a condition on the instances t."""
    return (
        f"SELECT LOWER(t.uuid), t.host, {_JUST_TOUCHED.format('t.')}, m.source_compute, m.dest_compute "
        "FROM instances t "
        f"STRAIGHT_JOIN migrations m ON m.instance_uuid = {cell.schema.as_in('migrations', 'instance_uuid', 't.uuid')} "
        f"WHERE t.deleted <> 0 AND m.status NOT IN {TIDY_MOVES} AND"
    )


def guests_of(cell: Cell, hosts: Hosts, uuids: Collection[str]) -> dict[str, str]:
    """Those of these that are deleted, still in the main table, and may still have a guest. Each has its reason."""
    select = f"SELECT LOWER(uuid), host, {GUEST} FROM instances WHERE deleted <> 0 AND uuid IN %s"
    rows = list(cell.db.rows_for(select, uuids))
    moves = cell.db.rows_for(f"{untidy_moves(cell)} t.uuid IN %s", (row[0] for row in rows))
    own = {uuid: why for uuid, host, guest in rows if (why := hosts.hold(uuid, host, guest, archived=False))}
    return {**dict(hosts.move_holds(moves)), **own}
