"""What we know about an evacuation or a resize that has stopped halfway. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._db.session import Record
from ..._hypervisors.witness import Hypervisors
from ..._nova.compute_services import Hosts
from ..live.actions import Timeline
from ..live.sightings import Located
from .rollback import Rollback


class Stalled(NamedTuple):
    records: Rollback
    history: Timeline
    hosts: Hosts
    located: Located
    hypervisors: Hypervisors
    conductors_up: bool = True
    cross_cell: bool = False
    local_disk: bool = True
    is_subject: bool = False
    spec: Record | None = None
    """The server's row in request_specs."""
    claimed_on: Collection[str] = ()
    """The hosts on which the server has an allocation."""

    def is_up(self, host: str | None) -> bool:
        return any(is_host(host, one) for one in self.hosts.up)
