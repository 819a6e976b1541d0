"""A mapping's queued_for_delete, by which Nova counts quota and lists the servers of a cell that is down."""

from __future__ import annotations

from collections.abc import Mapping

from .._db import rows
from .._db.database import Database
from .._db.rows import API, RowChange
from .._db.session import Session
from .sweep import Change, Fix

MARK = "queued_for_delete"


def wanted(deleted: bool, vm_state: str | None, task_state: str | None) -> bool | None:
    """None while a delete or a restore is unfinished. The mark may then be all that records the request."""
    if deleted:
        return True
    if vm_state == "deleted" or task_state in ("deleting", "soft-deleting", "restoring"):
        return None
    return vm_state == "soft-delete"


def fix(api: Database, marks: Mapping[str, bool]) -> Fix:
    """One transaction for many servers, since an old cloud has thousands."""
    found = {row["instance_uuid"].lower(): row for row in rows.read(api, "instance_mappings", list(marks))}

    def changes() -> list[Change]:
        made = {u: [RowChange(API, "instance_mappings", row, {**row, MARK: int(marks[u])})] for u, row in found.items()}
        return [Change(rows=made.get(uuid, [])) for uuid in marks]

    def write(session: Session) -> bool:
        update = f"UPDATE instance_mappings FORCE INDEX (PRIMARY) SET {MARK} = %s WHERE id IN %s"
        ids = {mark: [row["id"] for uuid, row in found.items() if marks[uuid] == mark] for mark in (False, True)}
        return sum(session.execute(update, [mark, some]) for mark, some in ids.items() if some) > 0

    return Fix(changes, lambda: api.transaction(write))
