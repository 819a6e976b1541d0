"""Finds out what the operator's text refers to."""

from __future__ import annotations

import re
from contextlib import suppress
from ipaddress import ip_interface

from .._base.errors import CleanupError
from .._base.naming import in_role, named
from .._base.values import as_uuid
from .._db.deployment import Deployment
from .._nova.exclusions import looks_like_id, servers_of
from . import id_search, name_search
from .search import Login, Match, Search
from .subject import (
    BARE_ID,
    HOST,
    PROJECT,
    SERVER,
    TYPES,
    Subject,
)

_OTHER_NAMES = "For a project, write project:NAME. For anything else, give its id."
_UNDASHED = re.compile(r"(.{8})(.{4})(.{4})(.{4})(.{12})")


def uuid_in(text: str) -> str | None:
    """Return the text as a UUID, or None. The text may be written with or without dashes."""
    return as_uuid(text) or as_uuid(_UNDASHED.sub(r"\1-\2-\3-\4-\5", text.strip()))


def _address_in(text: str) -> str | None:
    """People also copy an address with its prefix length."""
    with suppress(ValueError):
        return str(ip_interface(text.strip()).ip)
    return None


def typed(text: str) -> Subject | None:
    """Parse a subject that names its type, such as `volume:ID` or `host:NAME`."""
    kind, _colon, rest = (part.strip() for part in text.partition(":"))
    id_ = rest if kind.lower() in (HOST, PROJECT) else uuid_in(rest)
    return Subject(kind.lower(), id_) if id_ and kind.lower() in TYPES else None


def needs_login(text: str) -> bool:
    """Return whether only a service can tell what this subject is."""
    subject = typed(text)
    return subject.type == PROJECT and not looks_like_id(subject.id) if subject else bool(_address_in(text))


def owner_of_rows(text: str, deployment: Deployment) -> Subject:
    """Read the subject of a module that removes rows. It is a project, or a server's UUID."""
    subject = typed(text)
    if uuid := as_uuid(subject.id if subject and subject.type in (SERVER, BARE_ID) else text):
        return Subject(SERVER, uuid)
    project = subject.id if subject and subject.type == PROJECT else text.strip() if looks_like_id(text) else None
    if project and (in_role() or looks_like_id(project) or servers_of(deployment, [project])):
        return Subject(PROJECT, project)
    raise CleanupError(
        f"{named('subject')}: {text!r} is not a UUID of a server or the id of a project. Only the role looks up names."
    )


def identify(text: str, deployment: Deployment, login: Login, *, trusted: bool = False) -> Search:
    """Search for what `text` refers to. `trusted` means that an earlier search produced the text."""
    subject, text = typed(text), text.strip()
    if subject and trusted:
        return Search(subject.id, [Match(subject)], by_id=True)
    if subject and subject.type == HOST:
        search = Search(subject.id, wanted=f"a host called {subject.id!r}", hint="")
        name_search.host_by_name(search, deployment, login)
        return search
    if subject and subject.type == PROJECT:
        return _project(subject.id, deployment, login)
    if not (uuid := subject.id if subject else uuid_in(text)):
        return _named(text, deployment, login)
    wanted = f"anything with the id {uuid if subject else text.lower()}"
    search = Search(uuid, by_id=True, wanted=wanted, fallback=subject or Subject(BARE_ID, uuid))
    id_search.by_id(search, deployment, login, dashed="-" in text)
    found = search.matches[0].subject if search.matches else subject  # an id has one match at most
    if subject and found and subject.type not in (found.type, BARE_ID):
        raise CleanupError(
            f"{named('subject')}: the id is of type {found.type}, not {subject.type}. Give {found}, or give the id "
            "without a type."
        )
    return search


def _project(text: str, deployment: Deployment, login: Login) -> Search:
    """An id wins over a name."""
    search = Search(text, by_id=True, wanted=f"the project {text!r}", hint="A deleted project has only its id.")
    id_search.project_in_nova(search, deployment)
    if looks_like_id(text):
        search.fallback = Subject(PROJECT, text.lower())
    elif not search.matches:
        search.by_id = False
        name_search.project_by_name(search, login)
    if not search.matches:
        search.by_id = True
        id_search.project_elsewhere(search, deployment, login)
    return search


def _named(text: str, deployment: Deployment, login: Login) -> Search:
    search = Search(text, wanted=f"a host, server, volume or port called {text!r}", hint=_OTHER_NAMES)
    if address := _address_in(text):
        search.wanted = f"a port or a floating IP with the address {address}"
        search.hint = "Neutron keeps no record of who had an address before."
        name_search.by_address(search, address, login)
    if not search.matches:
        name_search.by_name(search, deployment, login)
    return search
