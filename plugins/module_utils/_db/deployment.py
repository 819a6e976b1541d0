"""One Nova deployment: its API database and every cell in cell_mappings."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import parse_qsl

from .._base.errors import CleanupError
from .._base.naming import named
from .._base.times import set_back
from .config import NovaConfig
from .database import Database
from .errors import DatabaseError
from .pool import Pool
from .schema import API_COLUMNS, CELL_COLUMNS, Schema
from .session import require_pymysql
from .url import connect_arguments, fill_template

T = TypeVar("T")

CELL0_UUID = "00000000-0000-0000-0000-000000000000"
_CELLS_AT_ONCE = 16
_HOST_SAMPLE = 100
_CLOCKS_AGREE_SECONDS = 300


@dataclass(frozen=True)
class DatabaseOptions:
    nova_config: Sequence[str] | None
    api_database_url: str | None
    database_url: str | None
    cell_database_urls: Mapping[str, str]
    database_parameters: Mapping[str, str]
    cells: Sequence[str] | None
    timeout: float

    def read_config(self) -> NovaConfig:
        try:
            return NovaConfig.read(self.nova_config, defaults=not self.api_database_url)
        except CleanupError as error:
            advice = f"Check that {named('nova_config')} names the files that nova-api reads."
            raise CleanupError(f"{error} {advice}") from None

    def api_url(self, config: NovaConfig) -> str:
        if url := self.api_database_url or config.get("api_database", "connection"):
            return url
        raise CleanupError(
            "Nova config: [api_database] connection is not set, so the API database cannot be found. Set "
            f"{named('nova_config')} to the files and folders that nova-api reads, or set {named('api_database_url')}."
        )

    def api_address(self) -> str | None:
        """Return the address of the API database, without the login. Return None if the config does not give it."""
        try:
            arguments = connect_arguments(self.api_url(self.read_config()), self.database_parameters)
        except CleanupError:
            return None
        return " ".join(str(arguments.get(name)) for name in ("host", "port", "unix_socket", "database"))


@dataclass(eq=False)
class Cell:
    id: int
    uuid: str
    name: str | None
    disabled: bool
    label: str
    _opened: tuple[Database, Schema] | str = field(default="not opened", repr=False)

    @property
    def failure(self) -> str | None:
        """The reason why the cell cannot be read, or None if it can be read."""
        return self._opened if isinstance(self._opened, str) else self._opened[0].failure

    @property
    def db(self) -> Database:
        return self._parts()[0]

    @property
    def schema(self) -> Schema:
        return self._parts()[1]

    def _parts(self) -> tuple[Database, Schema]:
        if isinstance(self._opened, str):
            raise DatabaseError(self._opened)
        return self._opened

    def open(self, db: Database, schema: Schema) -> None:
        self._opened = (db, schema)

    def give_up(self, why: str) -> None:
        self._opened = why


def same_deployment(one: Sequence[str], other: Sequence[str]) -> bool:
    """Return whether two identities are of one deployment.

    Cells are added and removed, so one shared cell is enough.
    """
    return list(one) == list(other) or bool(set(one) & set(other))


def service_down_time(config: NovaConfig) -> int:
    """Return after how many silent seconds Nova calls a host down. Nova raises a value that a healthy host exceeds."""

    def seconds(name: str, default: str) -> int:
        text = config.get("DEFAULT", name) or default
        if not re.fullmatch("[0-9]{1,9}", text):
            raise CleanupError(
                f"Nova config: [DEFAULT] {name} is not a whole number, so we cannot tell which hosts are down. Set it "
                "to a number of seconds."
            )
        return int(text)

    down_time, interval = seconds("service_down_time", "60"), seconds("report_interval", "10")
    return down_time if down_time > interval else int(interval * 2.5)


def _wrong_clock(db: Database) -> str | None:
    minutes = abs(db.clock_ahead) / 60
    if minutes * 60 <= _CLOCKS_AGREE_SECONDS:
        return None
    gap = f"{minutes / 1440:.0f} days" if minutes > 2880 else f"{minutes:.0f} minutes"
    return (
        f"{db.label}: this host's clock is {gap} {'ahead of' if db.clock_ahead > 0 else 'behind'} the database "
        "server's. No age can be trusted, so nothing is deleted permanently. Correct the wrong clock, then run again."
    )


class Deployment:
    def __init__(self, options: DatabaseOptions) -> None:
        require_pymysql()
        self._options = options
        self._pool = Pool(options.timeout)
        self.parameters, self.timeout = options.database_parameters, options.timeout
        self.config = options.read_config()
        self.service_down_time = service_down_time(self.config)
        # The driver is unknown without Nova's config. Only the default driver writes heartbeats to the database.
        driver = self.config.get("DEFAULT", "servicegroup_driver") or "db"
        self.servicegroup_driver = driver if self.config.of_nova else None
        self.api = self._connect("API database", options.api_url(self.config), "api_database")
        self.api_schema = Schema(self.api, API_COLUMNS, "API")
        urls = self._discover()
        self.cells = list(urls)
        self.selected = self._select(options.cells)
        urls.update({self._named(name, "cell_database_urls"): url for name, url in options.cell_database_urls.items()})
        self._readers = ThreadPoolExecutor(_CELLS_AT_ONCE - 1)
        self.each(lambda cell: self._open(cell, urls[cell]))
        databases = [self.api, *(cell.db for cell in self.readable)]
        set_back(max(db.clock_ahead for db in databases))
        self.wrong_clock = _wrong_clock(max(databases, key=lambda db: abs(db.clock_ahead)))
        """Why no age can be trusted, if our clock and a database's clock disagree."""

    def close(self) -> None:
        self._readers.shutdown(wait=False)
        self._pool.close()

    def each(self, read: Callable[[Cell], T], cells: Iterable[Cell] | None = None) -> list[T]:
        """Read the cells side by side, and return the answers in the cells' order. By default it reads every cell."""
        some = self.cells if cells is None else list(cells)
        if len(some) <= 1 or self._pool.crowded:
            return list(map(read, some))
        answers = [self._readers.submit(read, cell) for cell in some]
        try:
            # Do here what no reader has begun. The readers may all be waiting for this very caller.
            own = {place: read(some[place]) for place in reversed(range(len(some))) if answers[place].cancel()}
        finally:
            wait([answer for answer in answers if not answer.cancel()])
        return [own[place] if place in own else answer.result() for place, answer in enumerate(answers)]

    def gather(self, read: Callable[[Cell], Iterable[T]], cells: Iterable[Cell] | None = None) -> list[T]:
        """Like `each`, with all the cells' items in one list."""
        return [item for items in self.each(lambda cell: list(read(cell)), cells) for item in items]

    @property
    def readable(self) -> list[Cell]:
        return [cell for cell in self.cells if not cell.failure]

    def keeping_to(self, cells: Sequence[str] | None) -> Deployment:
        """Return a copy that shares these connections, but has other cells selected."""
        view = copy.copy(self)
        view.selected = self._select(cells)
        return view

    @property
    def failures(self) -> list[str]:
        return [cell.failure for cell in self.cells if cell.failure]

    @property
    def unwritable(self) -> list[str]:
        """One reason for each database that we can read, but whose settings would make our changes fail."""
        databases = [self.api, *(cell.db for cell in self.selected if not cell.failure)]
        return [db.unwritable for db in databases if db.unwritable]

    def require_right_clock(self) -> None:
        if self.wrong_clock:
            raise CleanupError(self.wrong_clock)

    def require_every_cell(self) -> None:
        if self.failures:
            raise DatabaseError(
                f"{' '.join(self.failures)} A server could be alive in a cell that cannot be read, so this work "
                "cannot continue safely. Run again when every cell can be read."
            )

    @property
    def identity(self) -> list[str]:
        """The cell UUIDs that mark a stored file as this deployment's. cell0 is left out: every Nova has that UUID."""
        return [cell.uuid for cell in self.cells if cell.uuid != CELL0_UUID]

    def require_own(self, identity: Sequence[str], what: str) -> None:
        if not same_deployment(identity, self.identity):
            raise CleanupError(
                f"{what} is from another cloud: none of its cells is in this API database. It cannot be used here. "
                "Use a file that was written for this cloud."
            )

    def _discover(self) -> dict[Cell, str]:
        disabled = self.api_schema.column_or("cell_mappings", "disabled", "FALSE")
        rows = self.api.rows(f"SELECT id, uuid, name, {disabled}, database_connection FROM cell_mappings ORDER BY id")
        if not rows:
            raise CleanupError(
                "API database: cell_mappings is empty, so this is not the database of a running Nova, and there are "
                "no cells to work on. Check the URL of the API database."
            )
        uses = Counter(row[2] for row in rows)
        return {
            Cell(id_, uuid.lower(), name, bool(off), name if name and uses[name] == 1 else uuid): url or ""
            for id_, uuid, name, off, url in rows
        }

    def _select(self, names: Sequence[str] | None) -> list[Cell]:
        if names is None:
            return self.cells
        chosen = {self._named(name, "cells") for name in names}
        return [cell for cell in self.cells if cell in chosen]

    def _named(self, name: str, option: str) -> Cell:
        for cell in self.cells:
            if name.strip() == cell.label or name.strip().lower() == cell.uuid:
                return cell
        known = ", ".join(cell.label for cell in self.cells)
        raise CleanupError(
            f"{named(option)}: no single cell is called {name!r}. The cells are: {known}. Use one of these names, or "
            "a cell's UUID."
        )

    def _connect(self, label: str, url: str, section: str) -> Database:
        overrides = dict(parse_qsl(self.config.get(section, "connection_parameters") or ""))
        try:
            if section == "database":
                url = fill_template(url, self._options.database_url or self.config.get(section, "connection"))
            arguments = connect_arguments(url, {**overrides, **self._options.database_parameters})
        except CleanupError as error:
            raise DatabaseError(f"{label}: {str(error).rstrip('.')}.") from None
        try:
            return Database(label, arguments, self._pool)
        except DatabaseError as error:
            option = named("cell_database_urls" if section == "database" else "api_database_url")
            raise DatabaseError(
                f"{error} Check that database, or set {option} to a URL that works from this host."
            ) from None

    def _open(self, cell: Cell, url: str) -> None:
        try:
            db = self._connect(f"Cell {cell.label}", url, "database")
            cell.open(db, Schema(db, CELL_COLUMNS, "cell"))
            self._refuse_another_cells_database(cell)
        except DatabaseError as error:
            cell.give_up(str(error))

    def _refuse_another_cells_database(self, cell: Cell) -> None:
        """Raise if the cell's URL leads to another cell. With swapped URLs, every healthy mapping would look wrong."""
        # A resize between cells begins with a hidden copy in the new cell, which names the host in the old cell.
        own = f"deleted = 0 AND host <> '' AND {cell.schema.column_or('instances', 'hidden', 'FALSE')} IS NOT TRUE"
        # The index gives the distinct hosts without a scan, but only if that query has no condition.
        hosts = cell.db.rows(
            "SELECT name FROM (SELECT DISTINCT host AS name FROM instances) hosts "
            f"WHERE (SELECT 1 FROM instances WHERE host = name AND {own} LIMIT 1) LIMIT {_HOST_SAMPLE}"
        )
        mapped = self.api.rows_for("SELECT cell_id FROM host_mappings WHERE host IN %s", [row[0] for row in hosts])
        owners = {row[0] for row in mapped}
        if owners and cell.id not in owners:
            other = next(other for other in self.cells if other.id in owners)
            raise DatabaseError(
                f"Cell {cell.label}: its URL leads to the database of cell {other.label}, so the cell is treated as "
                f"unreadable. Put the right URL into {named('cell_database_urls')}. Change cell_mappings only if Nova "
                "itself uses the wrong database."
            )
