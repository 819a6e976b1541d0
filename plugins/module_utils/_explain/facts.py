"""What the databases and the services say about each type of subject. It does no I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Optional

from .._cloud.shapes import Amounts, AttachmentEntry, Image, Port, Trunk, Volume, VolumeSnapshot
from .._db.deployment import Cell
from .._db.session import Record
from .._hypervisors.witness import NONE, Hypervisors
from .words import Answer, items


class ServerRow(NamedTuple):
    cell: Cell
    archived: bool
    name: str | None
    project_id: str | None
    user_id: str | None
    host: str | None
    vm_state: str | None
    task_state: str | None
    deleted: int | None
    created_at: datetime | None
    deleted_at: datetime | None


class PastAction(NamedTuple):
    name: str | None
    started: datetime | None
    failed: bool
    events: int
    finished: int
    """How many of its events have ended."""


class Condition(NamedTuple):
    """What Nova knows about how a live server is doing."""

    power_state: int | None
    locked_by: str | None
    launched: bool
    host_is_up: bool | None
    """None if the host has no compute service."""
    actions: Sequence[PastAction] = ()
    """The newest first."""
    fault: tuple[datetime | None, str | None] | None = None
    lock_reason: str | None = None
    size: tuple[int, int] | None = None
    """Its CPUs, and its memory in MiB."""


class ApiRows(NamedTuple):
    has_mapping: bool
    cell: str | None
    building: bool
    requested: datetime | None = None


Attached = tuple[AttachmentEntry, Optional[Volume]]
Allocated = tuple[str, Amounts]
"""The name of a provider, and the amounts on it."""


class ServerFacts(NamedTuple):
    uuid: str
    api: Answer[ApiRows] = ()
    cells: Mapping[str, Answer[ServerRow]] = {}
    archived: Answer[ServerRow] = ()
    unread_cells: Sequence[str] = ()
    volumes: Answer[Attached] = ()
    ports: Answer[Port] = ()
    allocations: Answer[Allocated] = ()
    hypervisors: Hypervisors = NONE
    actions: Answer[Record] = ()
    """Of a deleted server, the oldest first."""
    exported: Answer[Record] | None = None
    """None if there is no export to look in."""
    condition: Answer[Condition] = ()

    @property
    def row(self) -> ServerRow | None:
        rows = (row for answer in (*self.cells.values(), self.archived) for row in items(answer))
        return min(rows, key=lambda row: (row.archived, bool(row.deleted)), default=None)


class Use(NamedTuple):
    """A row in which Nova connects a volume or a port with a server."""

    server: str | None
    deleted: bool


class VolumeFacts(NamedTuple):
    uuid: str
    cinder: Answer[tuple[Volume, Sequence[AttachmentEntry]]]
    cells: Mapping[str, Answer[Use]]
    all_checked: bool
    snapshots: Answer[VolumeSnapshot] = ()
    transfers: Answer[str] = ()


class PortFacts(NamedTuple):
    uuid: str
    neutron: Answer[tuple[Port, Sequence[str]]]
    """The port, and the hosts of its inactive bindings."""
    cells: Mapping[str, Answer[Use]]
    trunks: Answer[Trunk] = ()


class MigrationRow(NamedTuple):
    archived: bool
    server: str | None
    type: str | None
    status: str | None
    source: str | None
    destination: str | None
    created: datetime | None


class ServiceRow(NamedTuple):
    deleted: bool
    disabled: bool
    created: datetime | None
    gone: datetime | None


class HostRows(NamedTuple):
    """What one cell has of a host."""

    services: Sequence[ServiceRow]
    is_down: bool
    nodes: Sequence[str]
    live: int
    deleted: int


class ProviderUsage(NamedTuple):
    uuid: str
    name: str
    usage: Mapping[str, tuple[int, int]]
    consumers: int


class ServiceVersion(NamedTuple):
    """A service row that is not deleted."""

    uuid: str | None
    host: str
    binary: str
    version: int
    forced_down: bool
    is_up: bool
    last_seen: datetime | None


class HostInventory(NamedTuple):
    name: str
    cells: Mapping[str, Answer[HostRows]]
    attachments: Answer[int]
    ports: Answer[int]
    providers: Answer[ProviderUsage]
    hypervisors: Hypervisors
    services: Sequence[ServiceVersion] = ()
    """Those of all hosts."""


class NodeRow(NamedTuple):
    host: str | None
    deleted: bool
    created: datetime | None
    gone: datetime | None


class ImageFacts(NamedTuple):
    uuid: str
    glance: Answer[Image]
    shelved: Sequence[str]
    """The servers whose rows name it as their shelve snapshot."""
