"""Checks the host that an attachment, a port or an allocation names. It may be the only sign of where a guest is."""

from __future__ import annotations

from collections import defaultdict

from .._base.reasons import Reason
from .._nova.guest_rule import Ending
from .._nova.instance import UNKNOWN, Instance
from .._nova.named_hosts import HostNames, KnownHosts, hosts_to_clear, not_its_own
from .nova_sweep import Context


def guest_on(context: Context, instance: Instance, in_use: HostNames, spare: HostNames = ()) -> Reason | None:
    """Return why the guest may still be on one of these hosts. `hosts_to_clear` explains the two lists."""
    census, cells = context.census, context.deployment.cells
    if not (context.hold_down_hosts and (names := not_its_own(instance, [*in_use, *spare]))):
        return None
    select = (
        "SELECT LOWER(hypervisor_hostname), host FROM compute_nodes WHERE deleted = 0 AND hypervisor_hostname IN %s"
    )
    of_node = defaultdict(list)
    for node, host in (row for cell in cells for row in cell.db.rows_for(select, filter(None, names))):
        of_node[node].append(host or "")
    services = [census.hosts(cell) for cell in cells]
    up, down = {host for one in services for host in one.up}, {host for one in services for host in one.down}
    named = hosts_to_clear(instance, in_use, spare, KnownHosts(up, down, census.hypervisors, of_node))
    ending = Ending(deleted_at=instance.dead_since)
    hold = census.guests.holds({instance.uuid: ending}, named).get(instance.uuid) if named else None
    return hold.reason if hold else None


def foreign_host(context: Context, instance: Instance, names: HostNames) -> str | None:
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
