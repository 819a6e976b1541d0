"""Limits a run to one subject, and reads only the part of each service's list that concerns this subject."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from .._base.budget import BUDGET
from .._base.errors import CleanupError
from .._base.options import Option
from .._base.values import as_uuid
from .._cloud.cloud import Cloud
from .._cloud.placement import Provider
from .._cloud.shapes import Allocations, AttachmentEntry, Port
from .._db.deployment import Deployment
from .._nova.census import Census
from .target import Candidate

SERVER, VOLUME, ATTACHMENT, PORT = "server", "volume", "attachment", "port"
MIGRATION, PROVIDER, HOST = "migration", "provider", "host"
PROJECT, GROUP, IMAGE, FLOATING_IP = "project", "group", "image", "floating_ip"
BARE_ID = "id"
"""An id that nothing knows. A hypervisor or a stray row may still have it as a server's."""
TYPES = (SERVER, VOLUME, ATTACHMENT, PORT, MIGRATION, PROVIDER, HOST, PROJECT, GROUP, IMAGE, FLOATING_IP, BARE_ID)
_LONGEST = 300


def _check(text: str, name: str) -> None:
    if not 0 < len(text.strip()) <= _LONGEST:
        raise CleanupError(
            f"{name}: the value may not be empty or longer than {_LONGEST} characters. Give the id or the name of one "
            "subject."
        )


SUBJECT = Option(
    "subject",
    "str",
    role=(
        "Limits every step to one thing. Give the id of a server, project, volume, attachment, port, floating IP, "
        "shelve snapshot, server group, migration or resource provider. Or give an IP address, the name of a host or "
        "a server, or V(project:NAME). The archive and the purges run only for a server's UUID and for a project."
    ),
    check=_check,
    never_blank=True,
)
ERASE = Option(
    "erase",
    "bool",
    False,
    "Whether to purge the records of the subject's deleted servers now, whatever the ages for the archive and the "
    "purge are. O(nova_cleanup_subject) must be a project or a server's UUID. Holds still apply, and so does the age "
    "for leftovers. No name and no user of those servers is written to any file.",
    safer=min,
)


class Subject(NamedTuple):
    type: str
    id: str
    """A UUID in lower case, a host's name, or a project's id."""

    def __str__(self) -> str:
        """Return the subject as type:id. A subject in this form can be used without a search."""
        return f"{self.type}:{self.id}"


