"""The rows that the API database has for each instance that was scheduled to a cell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from . import by_id
from .session import Session

TABLES = ("instance_group_member", "request_specs", "instance_mappings")


def find(session: Session, uuids: Sequence[str], cell_id: int | None = None) -> dict[str, list[int]]:
    """Return the ids of these instances' rows, by table. With `cell_id`, only for instances mapped to that cell."""
    # The cast is needed because the tables may have different collations.
    selects = (
        f"SELECT '{table}', id, {'cell_id' if table == TABLES[-1] else 'NULL'}, CAST(instance_uuid AS CHAR) "
        f"FROM {table} WHERE instance_uuid IN %s"
        for table in TABLES
    )
    rows = session.rows(" UNION ALL ".join(selects), [sorted(uuids)] * len(TABLES)) if uuids else ()
    mapped = {uuid.lower() for _table, _id, cell, uuid in rows if cell == cell_id}
    ids: dict[str, list[int]] = {}
    for table, id_, _cell, uuid in rows:
        if cell_id is None or uuid.lower() in mapped:
            ids.setdefault(table, []).append(id_)
    return ids


def delete(session: Session, ids: Mapping[str, Sequence[int]]) -> int:
    statements = [by_id.delete(table, some) for table in ids for some in by_id.lists(session, ids[table])]
    return sum(answer.count for answer in session.script(statements))
