"""Reads the facts for the story of a project or of a server group."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from .._base.result import counted
from .._base.values import Json, as_uuid
from .._cloud.cinder import OWNED
from .._cloud.cloud import Cloud
from .._db.deployment import Deployment
from .._engine.subject import members
from .._nova.census import Census
from .._nova.compute_services import Hosts
from .._nova.exclusions import servers_of, spellings
from .._nova.instance import BUILDING, DEAD, DELETED, Instance
from .._nova.policy import Policy
from .project_story import NOVA, GroupFacts, ProjectFacts, ProjectServer, Stock, Thing
from .reading import Reader
from .words import CINDER, NEUTRON, PLACEMENT, items

_IN_NEUTRON = ("ports", "floatingips", "networks", "subnets", "routers")
_SERVERS, _NOVA_API = "The servers", "Nova's API"


def project(reader: Reader, id_: str, policy: Callable[[], Policy]) -> ProjectFacts:
    deployment = reader.deployment

    @cache
    def everyone() -> list[Instance]:
        found = Census(deployment, reader.hypervisors).take(servers_of(deployment, [id_])).values()
        return [one for one in found if (one.project_id or "").lower() in spellings(id_)]

    def in_cinder(cloud: Cloud) -> list[Stock]:
        return [{kind: list(map(_thing, cloud.cinder.owned(kind, id_))) for kind in OWNED}]

    def in_neutron(cloud: Cloud) -> list[Stock]:
        return [{kind: list(map(_thing, cloud.neutron.owned(kind, id_))) for kind in _IN_NEUTRON}]

    reader.name_owners(id_)
    exists = reader.ask_cloud("Keystone", lambda cloud: [not cloud.keystone.project_is_gone(id_)])
    quotas = {NEUTRON: reader.ask_cloud(NEUTRON, lambda cloud: [cloud.neutron.quotas(id_)])}
    if list(items(exists)) != [False]:  # Nova refuses to show a deleted project's quota
        quotas = {
            NOVA: reader.ask_cloud(_NOVA_API, lambda cloud: [cloud.nova.quotas(id_)]),
            CINDER: reader.ask_cloud(CINDER, lambda cloud: [cloud.cinder.quotas(id_)]),
            **quotas,
        }
    groups = "SELECT uuid, name FROM instance_groups WHERE project_id = %s"
    return ProjectFacts(
        id_,
        exists,
        reader.ask(_SERVERS, lambda: _alive(deployment, everyone())),
        reader.ask("API database", lambda: (Thing(*row) for row in deployment.api.rows(groups, [id_]))),
        reader.ask(
            _SERVERS,
            lambda: (
                "not yet archived" if one.state == DELETED else "archived"
                for one in everyone()
                if one.row and one.state in DEAD
            ),
        ),
        reader.ask("The holds", lambda: _holds(id_, everyone(), policy())),
        {CINDER: reader.ask_cloud(CINDER, in_cinder), NEUTRON: reader.ask_cloud(NEUTRON, in_neutron)},
        quotas,
        reader.ask_cloud(PLACEMENT, lambda cloud: [cloud.placement.usage_of(id_)]),
    )


def _thing(body: Json) -> Thing:
    return Thing(body["id"], body.get("floating_ip_address") or body.get("name"), body.get("size") or 0)


def _alive(deployment: Deployment, instances: Iterable[Instance]) -> Iterator[ProjectServer]:
    alive = [one for one in instances if one.alive]
    select = (
        "SELECT LOWER(uuid), display_name, vm_state, host, user_id, vcpus, memory_mb FROM instances WHERE uuid IN %s"
    )
    for cell in deployment.cells:
        uuids = [one.uuid for one in alive if one.state != BUILDING and one.cell is cell]
        yield from map(ProjectServer._make, cell.db.rows_for(select, uuids))
    yield from (ProjectServer(one.uuid, None, "waiting for the scheduler") for one in alive if one.state == BUILDING)


def _holds(id_: str, instances: Sequence[Instance], policy: Policy) -> Iterator[str]:
    if spellings(id_) & set().union(*map(spellings, policy.exclude_projects)):
        yield "the whole project is held, so nothing of it is archived, purged or erased"
    named = set(map(as_uuid, policy.exclude_instances))
    yield from (f"server {one.uuid} is held" for one in instances if one.uuid in named)
    if guests := sum(bool(one.sighting or (one.hold and one.hold.keeps_rows)) for one in instances):
        yield f"the guest of {counted(guests, 'deleted server')} may still run"


def group(reader: Reader, uuid: str) -> GroupFacts:
    deployment = reader.deployment
    column = deployment.api_schema.column_or("instance_group_policy", "rules", "NULL")
    select = (
        f"SELECT g.name, g.project_id, p.policy, {column} FROM instance_groups g "
        "LEFT JOIN instance_group_policy p ON p.group_id = g.id WHERE g.uuid = %s"
    )
    name, project_id, policy, rules = next(iter(deployment.api.rows(select, [uuid])), [None] * 4)
    per_host, listed = 1, members(deployment, uuid)
    with suppress(LookupError, TypeError, ValueError):
        per_host = int(json.loads(rules or "")["max_server_per_host"])
    reader.name_owners(project_id)
    alive = reader.ask(_SERVERS, lambda: _alive(deployment, Census(deployment).take(listed).values()))
    return GroupFacts(
        uuid,
        name,
        project_id,
        policy,
        per_host,
        alive,
        0 if isinstance(alive, str) else len(listed) - len(alive),
        reader.ask_cloud(_NOVA_API, lambda cloud: [cloud.nova.quotas(str(project_id))["server_group_members"].limit]),
        reader.ask(_SERVERS, lambda: _open_hosts(deployment)),
    )


def _open_hosts(deployment: Deployment) -> Iterator[str]:
    select = "SELECT LOWER(host) FROM services WHERE deleted = 0 AND disabled AND `binary` = 'nova-compute'"
    for cell in deployment.cells:
        yield from Hosts.read(deployment, cell).up - {row[0] for row in cell.db.rows(select)}
