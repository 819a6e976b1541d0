"""Lists every kind of leftover. Written by `make generate`."""

from __future__ import annotations

from typing import Any

from .._engine.nova_sweep import NovaSweep
from .._sweeps.allocations.cleanup import AllocationCleanup
from .._sweeps.allocations.repair import AllocationRepair
from .._sweeps.guests.check import Guests
from .._sweeps.hosts.cleanup import HostCleanup
from .._sweeps.mappings.purge import MappingPurge
from .._sweeps.mappings.repair import MappingRepair
from .._sweeps.migrations.cleanup import MigrationCleanup
from .._sweeps.ports.cleanup import PortCleanup
from .._sweeps.ports.preserve import PortPreserve
from .._sweeps.servers.deleted_projects import DeletedProjects
from .._sweeps.servers.stuck import StuckServers
from .._sweeps.volumes.cleanup import VolumeCleanup
from .._sweeps.volumes.repair import VolumeMismatches, VolumeRepair

SWEEPS: tuple[type[NovaSweep[Any]], ...] = (
    AllocationCleanup,
    AllocationRepair,
    Guests,
    HostCleanup,
    MappingPurge,
    MappingRepair,
    MigrationCleanup,
    PortCleanup,
    PortPreserve,
    DeletedProjects,
    StuckServers,
    VolumeCleanup,
    VolumeRepair,
    VolumeMismatches,
)
