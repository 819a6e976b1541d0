"""The servers that are neither archived nor purged: excluded by UUID or by project, or with a guest that exists."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.naming import named
from .._base.options import Option, Options, union
from .._base.reasons import Code, Reason
from .._base.values import as_uuid, parse_uuids
from .._db.deployment import Cell, Deployment
from .._db.session import Row
from .._hypervisors.witness import Hypervisors
from .census import Census
from .policy import Policy, with_changes

EXCLUDED_REASON = Reason(
    Code.EXCLUDED,
    f"It is held, by {named('exclude_instances')}, by the policy, or by the role for a leftover that is not yet fixed. "
    "Its rows are kept until the hold ends.",
)

_MAX_PROJECTS = 1000
_KEYSTONE_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}")
_ANY_ID = re.compile(r"[a-z0-9_.@-]{1,255}")  # an old cloud's project ids may come from LDAP


def _check_projects(projects: list[str], name: str) -> None:
    if len(projects) > _MAX_PROJECTS:
        raise CleanupError(
            f"{name}: the list has {len(projects)} projects, and the limit is {_MAX_PROJECTS}. Give fewer projects."
        )
    if not all(project and project.strip() for project in projects):
        raise CleanupError(
            f"{name}: an entry is empty, so a project that you meant to protect could be purged. Fill in that entry, "
            "or remove it."
        )


EXCLUDE_PROJECTS = Option(
    "exclude_projects",
    "list",
    elements="str",
    role=(
        "Projects whose servers are neither archived nor purged. Give each project's id or name. An id works without "
        "Keystone, and may belong to a deleted project. If Keystone does not know a name, the run fails before it "
        "changes anything. Their volumes and ports are released, and never deleted."
    ),
    check=_check_projects,
    safer=union,
    quoted=True,
)
EXCLUDE_INSTANCES = Option(
    "exclude_instances",
    "list",
    elements="str",
    role="The UUIDs of servers that must not be archived or purged. Their volumes and ports are released, and never "
    "deleted.",
    check=parse_uuids,
    safer=union,
)
EXCLUSIONS = (EXCLUDE_INSTANCES, EXCLUDE_PROJECTS)


class Exclusions(NamedTuple):
    reasons: dict[str, Reason]
    """The reason for each excluded server, by its UUID."""
    project_ids: set[str]
    warnings: list[str]


class Protection(NamedTuple):
    """Says why a sweep may not delete a volume, a port or a server."""

    switch: Option | None
    held: Exclusions | None
    """None while the switch is off."""
    wrong_clock: str | None

    @classmethod
    def read(cls, deployment: Deployment, options: Options, switch: Option | None) -> Protection:
        held = read_exclusions(deployment, options) if switch and options[switch.name] else None
        return cls(switch, held, deployment.wrong_clock)

    def obstacle(self, uuid: str, projects: Iterable[str | None]) -> Reason | None:
        """The last word before a delete. Unlike `why`, it also refuses while the switch is off."""
        if not self.held:
            how = f" Set {named(self.switch.name)} to true if you want that." if self.switch else ""
            return Reason(Code.NOT_ASKED, f"It is not deleted, because you have not asked for deletes.{how}")
        why = next(filter(None, (self.why(uuid, project) for project in projects)), None)
        return Reason(Code.EXCLUDED, f"It is not deleted, because {why}.") if why else None

    def why(self, uuid: str, project_id: str | None) -> str | None:
        """Return the reason, to follow "because". `project_id` is the owner of the thing to delete."""
        if self.held and (uuid in self.held.reasons or (project_id or "").lower() in self.held.project_ids):
            return "the server or the project is held"
        return self.wrong_clock and "this host's clock and the database server's clock disagree"


def looks_like_id(project: str) -> bool:
    return bool(as_uuid(project) or _KEYSTONE_ID.fullmatch(project.strip().lower()))


def spellings(project: str) -> set[str]:
    """Return the forms in which Nova may store this project id. Keystone writes no dashes, but people often do."""
    text = project.strip().lower()
    return {text, text.replace("-", "")} if as_uuid(text) else {text} if _ANY_ID.fullmatch(text) else set()


def held_reason(project_id: str) -> Reason:
    return Reason(
        Code.EXCLUDED,
        f"Its project is held, by {named(EXCLUDE_PROJECTS.name)} or by the policy: {project_id}. Its rows are kept "
        "until you remove the project from there.",
    )


def servers_of(deployment: Deployment, projects: Iterable[str], *, by_mapping: bool = True) -> dict[str, str]:
    """Return the project of each server in these projects. With `by_mapping`, its instance mapping may say so.

    The main table is read before the shadow table, so that an archive that runs at the same time hides no server.
    """
    ids = {one for project in projects for one in spellings(project)}
    mapped = "SELECT project_id, instance_uuid FROM instance_mappings WHERE project_id IN %s"
    rows = list(deployment.api.rows_for(mapped, ids if by_mapping else ()))

    def in_cell(cell: Cell) -> Iterator[Row]:
        yield from cell.db.rows_for("SELECT project_id, uuid FROM instances WHERE project_id IN %s", ids)
        yield from cell.db.scan_for("uuid", "shadow_instances", "project_id", ids)

    rows += deployment.gather(in_cell, deployment.readable) if ids else ()
    return {uuid.lower(): project.lower() for project, uuid in rows if uuid}


def unmatched(projects: Iterable[str], found: Collection[str]) -> list[str]:
    return [project for project in projects if spellings(project).isdisjoint(found)]


def _with_guests(deployment: Deployment, hypervisors: Hypervisors) -> dict[str, Reason]:
    """Return the servers that are not alive but have a guest. Old rows of live servers may be removed as usual."""
    seen, census = hypervisors.guests.keys(), Census(deployment)
    alive = set(deployment.gather(lambda cell: census.live_in(cell, seen), deployment.readable if seen else ()))
    return {uuid: Reason(Code.GUEST_EXISTS, str(hypervisors.sighting(uuid))) for uuid in seen - alive}


def read_exclusions(deployment: Deployment, options: Options) -> Exclusions:
    """Return what the options and the policy hold."""
    policy = Policy.read(deployment.config)
    changes = list(policy.changes({one.name: options[one.name] for one in EXCLUSIONS}))
    options = Options(with_changes(options.values, changes), options.check_mode)
    projects, option = options[EXCLUDE_PROJECTS.name] or (), named(EXCLUDE_PROJECTS.name)
    servers = servers_of(deployment, projects)
    reasons = {project: held_reason(project) for project in set(servers.values())}
    idle = unmatched(projects, reasons)
    if name := next((project for project in idle if not looks_like_id(project)), None):
        where = f"The policy in {', '.join(policy.files)}" if name in policy.exclude_projects else option
        raise CleanupError(
            f"{where}: {name!r} is not a project's id, so nothing was changed. Only the role's variable accepts a "
            "project's name. To find the id, run: openstack project list"
        )
    return Exclusions(
        {
            **dict.fromkeys(options.uuids("exclude_instances") or (), EXCLUDED_REASON),
            **{uuid: reasons[project] for uuid, project in servers.items()},
            **_with_guests(deployment, Hypervisors.of(deployment, options)),
        },
        {one for project in projects for one in spellings(project)},
        [
            *(change.note() for change in changes),
            *(
                f"{option}: project {one.strip()} has no server in Nova's databases, so this entry holds nothing "
                "back. Check that the id is correct."
                for one in idle
            ),
        ],
    )
