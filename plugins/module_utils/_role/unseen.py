"""Accepted entries that do not name their server. Only the sweep that reports the finding knows which server it is.

If that sweep has not looked, the servers that Nova's own rows connect with the entry are held in its place.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .._base.result import Values
from .._base.times import now
from .._base.values import as_uuid
from .._db.deployment import Cell, Deployment
from .._engine import accepted
from .._engine.catalog import KINDS_OF
from .calls import NEED_HISTORY

_BY_ID = (
    ("block_device_mapping", "volume_id"),
    ("block_device_mapping", "attachment_id"),
    ("virtual_interfaces", "uuid"),
    ("migrations", "uuid"),
)


class Unseen(NamedTuple):
    label: str
    steps: list[str]
    """The sweeps whose findings it may accept."""
    servers: list[str]
    """The deleted servers in the main tables that it may be about. Empty if we cannot tell."""


def entries(given: Sequence[Values], deployment: Deployment) -> list[Unseen]:
    today, cells = now().date(), deployment.readable
    open_ones = {
        entry: steps
        for entry in accepted.parse(given, accepted.ACCEPTED.variable)
        if not (entry.id or entry.expired(today))
        and (steps := [name for name in NEED_HISTORY if entry.kind in (None, *KINDS_OF[name])])
    }
    subjects = {entry.subject for entry in open_ones if entry.subject}
    uuids = set(filter(as_uuid, subjects))
    for cell in cells:
        uuids -= {row[0] for row in cell.db.rows_for("SELECT LOWER(uuid) FROM instances WHERE uuid IN %s", uuids)}
    for cell in cells:
        uuids -= {row[0].lower() for row in cell.db.scan_for("id", "shadow_instances", "uuid", uuids)}
    names = {subject for subject in subjects if not as_uuid(subject)}
    servers: dict[str | None, set[str]] = {}
    for subject, server in (pair for cell in cells for pair in _connected(cell, uuids, names)):
        servers.setdefault(subject, set()).add(server)
    return [
        Unseen(entry.label, steps, sorted(servers.get(entry.subject, ())))
        for entry, steps in open_ones.items()
        if entry.subject in (None, *uuids, *names)
    ]


def _connected(cell: Cell, uuids: Collection[str], names: Collection[str]) -> Iterator[tuple[str, str]]:
    for table, column in (pair for pair in _BY_ID if cell.schema.has(*pair)):
        rows = cell.db.scan_for("LOWER(instance_uuid)", table, column, uuids)
        yield from ((id_.lower(), server) for id_, server in rows if server)
    projects = {uuid.replace("-", ""): uuid for uuid in uuids}
    for column, wanted in (("display_name", names), ("host", names), ("project_id", projects)):
        for value, server, deleted in cell.db.scan_for("LOWER(uuid), deleted", "instances", column, wanted):
            if deleted or column == "display_name":
                yield projects.get(value.lower(), value.lower()), server
