"""Decides what to do with a host that has no compute service, and with a service that seems to be unused."""

from __future__ import annotations

from collections.abc import Callable

from ..._base.naming import named
from ..._base.reasons import Code, Reason, needs_person
from ..._base.result import some_of
from ..._base.times import Cutoff
from ..._engine.nova_sweep import Context
from ..._engine.verdict import ANY_AGE, Action, Facts, Removal, Report, Verdict, report
from ..._hypervisors.options import HYPERVISORS
from . import provider_trees
from .advice import unused_service
from .options import RETIRED_HOSTS
from .proof import in_use
from .records import ComputeHost
from .target import HostTarget
from .writes import removal, rows_of

REMOVE = Action(
    "remove_host",
    destroys=False,
    undo_note="The host's resource provider was deleted. A running host creates a new provider, and the journal "
    "has the traits of the old one.",
)
# An Ironic service that has just started has no nodes yet.
_MAY_RUN_IRONIC = (
    "SELECT s.host FROM services s WHERE s.deleted = 0 AND s.`binary` = 'nova-compute' AND NOT EXISTS (SELECT 1 "
    "FROM compute_nodes n WHERE n.deleted = 0 AND LOWER(n.hypervisor_type) <> 'ironic' AND n.host = {}) LIMIT 1"
)


def verdict(context: Context, target: HostTarget, is_back: Callable[[], bool], *, is_named: bool) -> Verdict | None:
    host, cloud = target.records.host(target.id), context.services.cloud()
    if not host.left_over:
        return None
    facts, nodes = _facts(host), host.live_nodes
    if why := in_use(host) or _taken_over(host) or _with_guests(context, host) or (None if is_named else _not_named()):
        return Report(facts, why, about_live=False)
    # A machine that has moved to another cell under another name keeps its node's UUID, so it still uses the same
    # provider.
    own = (
        one.uuid for one in nodes if one.uuid and all(n.deleted or n in nodes for n in target.records.nodes[one.uuid])
    )
    members = [member for uuid in dict.fromkeys(own) for member in cloud.placement.tree(uuid)]
    if not (rows := rows_of(context.deployment, host)):
        return None

    def witness() -> str | None:
        shown = {one["host"].lower() for one in cloud.nova.services() if one["binary"] == "nova-compute"}
        return (
            "Nova's databases have no compute service for this host, but Nova's API shows one. So nothing is removed. "
            "Check whether the host is running again."
            if target.id in shown
            else None
        )

    return Removal(
        facts._replace(details=provider_trees.details(members)),
        REMOVE,
        removal(cloud.placement, members, rows, is_back),
        witness,
        obstacle=provider_trees.why_kept(cloud.placement, members),
        counted=True,
        needed_by_guest=False,
        proven=True,
    )


def _facts(host: ComputeHost) -> Facts:
    nodes, aggregates = [node.name for node in host.live_nodes], [one.name for one in host.aggregates]
    left = [
        *[f"the compute node {some_of(nodes)}"] * bool(nodes),
        *["a host mapping"] * host.has_mapping,
        *[f"a membership in aggregate {some_of(aggregates)}"] * bool(aggregates),
    ]
    dates = (*(node.changed for node in host.live_nodes), host.mapped_at, *(one.joined for one in host.aggregates))
    evidence = f"Host {host.name} has no compute service, but it still has {' and '.join(left)}."
    return Facts("removed_host", evidence, max(filter(None, dates), default=None))


def _not_named() -> Reason:
    return Reason(
        Code.NOT_RETIRED,
        "The host has no compute service, but it may still be running, so its records are not removed. If the host is "
        "running, restart its nova-compute, which creates the service again. If the host is permanently gone, add it "
        f"to {named(RETIRED_HOSTS.name)}.",
    )


def _taken_over(host: ComputeHost) -> Reason | None:
    for cell in {node.cell for node in host.live_nodes if node.ironic}:
        for (name,) in cell.db.rows(_MAY_RUN_IRONIC.format(cell.schema.as_in("compute_nodes", "host", "s.host"))):
            text = (
                f"The host has Ironic nodes, and another compute service such as {name} may take them over. So nothing "
                "is removed. Wait until the nodes have moved, and run again."
            )
            return Reason(Code.IRONIC_MOVING, text)
    return None


def _with_guests(context: Context, host: ComputeHost) -> Reason | None:
    hypervisors, name = context.census.hypervisors, host.name.lower()
    own = (one for one in hypervisors.lists if hypervisors.matches[one.name].may_be(name))
    if count := sum(guest["made_by_nova"] for one in own for guest in one.guests):
        return Reason(
            Code.GUEST_EXISTS,
            f"The host's hypervisor still has guests that a Nova created ({count}), so nothing is removed. The step "
            "guests tells you which servers they belong to. If the machine now belongs to another region, leave the "
            f"guests alone, and remove the machine from {HYPERVISORS.variable}.",
        )
    return None


def of_service(host: ComputeHost, long_ago: Cutoff, *, is_named: bool) -> Report | None:
    service, busy = host.service, in_use(host)
    if not service:
        return None
    if is_named and (busy or service.up):
        state = "up" if service.up else "down"
        evidence = f"Host {host.name} is listed as retired, but it has a compute service that is {state}."
        advice = (
            busy.text
            if busy
            else f"Stop nova-compute on the host, or remove the host from {named(RETIRED_HOSTS.name)}."
        )
        return report(
            "retired_host_in_use",
            evidence,
            needs_person(
                f"The host is listed as retired but is still in use, so none of its records are removed. {advice}"
            ),
            ANY_AGE,
        )
    if service.up or busy or not (is_named or long_ago.passes(service.last_seen)):
        return None
    return unused_service(host, service)
