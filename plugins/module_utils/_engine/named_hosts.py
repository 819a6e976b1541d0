"""Checks the host that an attachment, a port or an allocation names. It may be the only sign of where a guest is."""

from __future__ import annotations

from collections.abc import Collection

from .._base.reasons import Reason
from .._nova.census import UNKNOWN, Instance
from .._nova.guest_rule import ANY_HOST, Ending
from .nova_sweep import Context

Names = Collection["str | None"]
"""Names of hosts or compute nodes. None means a host that the service does not name."""


def same_host(one: str, other: str) -> bool:
    """Compare only the short names, to be safe: one service may use the short name and another the full name."""
    return one.lower().partition(".")[0] == other.lower().partition(".")[0]


def guest_on(context: Context, instance: Instance, in_use: Names, spare: Names = ()) -> Reason | None:
    """Return why the guest may still be on one of these hosts. The census covers the hosts in the server's records.

    `in_use` are the hosts on which a guest would be using the resource. A `spare` binding or allocation is a usual
    leftover of a move, so its host counts only while it is down or does not answer.
    """
    row, census = instance.row, context.census

    def others(names: Names) -> list[str | None]:
        return [name for name in names if not row or (name and name not in (row.host, row.node))]

    if not (context.hold_down_hosts and others([*in_use, *spare])):
        return None
    if row and not row.host:  # before Nova 27.2, an offloaded server's ports stay bound to its last host
        in_use, spare = (), [*in_use, *spare]
    cells = [census.hosts(cell) for cell in context.deployment.cells]
    away = {host for hosts in cells for host in hosts.down} | census.hypervisors.silent
    known = {host for hosts in cells for host in hosts.up} | away
    named = _hosts_called(context, others(in_use), known) | (_hosts_called(context, others(spare), known) & away)
    named -= {row.host.lower()} if row and row.host else set()
    if named and instance.hold:  # one reason must name every host at which the operator has to look
        named.update(instance.hold.hosts or [ANY_HOST])
    since = instance.dead_since
    hold = census.guests.holds({instance.uuid: Ending(deleted_at=since)}, named).get(instance.uuid) if named else None
    return hold.reason if hold else None


def _hosts_called(context: Context, names: Names, known: set[str]) -> set[str]:
    """Return Nova's names for these hosts and nodes."""
    given, select = (
        list(filter(None, names)),
        "SELECT host FROM compute_nodes WHERE deleted = 0 AND hypervisor_hostname IN %s",
    )
    given += [row[0] or "" for cell in context.deployment.cells for row in cell.db.rows_for(select, given)]
    found = {host for host in known if any(same_host(name, host) for name in given)}
    found.update(name.lower() for name in given if not found and context.census.hypervisors.silence(name))
    return found | ({ANY_HOST} if None in names else set())


def foreign_host(context: Context, instance: Instance, names: Names) -> str | None:
    """Return why an unknown server may be alive in another region, or in a service that shares Cinder or Neutron."""
    if instance.state == UNKNOWN:
        for name in names:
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
