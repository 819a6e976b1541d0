"""Checks the host that an attachment, a port or an allocation names. It may be the only sign of where a guest is."""

from __future__ import annotations

from collections.abc import Collection

from .._census import UNKNOWN, Instance
from .._engine.policy import GUEST_MAY_RUN
from .._engine.servers import Context
from .._engine.verdict import Reason
from .._hosts import down_reason

Names = Collection["str | None"]
"""Names of hosts or compute nodes. None means a host that the service does not name."""


def same_host(one: str, other: str) -> bool:
    """Compare only the short names, to be safe: one service may use the short name and another the full name."""
    return one.lower().partition(".")[0] == other.lower().partition(".")[0]


def down_host(context: Context, instance: Instance, names: Names) -> Reason | None:
    """Return why the guest may still run on one of these hosts. The census covers the host in the server's own row."""
    row, hypervisors = instance.row, context.census.hypervisors
    others = [name for name in names if not row or (name and name not in (row.host, row.node))]
    for cell in context.deployment.cells if context.hold_down_hosts and others else ():
        down = sorted(context.census.hosts(cell).down)
        nodes = "SELECT host FROM compute_nodes WHERE deleted = 0 AND hypervisor_hostname IN %s"
        wanted = filter(None, others) if down or hypervisors.lists else ()
        named = [*others, *(found[0] or "" for found in cell.db.rows_for(nodes, wanted))]
        for host in down:
            if any(name is None or same_host(name, host) for name in named):
                return Reason(GUEST_MAY_RUN, down_reason(host))
        silent = (
            one for one in sorted(hypervisors.silent) if any(name is None or same_host(name, one) for name in named)
        )
        if silence := next(filter(None, map(hypervisors.silence, (*named, *silent))), None):
            return Reason(GUEST_MAY_RUN, silence)
    return None


def foreign_host(context: Context, instance: Instance, names: Names) -> str | None:
    """Return why an unknown server may be alive in another region, or in a service that shares Cinder or Neutron."""
    for name in names if instance.state == UNKNOWN else ():
        if not (name and _is_ours(context, name)):
            where = f"{name} is not one of its hosts" if name else "nothing says which host it is on"
            return (
                f"This Nova has no record of the server, and {where}. The server may be alive in another region or "
                "service, so nothing is changed. Find out who owns the server before you remove anything by hand."
            )
    return None


def _is_ours(context: Context, name: str) -> bool:
    """Return whether this Nova has the host.

    A deleted service does not count: the host may now be in another region.
    """
    return any(
        cell.db.rows(
            "SELECT 1 FROM services WHERE deleted = 0 AND `binary` = 'nova-compute' AND host = %s "
            "UNION ALL SELECT 1 FROM compute_nodes WHERE deleted = 0 AND hypervisor_hostname = %s",
            [name, name],
        )
        for cell in context.deployment.cells
    )
