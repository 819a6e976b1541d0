"""Which compute hosts are up."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .._db.deployment import CELL0_UUID, Cell, Deployment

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


def conductors_are_up(deployment: Deployment, cell: Cell) -> bool:
    """Return whether no request for a server of this cell can be waiting for a conductor.

    The conductors that the API calls have their rows in cell0, or else in the cell itself.
    """
    silent = _SILENT.get(deployment.servicegroup_driver, "FALSE").format(deployment.service_down_time)
    select = (
        f"SELECT MAX(NOT COALESCE({silent}, FALSE)) FROM services WHERE deleted = 0 AND `binary` = 'nova-conductor'"
    )
    answers = [one.db.rows(select)[0][0] for one in deployment.cells if one is cell or one.uuid == CELL0_UUID]
    return 1 in answers and 0 not in answers
