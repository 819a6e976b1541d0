"""The export: one JSON line for each server, written to disk before the server's rows are permanently deleted."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from .._base.budget import BUDGET
from .._base.files import check_header, file_errors, header, lock, open_file, sync_folder
from .._base.naming import named
from .._base.times import iso, now
from .._db import by_id
from .._db.deployment import Cell
from .._db.session import Record, Session
from .forest import ACTIONS, INSTANCES, shadow
from .trees import Key, Keys

VERSION = 1
_KIND = "export"
_EXTRA, _DISKS, _INTERFACES = "instance_extra", "block_device_mapping", "virtual_interfaces"
_SIZES = ("vcpus", "memory_mb", "root_gb", "ephemeral_gb")
_TIMES = ("created_at", "launched_at", "terminated_at", "deleted_at")
_PLAIN = ("uuid", "id", "project_id", "user_id", "host", "node", "availability_zone", "image_ref", *_TIMES)
# Only these columns are read, so that user data, passwords and connection secrets never reach the export.
_COLUMNS = {
    INSTANCES: ("display_name", *_PLAIN, *_SIZES),
    _EXTRA: ("instance_uuid", "flavor"),
    _DISKS: ("instance_uuid", "volume_id"),
    _INTERFACES: ("instance_uuid", "uuid"),
    ACTIONS: ("instance_uuid", "action", "start_time", "user_id", "project_id", "request_id"),
}
ACTION_COLUMNS = _COLUMNS[ACTIONS][1:]


class Export:
    """Writes the export for one cell. Several workers, runs and hosts may append to the same file."""

    def __init__(self, folder: Path, identity: Sequence[str], cell: Cell, *, nameless: bool) -> None:
        self._left_out = ("display_name", "user_id") if nameless else ()
        self._folder = folder
        self._identity = identity
        self._cell = cell
        self._gone_ahead: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._written: set[Key] = set()

    def find_split_trees(self) -> Iterator[None]:
        """Find the shadow rows of deleted servers that are still in the main table.

        The history trim, or a nova-manage that stopped halfway, archives some of a server's rows before the server.
        """
        uuid = self._cell.schema.as_in(INSTANCES, "uuid", "t.instance_uuid")
        deleted = f"EXISTS (SELECT 1 FROM instances i WHERE i.uuid = {uuid} AND i.deleted <> 0)"
        for table in (shadow(table) for table in _COLUMNS if table != INSTANCES):
            for page in self._cell.db.sift("LOWER(instance_uuid)", f"{table} t", deleted):
                for id_, owner in page:
                    self._gone_ahead[owner].append((table, id_))
                yield None

    def write(self, session: Session, keys: Keys) -> None:
        """Export these trees, inside the transaction that deletes them. A retry does not write a second line."""
        root = INSTANCES if INSTANCES in keys else shadow(INSTANCES)
        ids = [id_ for id_ in keys.get(root, ()) if id_ not in self._written]
        if not ids:
            return
        servers, wanted = self._read(session, root, ids), {table: list(some) for table, some in keys.items()}
        for server in servers:
            for table, id_ in self._gone_ahead.get(server["uuid"].lower(), ()):
                wanted.setdefault(table, []).append(id_)
        parts: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
        for table in (table for table in _COLUMNS if table != INSTANCES):
            for row in (row for one in (table, shadow(table)) for row in self._read(session, one, wanted.get(one, ()))):
                parts[(row.pop("instance_uuid") or "").lower()][table].append(row)
        self._append("".join(self._line(server, parts[server["uuid"].lower()]) for server in servers))
        self._written.update(ids)

    def committed(self, root_ids: Iterable[Key]) -> None:
        self._written.difference_update(root_ids)

    def _read(self, session: Session, table: str, ids: Sequence[Key]) -> list[Record]:
        names = _COLUMNS[table.removeprefix(shadow(""))]
        values = (
            "NULL" if name in self._left_out else self._cell.schema.column_or(table, name, "NULL") for name in names
        )
        columns = ", ".join(f"{value} AS {name}" for value, name in zip(values, names))
        selects = (f"SELECT {columns} FROM {by_id.rows(table, some)}" for some in by_id.lists(session, ids))
        return [as_json(row) for select in selects for row in session.records(select)]

    def _line(self, server: Record, parts: Mapping[str, list[Record]]) -> str:
        record = {
            **header(_KIND, VERSION),
            "time": iso(now()),
            "deployment": self._identity,
            "cell": self._cell.label,
            "name": server["display_name"],
            **{name: server[name] for name in _PLAIN},
            "flavor": {**_flavor_names(parts[_EXTRA]), **{name: server[name] for name in _SIZES}},
            "volume_ids": sorted({row["volume_id"] for row in parts[_DISKS] if row["volume_id"]}),
            "port_ids": sorted({row["uuid"] for row in parts[_INTERFACES] if row["uuid"]}),
            "actions": sorted(parts[ACTIONS], key=lambda action: action["start_time"] or ""),
        }
        return json.dumps(record) + "\n"

    def _append(self, lines: str) -> None:
        path = self._folder / f"servers-{now():%Y-%m-%d}.jsonl"
        with file_errors("write the export, so no more servers are permanently deleted:", path, named("export_dir")):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open_file(path, "a+b") as file:
                lock(file.fileno(), path)
                size = os.fstat(file.fileno()).st_size
                torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write((b"\n" if torn else b"") + lines.encode())
                file.flush()
                os.fsync(file.fileno())
            if not size:
                sync_folder(self._folder)


def as_json(row: Record) -> Record:
    return {name: iso(value) if isinstance(value, datetime) else value for name, value in row.items()}


def _flavor_names(extras: Sequence[Record]) -> Record:
    with suppress(LookupError, TypeError, ValueError):  # the row may be missing or edited; the sizes are still exported
        flavor = json.loads(extras[0]["flavor"])["cur"]["nova_object.data"]
        return {"id": flavor["flavorid"], "name": flavor["name"]}
    return {"id": None, "name": None}


def search(folder: Path, uuid: str) -> Record | None:
    """Return the newest export record of this server, or None."""
    with file_errors("read the export in", folder):
        for path in sorted(folder.glob("servers-*.jsonl"), reverse=True):
            BUDGET.check()
            with open_file(path, encoding="utf-8", errors="replace") as file:
                for line in (line for line in file if uuid in line.lower()):
                    with suppress(ValueError):  # a full disk cut the line short, so its server was not deleted then
                        record: Record = json.loads(line)
                        check_header(record, _KIND, VERSION, str(path))
                        if str(record.get("uuid")).lower() == uuid:
                            return record
    return None
