"""Finds the servers whose state, host or request spec may be wrong, with no request for any one server."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..._base.host_names import is_host
from ..._cloud.ports import HOST, server_of
from ..._db.deployment import Cell, Deployment
from ..._engine.subject import SERVER
from ..._engine.target import Candidate
from ..._nova.migrations import FAILED, RUNNING
from ..live.server import OFFLOADED
from ..live.sweep import LiveSweep
from . import reading
from .facts import ServerWrites
from .state import POWER_TASKS

PLACE, STATE, SPEC = "host", "state", "request_spec"

# The text after a key of the spec. This only picks suspects, so it need not be exact.
_AFTER = "SUBSTRING(spec, LOCATE('\"{0}\":', spec) + {1}, {2})"
_ZONE = _AFTER.format("availability_zone", len('"availability_zone":'), 60)
_GROUP = _AFTER.format("instance_group", len('"instance_group":'), 2)


def candidates(sweep: LiveSweep[ServerWrites]) -> Iterator[Candidate]:
    hosts: dict[str, str | None] = {}
    columns = "host, vm_state, task_state, launched_at IS NOT NULL"
    each = sweep.deployment.each
    for rows in each(lambda cell: list(sweep.live_rows(cell, f"{columns}, {_misfit(sweep, cell)}")), sweep.cells):
        hosts.update((row[0], row[1]) for row in rows if row[2] != "building")
        for uuid, host, vm_state, task, launched, misfit in rows:
            if host and launched and (misfit or _seen_elsewhere(sweep, uuid, host)):
                yield Candidate(uuid, PLACE)
            if launched and _odd_state(sweep, host, vm_state, task):
                yield Candidate(uuid, STATE)
    known = {host for some in each(sweep.census.hosts) for host in some.up | some.down}
    for port in sweep.services.ports():
        host, bound = hosts.get(uuid := server_of(port) or ""), port.get(HOST)
        if host and bound and not is_host(bound, host) and any(is_host(bound, one) for one in known):
            yield Candidate(uuid, PLACE)
    yield from (Candidate(uuid, SPEC) for uuid in _odd_specs(sweep.deployment, hosts))


def _misfit(sweep: LiveSweep[ServerWrites], cell: Cell) -> str:
    """Return SQL for whether the server's host, node and compute_id do not fit, or its last migration left work."""
    as_in = cell.schema.as_in
    compute_id = cell.schema.column_or("instances", "compute_id", "NULL")
    node = (
        "SELECT 1 FROM compute_nodes n WHERE n.deleted = 0 "
        f"AND n.host = {as_in('compute_nodes', 'host', 'instances.host')} "
        f"AND n.hypervisor_hostname = {as_in('compute_nodes', 'hypervisor_hostname', 'instances.node')} "
        f"AND n.id = COALESCE({compute_id}, n.id)"
    )
    service = (
        "SELECT 1 FROM services s WHERE s.deleted = 0 AND s.`binary` = 'nova-compute' "
        f"AND s.host = {as_in('services', 'host', 'instances.host')}"
    )
    arrived = (
        f"SELECT m.status IN {(*RUNNING, *FAILED)} "
        f"AND m.dest_compute = {as_in('migrations', 'dest_compute', 'instances.host')} "
        f"FROM migrations m WHERE m.instance_uuid = {as_in('migrations', 'instance_uuid', 'instances.uuid')} "
        "ORDER BY m.id DESC LIMIT 1"
    )
    return f"NOT EXISTS ({node}) OR NOT EXISTS ({service})" + (
        f" OR ({arrived})" if sweep.census.hypervisors.lists else ""
    )


def _seen_elsewhere(sweep: LiveSweep[ServerWrites], uuid: str, host: str) -> bool:
    return any(seen.guest["active"] for seen in sweep.census.hypervisors.elsewhere(uuid, host))


def _odd_state(sweep: LiveSweep[ServerWrites], host: str | None, vm_state: str | None, task: str | None) -> bool:
    if not host:
        return vm_state != OFFLOADED or bool(task)
    if vm_state == "error":
        return bool(sweep.reach and sweep.reach.subject.type == SERVER)
    return task in POWER_TASKS and bool(sweep.census.hypervisors.lists)


def _odd_specs(deployment: Deployment, hosts: Mapping[str, str | None]) -> Iterator[str]:
    api, zones = deployment.api, reading.zones(deployment)
    members = {
        row[0]
        for row in api.rows_for(f"SELECT LOWER(m.instance_uuid) {reading.MEMBERS} WHERE m.instance_uuid IN %s", hosts)
    }
    starts, own = tuple(json.dumps(zone)[:50] for zone in zones), defaultdict(list)
    for start, some in zip(starts, zones.values()):
        for host in some:
            own[host].append(start)
    # Without zones and groups, the index alone answers the query.
    columns = f"{_ZONE}, {_GROUP}" if zones or members else "'', ''"
    select, lost = f"SELECT LOWER(instance_uuid), {columns} FROM request_specs WHERE instance_uuid IN %s", set(hosts)
    for uuid, zone, group in api.rows_for(select, hosts):
        lost.discard(uuid)
        host, named = (hosts[uuid] or "").lower(), zone.lstrip()
        pinned = named.startswith('"' if host in own else starts)
        outside = host and pinned and not named.startswith(tuple(own.get(host, ())))
        if outside or (uuid in members and "{" not in group):
            yield uuid
    yield from sorted(lost)