class Reach:
    """What belongs to one subject.

    Each list is read with the service's own filters, and may contain more than `covers` accepts.
    """

    def __init__(self, subject: Subject, deployment: Deployment, cloud: Callable[[], Cloud]) -> None:
        self.subject = subject._replace(type=SERVER) if subject.type == BARE_ID else subject
        self._deployment = deployment
        self._cloud = cloud
        self._own: set[object] = {subject.id}
        self._hosts_and_providers = {subject.id.lower()} if subject.type == HOST else set()

    @cached_property
    def servers(self) -> frozenset[str]:
        """The servers whose candidates are all in scope: the subject, a group's members, or a host's live servers."""
        if self.subject.type == GROUP:
            return frozenset(members(self._deployment, self.subject.id))
        if self.subject.type == HOST:
            return frozenset(self._on_host("LOWER(uuid)", "instances", "deleted = 0"))
        return frozenset([self.subject.id] if self.subject.type == SERVER else ())

    def covers(self, candidate: Candidate) -> bool:
        """Return whether the candidate is in scope. Call this only after reading the lists that it comes from."""
        if candidate.target_id in self.servers or not self._own.isdisjoint((candidate, candidate.resource)):
            return True
        # A host or a provider can be the subject itself. The resource of a guest or a folder starts with its host.
        return not self._hosts_and_providers.isdisjoint((candidate.target_id, candidate.resource.partition("/")[0]))

    def servers_near(self) -> set[str]:
        """Return `servers`, plus a provider's consumers and a migration's server. Call this after `providers`."""
        consumers = {one for one in self._own if isinstance(one, str) and as_uuid(one)}
        return {*self.servers, *consumers, *self._in_cells("migrations", "LOWER(instance_uuid)", "uuid", consumers)}

    def attachments(self) -> list[AttachmentEntry]:
        """Return the subject's attachments, and all others of the same volumes, which show if a volume is shared."""
        cinder, (kind, id_) = self._cloud().cinder, self.subject
        filters = {VOLUME: "volume_id", ATTACHMENT: "id", HOST: "attached_host"}
        own = list(cinder.attachments(**{filters[kind]: id_})) if kind in filters else []
        own = [one for one in own if kind == HOST or id_ in (one["id"], one["volume_id"])]
        self._own.update(one["id"] for one in own)
        self._own.update(Candidate(as_uuid(one["instance"]) or "", one["volume_id"]) for one in own)
        if kind == VOLUME:
            return own
        own += (one for server in _each(self.servers) for one in cinder.attachments(instance_id=server))
        volumes = {one["volume_id"] for one in own}
        return [one for volume in _each(volumes) for one in cinder.attachments(volume_id=volume)]

    def ports(self, fields: list[str]) -> list[Port]:
        neutron, (kind, id_) = self._cloud().neutron, self.subject
        if kind == FLOATING_IP and (
            ports := [one["port_id"] for one in neutron.floating_ips(id=id_) if one["port_id"]]
        ):
            kind, id_ = PORT, ports[0]
        filters = {PORT: "id", HOST: "binding:host_id"}
        own = list(neutron.ports(fields, **{filters[kind]: id_})) if kind in filters else []
        self._own.update(one["id"] for one in own)
        own += (one for server in _each(self.servers) for one in neutron.ports(fields, device_id=server))
        return list({one["id"]: one for one in own}.values())

    def providers(self) -> dict[str, tuple[Provider, Allocations]]:
        """Return each relevant provider with the allocations of the consumers in scope.

        The allocations of a migration's server are included, because they are needed to judge the migration.
        """
        placement, own = self._cloud().placement, self.own_providers()
        consumers = {consumer for uuid in own for consumer in placement.claims_on(uuid)}
        consumers.update([self.subject.id] if self.subject.type == MIGRATION else self._migrations())
        self._own.update(consumers)
        self._hosts_and_providers.update(own)
        owners = self._in_cells("migrations", "LOWER(instance_uuid)", "uuid", consumers)
        claims: dict[str, Allocations] = {uuid: {} for uuid in own}
        for uuid in _each({*consumers, *owners, *self.servers}):
            for provider, resources in (found.resources if (found := placement.consumer(uuid)) else {}).items():
                claims.setdefault(provider, {})[uuid] = resources
        known: dict[str, Provider] = {}
        for uuid in _each(claims):
            known.update({} if uuid in known else placement.providers(in_tree=uuid))
        return {uuid: (provider, claims.get(uuid, {})) for uuid, provider in known.items()}

    def own_providers(self) -> list[str]:
        """Return the UUIDs of the subject's providers.

        A removed host may have no row left in Nova. Its provider can then be found only by name.
        """
        if self.subject.type != HOST:
            return [self.subject.id] if self.subject.type == PROVIDER else []
        placement = self._cloud().placement
        names = {self.subject.id, *self._on_host("hypervisor_hostname", "compute_nodes", "TRUE")}
        by_name = (uuid for name in _each(names) for uuid in placement.providers(name=name))
        return sorted({*by_name, *self._on_host("uuid", "compute_nodes", "deleted = 0")})

    def _migrations(self) -> set[str]:
        found = self._in_cells("migrations", "uuid", "instance_uuid", self.servers)
        dead = self.servers - Census(self._deployment).alive(self.servers)
        for cell in (cell for cell in self._deployment.cells if cell.schema.has("migrations", "uuid")):
            found.update(row[1] for row in cell.db.scan_for("uuid", "shadow_migrations", "instance_uuid", dead))
        return {uuid.lower() for uuid in found if uuid}

    def _in_cells(self, table: str, column: str, key: str, values: Iterable[str]) -> set[str]:
        cells = [cell for cell in self._deployment.cells if cell.schema.has(table, "uuid")]
        select = f"SELECT {column} FROM {table} WHERE {key} IN %s"
        return {row[0] for cell in cells for row in cell.db.rows_for(select, values) if row[0]}

    def _on_host(self, column: str, table: str, where: str) -> set[str]:
        found: set[str] = set()
        for cell in self._deployment.readable:
            select = f"SELECT {column} FROM {table} WHERE host = {cell.schema.as_in(table, 'host', '%s')} AND {where}"
            found.update(row[0] for row in cell.db.rows(select, [self.subject.id]) if row[0])
        return found


def members(deployment: Deployment, group: str) -> set[str]:
    select = (
        "SELECT m.instance_uuid FROM instance_group_member m JOIN instance_groups g ON g.id = m.group_id "
        "WHERE g.uuid = %s"
    )
    return {uuid for row in deployment.api.rows(select, [group]) if (uuid := as_uuid(row[0]))}


def _each(ids: Iterable[str]) -> Iterable[str]:
    for id_ in sorted(ids):
        BUDGET.check()
        yield id_
