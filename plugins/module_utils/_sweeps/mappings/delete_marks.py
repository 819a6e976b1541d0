"""An instance mapping's queued_for_delete. Nova uses it to count quota, and to list the servers of a down cell."""

from __future__ import annotations

from collections.abc import Mapping

from ..._db import by_id, rows
from ..._db.database import Database
from ..._db.rows import API, RowChange
from ..._db.session import Session
from ..._engine.fix import Change, Fix
from .rules import MARK

_TABLE = "instance_mappings"


def fix(api: Database, marks: Mapping[str, tuple[bool | None, bool]]) -> Fix:
    """Return the fix that sets the marks. `marks` has each server's value as it was judged, and its correct value.

    All marks are set in one transaction, because an old cloud has thousands of them.
    """
    found = {row["instance_uuid"].lower(): row for row in rows.read(api, _TABLE, list(marks))}
    of_row = {row["id"]: marks[uuid] for uuid, row in found.items()}

    def changes() -> list[Change]:
        made = {uuid: [RowChange(API, _TABLE, row, {**row, MARK: int(marks[uuid][1])})] for uuid, row in found.items()}
        return [Change(rows=made.get(uuid, [])) for uuid in marks]

    def write(session: Session) -> bool:
        selects = (
            f"SELECT id, {MARK} FROM {by_id.rows(_TABLE, ids)} FOR UPDATE" for ids in by_id.lists(session, of_row)
        )
        current = [row for answer in session.script(selects) for row in answer.rows]
        if sum(mark == of_row[id_][0] for id_, mark in current) < len(marks):
            return False
        session.script(
            by_id.update(_TABLE, ids, f"{MARK} = {int(mark)}")
            for mark in (False, True)
            for ids in by_id.lists(session, (id_ for id_, (_old, new) in of_row.items() if new == mark))
        )
        return True

    return Fix(changes, lambda: api.transaction(write, [_TABLE]))
