"""Decides what to do with a host that has no compute service, or whose service seems unused. It does no I/O."""

from __future__ import annotations

from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.naming import named
from ..._base.reasons import Code, Reason, needs_person
from ..._base.result import some_of
from ..._base.times import Cutoff
from ..._engine.verdict import ANY_AGE, Action, Decision, Facts, Report, report
from ..._hypervisors.options import HYPERVISORS
from ..._hypervisors.witness import Hypervisors
from . import provider_trees
from .advice import Waiting, unused_service
from .options import RETIRED_HOSTS
from .proof import in_use
from .provider_trees import ProviderTree
from .records import ComputeHost, HostRecords

REMOVE = Action(
    "remove_host",
    destroys=False,
    loses=Loss.HOSTS,
    undo_note="The host's resource provider was deleted. A running host creates a new provider, and the journal "
    "has the traits of the old one.",
)


class LeftOverHost(NamedTuple):
    host: ComputeHost
    tree: ProviderTree
    """The providers of `own_nodes`."""
    hypervisors: Hypervisors
    is_named: bool
    """Whether the operator has listed it as retired."""
    ironic_heir: str | None = None


def own_nodes(records: HostRecords, host: ComputeHost) -> list[str]:
    """A machine that has moved to another cell under another name keeps its node's UUID, and so its provider."""
    nodes = host.live_nodes
    own = (one.uuid for one in nodes if one.uuid and all(n.deleted or n in nodes for n in records.nodes[one.uuid]))
    return list(dict.fromkeys(own))


def decide(left: LeftOverHost) -> Report | Decision | None:
    host = left.host
    if not host.left_over:
        return None
    why = in_use(host) or _taken_over(left.ironic_heir) or _with_guests(left.hypervisors, host)
    if why := why or (None if left.is_named else _not_named()):
        return Report(_facts(host), why, about_live=False)
    facts = _facts(host)._replace(details=provider_trees.details(left.tree.members))
    return Decision(facts, REMOVE, provider_trees.why_kept(left.tree))


def _facts(host: ComputeHost) -> Facts:
    nodes, aggregates = [node.name for node in host.live_nodes], [one.name for one in host.aggregates]
    left = []
    if nodes:
        left.append(f"the compute node {some_of(nodes)}")
    if host.has_mapping:
        left.append("a host mapping")
    if aggregates:
        left.append(f"a membership in aggregate {some_of(aggregates)}")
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


def _taken_over(heir: str | None) -> Reason | None:
    if not heir:
        return None
    return Reason(
        Code.IRONIC_MOVING,
        f"The host has Ironic nodes, and another compute service such as {heir} may take them over. So nothing "
        "is removed. Wait until the nodes have moved, and run again.",
    )


def _with_guests(hypervisors: Hypervisors, host: ComputeHost) -> Reason | None:
    name = host.name.lower()
    own = (one for one in hypervisors.lists if hypervisors.matches[one.name].may_be(name))
    if count := sum(guest["made_by_nova"] for one in own for guest in one.guests):
        return Reason(
            Code.GUEST_EXISTS,
            f"The host's hypervisor still has guests that a Nova created ({count}), so nothing is removed. The step "
            "guests tells you which servers they belong to. If the machine now belongs to another region, leave the "
            f"guests alone, and remove the machine from {HYPERVISORS.variable}.",
        )
    return None


def of_service(host: ComputeHost, long_ago: Cutoff, waiting: Waiting, *, is_named: bool) -> Report | None:
    service, busy = host.service, in_use(host)
    if not service:
        return None
    if is_named and (busy or service.up):
        state = "up" if service.up else "down"
        evidence = f"Host {host.name} is listed as retired, but it has a compute service that is {state}."
        advice = (
            needs_person(busy.text, busy.command)
            if busy
            else needs_person(f"Stop nova-compute on the host, or remove the host from {named(RETIRED_HOSTS.name)}.")
        )
        return report(
            "retired_host_in_use",
            evidence,
            advice.after("The host is listed as retired but is still in use, so none of its records are removed."),
            ANY_AGE,
        )
    if service.up or busy or not (is_named or long_ago.passes(service.last_seen)):
        return None
    return unused_service(host, service, waiting)
