"""Lists every kind of leftover. Written by `make generate`."""

from __future__ import annotations

from typing import Any

from .._engine.servers import NovaKind
from .._kinds.allocation_repair import AllocationRepair
from .._kinds.allocations import AllocationCleanup
from .._kinds.deleted_projects import DeletedProjects
from .._kinds.guests import Guests
from .._kinds.host_cleanup import HostCleanup
from .._kinds.mapping_purge import MappingPurge
from .._kinds.mapping_repair import MappingRepair
from .._kinds.migrations import MigrationCleanup
from .._kinds.port_preserve import PortPreserve
from .._kinds.ports import PortCleanup
from .._kinds.stuck_servers import StuckServers
from .._kinds.volume_mismatches import VolumeMismatches
from .._kinds.volume_repair import VolumeRepair
from .._kinds.volumes import VolumeCleanup

KINDS: tuple[type[NovaKind[Any]], ...] = (
    AllocationRepair,
    AllocationCleanup,
    DeletedProjects,
    Guests,
    HostCleanup,
    MappingPurge,
    MappingRepair,
    MigrationCleanup,
    PortPreserve,
    PortCleanup,
    StuckServers,
    VolumeMismatches,
    VolumeRepair,
    VolumeCleanup,
)
