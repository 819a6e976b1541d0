"""Reads what the rules for a live server's state, host and request spec need."""

from __future__ import annotations

from collections import defaultdict

from ..._db.deployment import Deployment
from ..._nova.evacuations import AWAITS_SOURCE
from ..._nova.migrations import EVACUATION
from ..allocations import reading as claims
from ..live.neighbours import Neighbours
from ..live.server_rows import reboot_drops_attachments
from ..live.whereabouts import elsewhere
from ..migrations import bindings
from ..migrations.reading import claimed_on, disk_of
from .facts import Standing
from .host import NamedNode, Placing, arrival
from .shelved import Shelved
from .specs import SpecFacts

MEMBERS = "FROM instance_group_member m JOIN instance_groups g ON g.id = m.group_id"


def server_facts(near: Neighbours, provider: str | None, *, is_subject: bool) -> Standing:
    return Standing(
        near.server,
        near.history,
        near.hosts,
        near.located(),
        near.extra,
        [bindings.read_port(near, port) for port in near.ports],
        [disk_of(near, device) for device in near.devices if not device.blank],
        near.consumer,
        provider,
        claims.on_other_nodes(near, provider),
        is_subject,
    )


def host_facts(near: Neighbours) -> Placing:
    server, cell, placement = near.server, near.server.cell, near.cloud.placement
    right = near.located().running_on
    select = (
        "SELECT id, uuid, host, hypervisor_hostname FROM compute_nodes "
        "WHERE deleted = 0 AND hypervisor_hostname IS NOT NULL AND host IN %s"
    )
    nodes = [NamedNode(*row) for row in cell.db.rows(select, [[server.host, right]])]
    there = [node.uuid for node in nodes if node.uuid and node.host.lower() == right]
    move = arrival(server, right)
    compute_id = f"SELECT {cell.schema.column_or('instances', 'compute_id', 'NULL')} FROM instances WHERE id = %s"
    sources = "SELECT source_compute FROM migrations WHERE instance_uuid = %s AND migration_type = %s AND status IN %s"
    return Placing(
        server_facts(near, next((one for one in there if placement.providers(uuid=one)), None), is_subject=False),
        nodes,
        next((row[0] for row in cell.db.rows(compute_id, [server.id])), None),
        cell.schema.has("instances", "compute_id"),
        elsewhere(near.whereabouts, near.signs),
        placement.consumer(move.uuid) if move and move.uuid else None,
        [row[0] for row in cell.db.rows(sources, [server.uuid, EVACUATION, AWAITS_SOURCE])],
    )


def shelved(near: Neighbours, *, is_subject: bool) -> Shelved:
    server, snapshot = near.server, near.system_metadata.get("shelved_image_id")
    return Shelved(
        server_facts(near, None, is_subject=is_subject),
        _from_volume(near),
        snapshot,
        near.cloud.glance.status(snapshot) if snapshot else None,
        near.conductors_up,
        claimed_on(near),
        # Nova unbinds the ports since 27.2, and nothing shows the last digit of its release.
        unbinds_ports=reboot_drops_attachments(server.cell),
        image=_image(near),
        base_image=near.system_metadata.get("image_base_image_ref"),
    )


def zones(deployment: Deployment) -> dict[str, set[str]]:
    found = defaultdict(set)
    for zone, host in deployment.api.rows(
        "SELECT m.value, LOWER(h.host) FROM aggregate_metadata m LEFT JOIN aggregate_hosts h "
        "ON h.aggregate_id = m.aggregate_id WHERE m.`key` = 'availability_zone' AND m.value <> ''"
    ):
        found[zone].add(host)
    return dict(found)


def spec_facts(near: Neighbours) -> SpecFacts:
    server, api = near.server, near.context.deployment.api

    def first(select: str) -> str | None:
        return next((row[0] for row in api.rows(select, [server.uuid])), None)

    return SpecFacts(
        server,
        near.request_spec["spec"] if near.request_spec else None,
        near.extra,
        near.system_metadata,
        _image(near),
        _from_volume(near),
        first(f"SELECT g.uuid {MEMBERS} WHERE m.instance_uuid = %s"),
        zones(near.context.deployment),
        bool(first("SELECT instance_uuid FROM build_requests WHERE instance_uuid = %s")),
    )


def _image(near: Neighbours) -> str | None:
    found = near.server.cell.db.rows("SELECT image_ref FROM instances WHERE id = %s", [near.server.id])
    return next((row[0] for row in found), None)


def _from_volume(near: Neighbours) -> bool:
    shape = claims.shapes(near.server.cell, [near.server.uuid]).get(near.server.uuid)
    return bool(shape and shape.from_volume)
