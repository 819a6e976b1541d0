"""A database's tables, as information_schema describes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from .database import Database
from .errors import DatabaseError
from .session import Row

API_COLUMNS = {
    "cell_mappings": ("id", "uuid", "name", "database_connection"),
    "host_mappings": ("host", "cell_id"),
    "instance_mappings": ("id", "instance_uuid", "cell_id", "project_id"),
    "request_specs": ("id", "instance_uuid"),
    "build_requests": ("id", "instance_uuid"),
    "instance_group_member": ("id", "instance_uuid"),
}
_INSTANCE = tuple("id uuid deleted deleted_at host node cleaned power_state vm_state task_state project_id".split())
CELL_COLUMNS = {
    "instances": _INSTANCE,
    "shadow_instances": _INSTANCE,
    "services": ("host", "binary", "deleted", "last_seen_up", "forced_down"),
}


@dataclass(frozen=True)
class Link:
    """`table.column` refers to `parent.parent_column`."""

    table: str
    column: str
    parent: str
    parent_column: str


class Schema:
    def __init__(self, db: Database, needed: Mapping[str, tuple[str, ...]], kind: str) -> None:
        self._db = db
        self.tables: dict[str, dict[str, str]] = {}
        self._collations: dict[tuple[str, str], tuple[str, str]] = {}
        for table, column, data_type, charset, collation in db.rows(
            "SELECT table_name, column_name, data_type, character_set_name, collation_name "
            "FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY ordinal_position"
        ):
            self.tables.setdefault(table, {})[column] = data_type
            if collation:
                self._collations[table, column] = (charset, collation)
        for table, columns in needed.items():
            for column in columns:
                if not self.has(table, column):
                    missing = f"column {table}.{column}" if table in self.tables else f"table {table}"
                    raise self.refusal(
                        f"the {missing} is missing or this user may not read it, so this is not a usable Nova {kind} "
                        "database. Check the URL and the user's grants"
                    )

    def has(self, table: str, column: str) -> bool:
        return column in self.tables.get(table, ())

    def column_or(self, table: str, column: str, otherwise: str) -> str:
        """Return the column's name, or the SQL in `otherwise` if this release of Nova lacks the column."""
        return column if self.has(table, column) else otherwise

    def as_in(self, table: str, column: str, value: str) -> str:
        """Return SQL that converts another table's value to this column's collation. Use it in every join on text.

        Upgrades leave tables in different collations. The database server then refuses the comparison, or does not use
        the index.
        """
        if (table, column) not in self._collations:
            return value
        charset, collation = self._collations[table, column]
        return f"CONVERT({value} USING {charset}) COLLATE {collation}"

    def other_column(self, table: str) -> str:
        """Return any column of the table except the id."""
        return next(column for column in self.tables[table] if column != "id")

    def columns_sql(self, tables: Collection[str]) -> str:
        """Return the query whose rows `require_unchanged` checks.

        Inside a transaction that has already used the tables, the columns cannot change after this query.
        """
        names = ", ".join(f"_utf8mb4 X'{table.encode().hex()}'" for table in tables)
        return (
            "SELECT table_name, GROUP_CONCAT(HEX(column_name)) FROM information_schema.columns "
            f"WHERE table_schema = DATABASE() AND table_name IN ({names}) GROUP BY table_name"
        )

    def require_unchanged(self, columns: Iterable[Row]) -> None:
        for table, names in columns:
            known = {column.encode().hex().upper() for column in self.tables.get(table, ())}
            if known and set(names.split(",")) != known:
                raise DatabaseError(
                    f"{self._db.label}: the columns of {table} changed during the run. Copying rows now could lose a "
                    "column, so the work stopped. Run again when the schema change has finished."
                )

    def definitions(self, column: str) -> dict[str, tuple[int, str]]:
        """Return the width and the SQL type of this column in each table that has it."""
        rows = self._db.rows(
            "SELECT table_name, COALESCE(character_maximum_length, numeric_precision, 0), CAST(column_type AS CHAR), "
            "collation_name, is_nullable = 'YES' FROM information_schema.columns "
            "WHERE table_schema = DATABASE() AND column_name = %s",
            [column],
        )
        return {
            table: (width, f"{kind}{f' COLLATE {collation}' if collation else ''} {'NULL' if null else 'NOT NULL'}")
            for table, width, kind, collation, null in rows
        }

    def refusal(self, why: str) -> DatabaseError:
        return DatabaseError(f"{self._db.label}: schema not understood: {why}.")

    def foreign_keys(self) -> list[Link]:
        """Return the foreign keys that have one column, as all of Nova's do.

        The database still enforces any other foreign key, so the rows that it refers to cannot be deleted.
        """
        constraints = defaultdict(list)
        for name, *link in self._db.rows(
            "SELECT constraint_name, table_name, column_name, referenced_table_name, referenced_column_name "
            "FROM information_schema.key_column_usage "
            "WHERE table_schema = DATABASE() AND referenced_table_schema = DATABASE() ORDER BY 2, 3"
        ):
            constraints[link[0], name].append(Link(*link))
        return list(dict.fromkeys(links[0] for links in constraints.values() if len(links) == 1))

    def storage(self) -> dict[str, Storage]:
        rows = self._db.rows(
            "SELECT table_name, engine, table_rows, data_length + index_length, data_length, data_free "
            "FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'"
        )
        return {name: Storage(engine, *(int(number or 0) for number in numbers)) for name, engine, *numbers in rows}


@dataclass(frozen=True)
class Storage:
    """A table's engine, and the database server's estimates of its size."""

    engine: str
    rows: int
    bytes: int
    data_bytes: int
    """The size without the secondary indexes."""
    free_bytes: int
    """The size of the unused extents in the table's file. This is not part of `bytes`."""
