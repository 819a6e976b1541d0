"""Finds out what an id or a name refers to. Indexed tables are searched first, and shadow tables last."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

from .._base.budget import OutOfTimeError
from .._base.errors import CleanupError
from .._base.naming import named
from .._base.result import shortened
from .._base.values import as_uuid
from .._cloud.cinder import SERVICE_TYPES
from .._cloud.cloud import Cloud
from .._cloud.ports import server_of
from .._db.deployment import Cell, Deployment
from .subject import ATTACHMENT, HOST, MIGRATION, PORT, PROVIDER, SERVER, TYPES, VOLUME, Subject

API_DATABASE, SHADOW_TABLES = "the API database", "the shadow tables"
_UNDASHED = re.compile(r"(.{8})(.{4})(.{4})(.{4})(.{12})")
_MOST_LISTED = 20
_IN_CELLS = (
    ("instances", "uuid", SERVER),
    ("migrations", "uuid", MIGRATION),
    ("compute_nodes", "uuid", PROVIDER),
    ("block_device_mapping", "volume_id", VOLUME),
    ("virtual_interfaces", "uuid", PORT),
)


class Match(NamedTuple):
    subject: Subject
    about: str = ""
    """A description that tells this match from others with the same name."""

    @property
    def spelled(self) -> str:
        """The subject that the operator can give to select exactly this match."""
        return self.subject.id if self.subject.type == SERVER else str(self.subject)


@dataclass
class Search:
    text: str
    matches: list[Match] = field(default_factory=list)
    looked: list[str] = field(default_factory=list)
    not_checked: dict[str, str] = field(default_factory=dict)
    """Why each of these places could not be read."""
    by_id: bool = False
    of_names: str = "a host or a server"
    """The kinds of thing that a name was searched among."""

    def ask(self, place: str, find: Callable[[], Iterable[Match]]) -> None:
        if place in self.not_checked or (self.by_id and self.matches):
            return
        try:
            known = {one.subject for one in self.matches}
            self.matches += {one.subject: one for one in find() if one.subject not in known}.values()
            if place not in self.looked:
                self.looked.append(place)
        except OutOfTimeError:
            raise
        except CleanupError as error:
            self.not_checked[place] = str(error)
            self.looked = [one for one in self.looked if one != place]

    def nothing_found(self) -> list[str]:
        what = f"anything with the id {self.text}" if self.by_id else f"{self.of_names} called {self.text!r}"
        return [
            f"We did not find {what}. We looked in {', '.join(self.looked) or 'no place'}.",
            *(f"Not checked: {place}. {why}" for place, why in self.not_checked.items()),
        ]

    def several_found(self) -> list[str]:
        listed = shortened([f"{one.spelled}: {one.about}" for one in self.matches], _MOST_LISTED)
        return [f"{len(self.matches)} things are called {self.text!r}. Give one of these as the subject.", *listed]

    def only_match(self) -> Subject:
        """Return the one subject for a run, or raise an error.

        An id that is not found is no error, because an earlier run may have removed its last record.
        """
        if len(self.matches) == 1 and (self.by_id or not self.not_checked):
            return self.matches[0].subject
        if self.by_id and not self.not_checked:
            return Subject(SERVER, self.text)
        lines = self.several_found() if len(self.matches) > 1 else self.nothing_found()
        if len(self.matches) == 1:
            lines[0] = (
                f"Something else may also be called {self.text!r}, because not every place could be checked. To "
                f"select the one match that was found, give {self.matches[0].spelled} as the subject."
            )
        raise CleanupError(f"{named('subject')}: {' '.join(lines)}")


def uuid_in(text: str) -> str | None:
    """Return the text as a UUID, or None. The text may be written with or without dashes."""
    return as_uuid(text) or as_uuid(_UNDASHED.sub(r"\1-\2-\3-\4-\5", text.strip()))


def typed(text: str) -> Subject | None:
    """Parse a subject that names its type, such as `volume:ID` or `host:NAME`."""
    kind, _colon, rest = (part.strip() for part in text.partition(":"))
    id_ = rest if kind.lower() == HOST else uuid_in(rest)
    return Subject(kind.lower(), id_) if id_ and kind.lower() in TYPES else None


def identify(text: str, deployment: Deployment, login: Callable[[], Cloud] | None, *, trusted: bool = False) -> Search:
    """Search for what `text` refers to. Without `login`, only Nova's databases are searched.

    `trusted` means that an earlier search produced the text, so it is not looked up again.
    """
    subject = typed(text)
    if subject and trusted:
        return Search(subject.id, [Match(subject)], by_id=True)
    if subject and subject.type == HOST:
        search = Search(subject.id, of_names="a host")
        _host_by_name(search, deployment, login)
        return search
    uuid = subject.id if subject else uuid_in(text)
    search = Search(uuid or text.strip(), by_id=bool(uuid))
    (_by_id if uuid else _by_name)(search, deployment, login)
    if subject and search.matches and (found := search.matches[0].subject) != subject:  # an id has one match at most
        raise CleanupError(
            f"{named('subject')}: the id is of type {found.type}, not {subject.type}. Give {found}, or give the id "
            "without a type."
        )
    return search


def _by_id(search: Search, deployment: Deployment, login: Callable[[], Cloud] | None) -> None:
    uuid = search.text

    def first(find: Callable[[], Iterable[str]]) -> list[Match]:
        return [Match(Subject(kind, uuid)) for kind in [next(iter(find()), None)] if kind]

    search.ask(API_DATABASE, partial(first, partial(_in_api, deployment, uuid)))
    for cell in deployment.cells:
        search.ask(f"cell {cell.label}", partial(first, partial(_in_cell, cell, uuid)))
    for place, find in (("Cinder", _in_cinder), ("Neutron", _in_neutron), ("Placement", _in_placement)):
        if login:
            search.ask(place, partial(first, partial(find, login, uuid)))
    search.ask(SHADOW_TABLES, partial(first, partial(_in_shadows, deployment, uuid)))
    if login:  # ask this last, because a consumer may be an archived migration and not a server
        search.ask("Placement", partial(first, lambda: [SERVER] if login().placement.consumer(uuid) else []))


def _in_api(deployment: Deployment, uuid: str) -> Iterator[str]:
    for table in ("instance_mappings", "build_requests", "request_specs"):
        if deployment.api.rows(f"SELECT 1 FROM {table} WHERE instance_uuid = %s", [uuid]):
            yield SERVER


def _in_cell(cell: Cell, uuid: str) -> Iterator[str]:
    for table, column, kind in _IN_CELLS:
        if cell.schema.has(table, column) and cell.db.rows(f"SELECT 1 FROM {table} WHERE {column} = %s", [uuid]):
            yield kind


def _in_cinder(login: Callable[[], Cloud], uuid: str) -> Iterator[str]:
    cinder = login().cinder
    if not login().service_types & SERVICE_TYPES:
        return
    if cinder.volume(uuid):
        yield VOLUME
    if any(one["id"] == uuid for one in cinder.attachments(id=uuid)):
        yield ATTACHMENT
    if any(as_uuid(one["instance"]) == uuid for one in cinder.attachments(instance_id=uuid)):
        yield SERVER


def _in_neutron(login: Callable[[], Cloud], uuid: str) -> Iterator[str]:
    neutron = login().neutron
    if neutron.port(uuid):
        yield PORT
    if any(map(server_of, neutron.ports(["device_id", "device_owner", "name"], device_id=uuid))):
        yield SERVER


def _in_placement(login: Callable[[], Cloud], uuid: str) -> list[str]:
    return [PROVIDER] if login().placement.providers(uuid=uuid) else []


def _in_shadows(deployment: Deployment, uuid: str) -> Iterator[str]:
    for table, kind in (("shadow_instances", SERVER), ("shadow_migrations", MIGRATION)):
        for cell in (cell for cell in deployment.cells if not cell.failure and cell.schema.has(table, "uuid")):
            yield from (kind for _row in list(cell.db.scan_for("id", table, "uuid", [uuid])))


def _host_by_name(search: Search, deployment: Deployment, login: Callable[[], Cloud] | None) -> None:
    name = search.text
    for cell in deployment.cells:
        search.ask(f"cell {cell.label}", partial(_hosts, cell, name))
    if not search.matches:  # a removed host may have left only its mapping, its aggregates or its provider
        search.ask(API_DATABASE, partial(_hosts_in_api, deployment, name))
    if login and not search.matches:
        search.ask("Placement", lambda: [_host(one.name) for one in login().placement.providers(name=name).values()])


def _by_name(search: Search, deployment: Deployment, login: Callable[[], Cloud] | None) -> None:
    _host_by_name(search, deployment, login)
    name = search.text
    for cell in deployment.cells:
        search.ask(f"cell {cell.label}", partial(_servers, cell, "instances", name))
    for cell in (cell for cell in deployment.cells if not cell.failure):
        search.ask(SHADOW_TABLES, partial(_servers, cell, "shadow_instances", name))


def _host(name: str) -> Match:
    return Match(Subject(HOST, name), "a compute host")


def _hosts_in_api(deployment: Deployment, name: str) -> list[Match]:
    for table in ("host_mappings", "aggregate_hosts"):
        value = deployment.api_schema.as_in(table, "host", "%s")
        if rows := deployment.api.rows(f"SELECT host FROM {table} WHERE LOWER(host) = LOWER({value}) LIMIT 1", [name]):
            return [_host(rows[0][0])]
    return []


def _hosts(cell: Cell, name: str) -> Iterator[Match]:
    for table, column, where in (
        ("services", "host", "`binary` = 'nova-compute'"),
        ("compute_nodes", "hypervisor_hostname", "TRUE"),
        ("instances", "host", "TRUE"),
    ):
        value = cell.schema.as_in(table, column, "%s")
        test = f"{column} = {value}" if table == "instances" else f"LOWER({column}) = LOWER({value})"
        rows = cell.db.rows(f"SELECT host FROM {table} WHERE {test} AND {where} AND host <> '' LIMIT 1", [name])
        if rows:
            yield _host(rows[0][0])
            return


def _servers(cell: Cell, table: str, name: str) -> Iterator[Match]:
    """Yield the servers that have this name. Names have no index, so this scans the table.

    The database treats many different letters as equal, so each result is compared again here.
    """
    same = f"LOWER(TRIM(display_name)) = LOWER({cell.schema.as_in(table, 'display_name', '%s')})"
    for page in cell.db.sift("uuid, display_name, project_id, deleted, created_at, deleted_at", table, same, [name]):
        for _id, uuid, found, project, deleted, created, gone in page:
            if as_uuid(uuid) and found.strip().lower() == name.lower():
                state = f"deleted {_day(gone)}" if deleted else "alive"
                yield Match(
                    Subject(SERVER, uuid.lower()), f"a server of project {project}, created {_day(created)}, {state}"
                )


def _day(moment: datetime | None) -> str:
    return f"on {moment:%Y-%m-%d}" if moment else "on an unknown day"
