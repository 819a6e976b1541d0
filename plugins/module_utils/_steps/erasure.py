"""What an erasure covers: the servers of one project, or one server, and only those that are not alive."""

from __future__ import annotations

from .._base.errors import CleanupError
from .._base.naming import named
from .._base.shapes import Erasure
from .._db.deployment import Deployment
from .._engine.subject import BARE_ID, PROJECT, SERVER, Subject
from .._nova.census import Census
from .._nova.exclusions import servers_of

OWNERS_OF_ROWS = (SERVER, BARE_ID, PROJECT)


def require_subject(subject: Subject | None) -> Subject:
    if subject and subject.type in OWNERS_OF_ROWS:
        return subject
    raise CleanupError(
        f"{named('erase')} needs a {named('subject')} that is a project or a server's UUID. Nothing was changed."
    )


def servers(deployment: Deployment, subject: Subject) -> set[str]:
    """A server's own row decides whose it is. Its instance mapping may name an earlier owner."""
    return set(servers_of(deployment, [subject.id], by_mapping=False)) if subject.type == PROJECT else {subject.id}


def not_alive(deployment: Deployment, uuids: set[str]) -> set[str]:
    """A live server has deleted rows too, and these keep their usual ages."""
    deployment.require_every_cell()
    return uuids - Census(deployment).alive(uuids)


def count(deployment: Deployment, subject: Subject) -> Erasure:
    found = Census(deployment).take(servers(deployment, subject)).values()
    return {"live": sum(one.alive for one in found), "deleted": sum(bool(one.row) and not one.alive for one in found)}
