"""A host or a resource provider as the target of a finding."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from ..._db.deployment import Cell
from .records import HostRecords


@dataclass(frozen=True)
class HostTarget:
    """A host is alive while it has a compute service. A provider is alive while a live compute node has its UUID."""

    type: str
    id: str
    name: str | None
    cell: Cell | None
    alive: bool
    records: HostRecords
    project_id: str | None = None
    dead_since: datetime | None = None
    unknown: str | None = None
    doubt: str | None = None
    hold: None = None
    sighting: str | None = None

    @property
    def state(self) -> str:
        return "live" if self.alive else "removed"
