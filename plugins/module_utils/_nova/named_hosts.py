"""Decides on which of the hosts that a service names a deleted server's guest may still be. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._base.host_names import same_host
from .._hypervisors.witness import Hypervisors
from .guest_rule import ANY_HOST
from .instance import Instance

HostNames = Collection["str | None"]
"""Names of hosts or compute nodes. None means a host that the service does not name."""


class KnownHosts(NamedTuple):
    up: Collection[str]
    down: Collection[str]
    hypervisors: Hypervisors
    of_node: Mapping[str, Collection[str]] = {}
    """The hosts of each compute node that was named."""

    def called(self, names: HostNames) -> set[str]:
        """Return Nova's names for these hosts and nodes."""
        given = [one for name in filter(None, names) for one in (name, *self.of_node.get(name.lower(), ()))]
        known = (*self.up, *self.down, *self.hypervisors.silent)
        found = {host for host in known if any(same_host(name, host) for name in given)}
        found = found or {name.lower() for name in given if self.hypervisors.silence(name)}
        return found | ({ANY_HOST} if None in names else set())


def not_its_own(instance: Instance, names: HostNames) -> list[str | None]:
    """The census covers the hosts in the server's own records."""
    row = instance.row
    return [name for name in names if not row or (name and name not in (row.host, row.node))]


def hosts_to_clear(instance: Instance, in_use: HostNames, spare: HostNames, known: KnownHosts) -> set[str]:
    """Return the hosts that must be shown to have no guest of this server.

    `in_use` are the hosts on which a guest would be using the resource. A `spare` binding or allocation is a usual
    leftover of a move, so its host counts only while it is down or does not answer.
    """
    row = instance.row
    if row and not row.host:  # before Nova 27.2, an offloaded server's ports stay bound to its last host
        in_use, spare = (), [*in_use, *spare]
    away = {*known.down, *known.hypervisors.silent}
    named = known.called(not_its_own(instance, in_use)) | (known.called(not_its_own(instance, spare)) & away)
    named -= {row.host.lower()} if row and row.host else set()
    if named and instance.hold:  # one reason must name every host at which the operator has to look
        named.update(instance.hold.hosts or [ANY_HOST])
    return named
