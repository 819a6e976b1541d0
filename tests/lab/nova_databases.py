"""Nova's API database, cell0 and two cells on a server, with the schema that Nova's own `db sync` makes."""

import json
import os
import re
import subprocess
import uuid
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from .paths import BUILD, LAB, NOVA
from .processes import LabError
from .releases import nova_manage
from .sql_server import SqlServer

API = "nova_api"
CELLS = {"cell0": 1, "cell1": 2, "cell2": 3}
"""Their ids in cell_mappings. Each has the database nova_NAME."""
DATABASES = (API, *(f"nova_{cell}" for cell in CELLS))
CELL_UUIDS = {
    cell: str(uuid.UUID(int=number * 0x1234567890ABCDEF1234567890ABCDEF)) for number, cell in enumerate(CELLS)
}
_VERSION_TABLES = ("alembic_version", "migrate_version")

Snapshot = dict[str, list[tuple[Any, ...]]]


@dataclass
class NovaDatabases:
    server: SqlServer
    release: str = NOVA
    config_file: Path | None = None
    """For databases that something else has set up."""

    @property
    def config(self) -> Path:
        return self.config_file or self.server.folder / "nova.conf"

    def create(self) -> None:
        schemas = self._schemas
        for database in DATABASES:
            self._recreate(database)
            statements = schemas[API if database == API else "cell"].values()
            self.server.query("SET foreign_key_checks = 0;" + ";".join(statements), database=database)
        self._map_cells()

    def add_cell(self, name: str) -> int:
        """Create and map one more cell, and return its id."""
        self._recreate(database := f"nova_{name}")
        self.server.query("SET foreign_key_checks = 0;" + ";".join(self._schemas["cell"].values()), database=database)
        self.server.query(
            f"INSERT INTO {API}.cell_mappings (uuid, name, transport_url, database_connection, disabled) "
            "VALUES (UUID(), %s, 'none:///', %s, 0)",
            *(name, self.server.url(database)),
        )
        return int(self.server.value(f"SELECT id FROM {API}.cell_mappings WHERE name = %s", name))

    def empty(self) -> None:
        """Delete all rows, and map the cells again. This is much quicker than `create`."""
        deletes = "".join(f"DELETE FROM {table};" for table in self._filled())
        self.server.query(f"SET foreign_key_checks = 0; {deletes}")
        self._map_cells()

    def reach_through(self, port: int) -> None:
        """Put this port into the config and into the cells' URLs."""
        self._write_config(port)
        for cell, id_ in CELLS.items():
            url = self.server.url(f"nova_{cell}", port)
            self.server.query(f"UPDATE {API}.cell_mappings SET database_connection = %s WHERE id = %s", url, id_)

    def snapshot(self) -> Snapshot:
        """Return all rows of every table that is not empty."""
        with self.server.connect() as connection, connection.cursor() as cursor:
            rows = {}
            for table in self._filled():
                cursor.execute(f"SELECT * FROM {table} ORDER BY {'1, 2' if table.endswith('.tags') else 'id'}")
                rows[table] = list(cursor.fetchall())
            return rows

    def checksums(self) -> dict[str, int]:
        """Return a checksum for every table that is not empty. Use this instead of `snapshot` for large tables."""
        return {
            row["Table"]: row["Checksum"] for row in self.server.query(f"CHECKSUM TABLE {','.join(self._filled())}")
        }

    def manage(self, *arguments: str, release: str | None = None) -> "subprocess.Popen[str]":
        """Start the real nova-manage."""
        return subprocess.Popen(
            [nova_manage(release or self.release), "--config-file", self.config, *arguments],
            env={**os.environ, "PYTHONPATH": str(LAB / "site")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_manage(self, *arguments: str, release: str | None = None, codes: tuple[int, ...] = (0,)) -> None:
        process = self.manage(*arguments, release=release)
        output = process.communicate()[0]
        if process.returncode not in codes:
            raise LabError(f"nova-manage {' '.join(arguments)} exited with {process.returncode}:\n{output[-3000:]}")

    def _filled(self) -> list[str]:
        names = [f"{db}.{table}" for db in DATABASES for table in self._schemas[API if db == API else "cell"]]
        probes = (f"(SELECT '{name}' name FROM {name} LIMIT 1)" for name in names)
        return [row["name"] for row in self.server.query(" UNION ALL ".join(probes))]

    def _recreate(self, database: str) -> None:
        self.server.query(f"DROP DATABASE IF EXISTS {database}; CREATE DATABASE {database} CHARACTER SET utf8")

    def _write_config(self, port: int | None = None) -> None:
        url = partial(self.server.url, port=port)
        self.config.write_text(
            f"[api_database]\nconnection = {url(API)}\n[database]\nconnection = {url('nova_cell0')}\n"
        )

    def _map_cells(self) -> None:
        self._write_config()
        for cell, id_ in CELLS.items():
            self.server.query(
                f"INSERT INTO {API}.cell_mappings (id, uuid, name, transport_url, database_connection) "
                "VALUES (%s, %s, %s, 'none:///', %s)",
                *(id_, CELL_UUIDS[cell], cell, self.server.url(f"nova_{cell}")),
            )
        if "`disabled`" in self._schemas[API]["cell_mappings"]:
            self.server.query(f"UPDATE {API}.cell_mappings SET disabled = 0")

    @cached_property
    def _schemas(self) -> dict[str, dict[str, str]]:
        version = re.sub(r"[^\w.]", "_", self.server.value("SELECT VERSION()"))
        cache = BUILD / "schemas" / f"nova-{self.release}-on-{version}.json"
        if not cache.exists():
            self._write_config()
            for database in (API, "nova_cell0"):
                self._recreate(database)
            self.run_manage("api_db", "sync")
            self.run_manage("db", "sync", "--local_cell")
            cache.parent.mkdir(exist_ok=True)
            draft = cache.with_suffix(f".{os.getpid()}")  # another pytest may be reading the cache
            draft.write_text(json.dumps({API: self._dump(API), "cell": self._dump("nova_cell0")}))
            draft.rename(cache)
        return dict(json.loads(cache.read_text()))

    def _dump(self, database: str) -> dict[str, str]:
        tables = [next(iter(row.values())) for row in self.server.query("SHOW TABLES", database=database)]
        return {
            table: self.server.query(f"SHOW CREATE TABLE `{table}`", database=database)[0]["Create Table"]
            for table in tables
            if not table.endswith(_VERSION_TABLES)
        }
