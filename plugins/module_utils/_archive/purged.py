"""Names each server whose rows are purged, for the report. Each batch is written at once, so none stays in memory."""

from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from .._base.files import file_errors, open_file
from .._base.naming import named
from .._base.shapes import PurgedServer
from .._base.times import iso
from .._db import by_id
from .._db.deployment import Cell
from .._db.session import Row, Session
from .eligibility import date_column
from .forest import INSTANCES, shadow
from .trees import Keys


def read_servers(session: Session, keys: Keys) -> list[Row]:
    """Read the servers among these rows. Call it before the delete, inside its transaction."""
    table = INSTANCES if INSTANCES in keys else shadow(INSTANCES)
    select = f"SELECT uuid, display_name, project_id, CAST({date_column(INSTANCES)} AS DATETIME) FROM"
    lists = by_id.lists(session, keys.get(table, ()))
    return [row for ids in lists for row in session.rows(f"{select} {by_id.rows(table, ids)}")]


class PurgedList:
    def __init__(self, path: Path, *, nameless: bool) -> None:
        self._path = path
        self._nameless = nameless
        self._lock = threading.Lock()
        # It stays open, so that a last batch cannot bring back a folder that was removed for a dead controller.
        with self._errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = open_file(path, "w", encoding="utf-8")

    def add(self, cell: Cell, rows: Sequence[Row]) -> None:
        """Call this only after COMMIT."""
        servers = (
            PurgedServer(
                uuid=uuid,
                name=None if self._nameless else name,
                project_id=project_id,
                deleted_at=deleted and iso(deleted),
                cell=cell.label,
            )
            for uuid, name, project_id, deleted in rows
        )
        with self._lock, self._errors():
            self._file.writelines(json.dumps(server) + "\n" for server in servers)
            self._file.flush()

    def _errors(self) -> AbstractContextManager[None]:
        return file_errors("write the list of purged servers", self._path, named("findings_file"))
