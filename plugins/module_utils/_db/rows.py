"""Changes to single rows. Each carries its own before and after, so that it can be journalled and undone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .database import Database
from .session import Session, quote

Record = dict[str, Any]

API = "api"
# The tables that sweeps change, and the columns that say which row is meant whatever its id.
KEYS = {
    "instance_mappings": ("instance_uuid",),
    "request_specs": ("instance_uuid",),
    "build_requests": ("instance_uuid",),
    "instance_group_member": ("instance_uuid", "id"),
    "instance_info_caches": ("instance_uuid",),
}


@dataclass(frozen=True)
class RowChange:
    """`before` is None for an insert and `after` for a delete. `database` is API or a cell's UUID."""

    database: str
    table: str
    before: Record | None
    after: Record | None

    @property
    def key(self) -> Record:
        row = self.before or self.after or {}
        return {column: row[column] for column in KEYS[self.table]}


def plain(record: Mapping[str, Any]) -> Record:
    """A row in the form that JSON keeps and MySQL takes back."""
    return {name: str(value) if isinstance(value, datetime) else value for name, value in record.items()}


def read(db: Database, table: str, instance_uuids: Sequence[str]) -> list[Record]:
    select = f"SELECT * FROM {quote(table)} WHERE instance_uuid IN %s ORDER BY id"
    return [plain(record) for some in db.lists(instance_uuids) for record in db.records(select, [some])]


def matches(row: Record | None, expected: Record | None) -> bool:
    """Only the expected columns count: an insert does not know its id, and an upgrade adds columns."""
    if row is None or expected is None:
        return row is expected
    return all(row[name] == value for name, value in expected.items() if name in row)


def swap(session: Session, change: RowChange) -> bool:
    """Make the change only if the row is still as `before` has it."""
    table, key = quote(change.table), change.key
    where = " AND ".join(f"{quote(column)} = %s" for column in key)
    found = session.records(f"SELECT * FROM {table} WHERE {where} FOR UPDATE", list(key.values()))
    if not matches(plain(found[0]) if found else None, change.before):
        return False
    if change.after is None:
        session.execute(f"DELETE FROM {table} WHERE {where}", list(key.values()))
        return True
    values = {name: value for name, value in change.after.items() if not found or value != plain(found[0])[name]}
    assignments = ", ".join(f"{quote(column)} = %s" for column in values)
    if found:
        session.execute(f"UPDATE {table} SET {assignments} WHERE {where}", [*values.values(), *key.values()])
    else:
        session.execute(f"INSERT INTO {table} SET {assignments}", list(values.values()))
    return True
