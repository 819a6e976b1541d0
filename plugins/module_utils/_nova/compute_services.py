"""Which compute hosts are up."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .._db.deployment import Cell, Deployment

_LATE = "< UTC_TIMESTAMP() - INTERVAL {0} SECOND"
_SILENT = {
    "db": f"COALESCE(last_seen_up, created_at) {_LATE}",
    # The driver is unknown. A host that has never written a heartbeat here may keep its heartbeat in memcached.
    None: f"COALESCE(last_seen_up, IF(report_count, created_at, NULL)) {_LATE}",
}


@dataclass(frozen=True)
class Hosts:
    """The hosts that have a compute service in one cell. Their names are in lower case."""

    up: frozenset[str]
    """The hosts that are not known to be down."""
    down: frozenset[str]
    beating: frozenset[str]
    """The hosts that are known to be up, because the database has a fresh heartbeat of theirs."""

    @classmethod
    def read(cls, deployment: Deployment, cell: Cell, known_down: Collection[str] = ()) -> Hosts:
        tests = f"forced_down OR {_SILENT.get(deployment.servicegroup_driver, 'FALSE')}, NOT (last_seen_up {_LATE})"
        rows = cell.db.rows(
            f"SELECT LOWER(host), {tests.format(deployment.service_down_time)} FROM services "
            "WHERE deleted = 0 AND `binary` = 'nova-compute' AND host <> ''"
        )
        down = frozenset(host for host, is_down, _beats in rows if is_down or host in known_down)
        return cls(frozenset(row[0] for row in rows) - down, down, frozenset(row[0] for row in rows if row[2]) - down)
