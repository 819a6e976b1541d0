"""What the API database keeps for each instance that has reached a cell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .session import Session

TABLES = ("instance_group_member", "request_specs", "instance_mappings")


def find(session: Session, uuids: Sequence[str]) -> dict[str, list[int]]:
    ids = {}
    for table in TABLES if uuids else ():
        if rows := session.rows(f"SELECT id FROM {table} WHERE instance_uuid IN %s", [uuids]):
            ids[table] = [row[0] for row in rows]
    return ids


def delete(session: Session, ids: Mapping[str, Sequence[int]]) -> int:
    """By id: given a long list of UUIDs, MySQL may scan the table and wait on live instances' rows."""
    return sum(session.execute(f"DELETE FROM {table} WHERE id IN %s", [some]) for table, some in ids.items())
