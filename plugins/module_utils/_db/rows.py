"""Changes to single rows. Each change has the row before and after, so that it can be journalled and undone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from .._base.values import chunks
from . import by_id
from .database import Database
from .session import Record, Session, quote

API = "api"
# The tables that sweeps change, each with the columns that identify a row even if its id differs. The first column
# names the server or the host that the row belongs to.
KEYS = {
    "instance_mappings": ("instance_uuid",),
    "request_specs": ("instance_uuid",),
    "build_requests": ("instance_uuid",),
    "instance_group_member": ("instance_uuid", "id"),
    "instance_info_caches": ("instance_uuid",),
    "compute_nodes": ("host", "id"),
    "host_mappings": ("host",),
    "aggregate_hosts": ("host", "aggregate_id"),
}
_INSERT_ROWS = 200


@dataclass(frozen=True)
class RowChange:
    """A change to one row.

    `before` is None for an insert, and `after` is None for a delete. `database` is API or a cell's UUID.
    """

    database: str
    table: str
    before: Record | None
    after: Record | None

    @property
    def key(self) -> Record:
        row = self.before or self.after or {}
        return {column: row[column] for column in KEYS[self.table]}

    @property
    def owner(self) -> str:
        return str(self.key[KEYS[self.table][0]])

    @property
    def place(self) -> tuple[object, ...]:
        return place(self.table, self.key)


def place(table: str, row: Record) -> tuple[object, ...]:
    """Return a key that identifies the row, whatever its other columns contain."""
    return (table, *(str(row[column]).lower() for column in KEYS[table]))


def plain(record: Record) -> Record:
    """Return the row with values that JSON can store and MySQL accepts again."""
    return {name: str(value) if isinstance(value, datetime) else value for name, value in record.items()}


def read(db: Database, table: str, owners: Sequence[str]) -> list[Record]:
    select = f"SELECT * FROM {quote(table)} WHERE {KEYS[table][0]} IN %s ORDER BY id"
    return [plain(record) for some in db.lists(owners) for record in db.records(select, [some])]


def matches(row: Record | None, expected: Record | None) -> bool:
    """Compare only the columns that both rows have. An insert does not know its id, and an upgrade adds columns."""
    if row is None or expected is None:
        return row is expected
    return all(row[name] == value for name, value in expected.items() if name in row)


def swap(db: Database, changes: Sequence[RowChange]) -> bool:
    """Make all these changes in one transaction. If any row no longer matches `before`, make none and return False."""
    by_table = defaultdict(list)
    for change in changes:
        by_table[change.table].append(change)

    def work(session: Session) -> bool:
        found: dict[tuple[object, ...], Record] = {}
        for table, its_changes in by_table.items():
            found.update(_locked(session, table, its_changes))
        if not all(matches(found.get(change.place), change.before) for change in changes):
            return False
        for table, its_changes in by_table.items():
            _write(session, table, [(found.get(change.place), change.after) for change in its_changes])
        return True

    return db.transaction(work, list(by_table))


def _locked(session: Session, table: str, changes: Sequence[RowChange]) -> dict[tuple[object, ...], Record]:
    columns = ", ".join(dict.fromkeys(("id", *KEYS[table])))
    select = f"SELECT {columns} FROM {quote(table)} WHERE {KEYS[table][0]} IN %s"
    wanted = {change.place for change in changes}
    keys = session.records(select, [[change.owner for change in changes]])
    lists = by_id.lists(session, (row["id"] for row in keys if place(table, row) in wanted))
    rows = (row for ids in lists for row in session.records(f"SELECT * FROM {by_id.rows(table, ids)} FOR UPDATE"))
    return {place(table, row): plain(row) for row in rows}


def _write(session: Session, table: str, pairs: Sequence[tuple[Record | None, Record | None]]) -> None:
    """Write the changes. Each pair is the current row and the wanted row. Equal changes share one statement."""
    inserts, updates = defaultdict(list), defaultdict(list)
    for row, after in pairs:
        if after and not row:
            inserts[tuple(after)].append(list(after.values()))
        elif after and row:
            updates[tuple((name, value) for name, value in after.items() if value != row[name])].append(row["id"])
    gone = by_id.lists(session, (row["id"] for row, after in pairs if row and not after))
    session.script(by_id.delete(table, ids) for ids in gone)
    for values, ids in updates.items():
        assignments = ", ".join(f"{quote(name)} = %s" for name, _value in values)
        for some in by_id.lists(session, ids if values else ()):
            session.execute(by_id.update(table, some, assignments), [value for _name, value in values])
    for columns, rows in inserts.items():
        for new in chunks(rows, _INSERT_ROWS):
            marks = ", ".join(["%s"] * len(new))
            session.execute(f"INSERT INTO {quote(table)} ({', '.join(map(quote, columns))}) VALUES {marks}", new)
