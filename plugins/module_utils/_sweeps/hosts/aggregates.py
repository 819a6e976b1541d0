"""Adds a resource provider to its host's aggregates.

The scheduler uses the provider's aggregates, and a new provider has none.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial

from ..._base.budget import BUDGET
from ..._cloud.cloud import Cloud
from ..._engine.fix import remote_fix
from ..._engine.verdict import ANY_AGE, Action, Facts, Repair
from .records import ComputeHost, HostRecords

ADD = Action("add_aggregates", destroys=False, undo_note="The resource provider stays in its host's aggregates.")


def _own_node(host: ComputeHost) -> str | None:
    """Return the UUID of the only compute node of a host that has a compute service, or None.

    Nova does not copy aggregates to Placement for a service with Ironic nodes.
    """
    nodes = [node for node in host.live_nodes if host.service and node.cell is host.service.cell]
    return nodes[0].uuid if len(nodes) == 1 and not nodes[0].ironic else None


def outside(cloud: Cloud, records: HostRecords, providers: Collection[str]) -> Iterator[str]:
    """Yield the names of hosts whose provider is missing from an aggregate. This takes one request per aggregate."""
    members: dict[str, Collection[str]] = {}
    for name, host in records.hosts.items():
        node = _own_node(host)
        if node in providers:
            for uuid in filter(None, (one.uuid for one in host.aggregates)):
                if uuid not in members:
                    BUDGET.check()
                    members[uuid] = cloud.placement.providers(member_of=uuid).keys()
                if node not in members[uuid]:
                    yield name


def verdict(cloud: Cloud, host: ComputeHost) -> Repair | None:
    node = _own_node(host)
    if not (node and (before := cloud.placement.aggregates(node))):
        return None
    missing = {one.uuid: one.name for one in host.aggregates if one.uuid and one.uuid not in before["aggregates"]}
    if not missing:
        return None

    def witness() -> str | None:
        agreed = cloud.nova.aggregates_of(host.name).issuperset(missing)
        return (
            None
            if agreed
            else (
                "Nova's databases say that the host is in that aggregate, but Nova's API does not agree. So the "
                "resource provider is not added. Check the aggregate's hosts, and run again."
            )
        )

    evidence = (
        f"Host {host.name} is in aggregate {', '.join(sorted(missing.values()))}, but its resource provider is not. So "
        "the scheduler cannot choose this host for a new server in that availability zone. The command "
        "nova-manage placement sync_aggregates also fixes this."
    )
    facts = Facts("missing_aggregates", evidence, ANY_AGE, details={"provider": node, "aggregates": sorted(missing)})
    fix = remote_fix({"provider": node, **before}, partial(cloud.placement.add_aggregates, node, before, missing))
    return Repair(facts, ADD, fix, witness, obstacle=None, counted=True)
