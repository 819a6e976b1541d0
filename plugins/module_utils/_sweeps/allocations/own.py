"""Decides how to repair a live server's own allocation. It does no I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.reasons import Code, Reason
from ..._base.result import Values
from ..._base.times import now
from ..._cloud.placement import Claim, Consumer, resources_of
from ..._cloud.shapes import Allocations, Port
from ..._engine.compute_nodes import Providers
from ..._engine.verdict import Action, Facts, Report
from ..._nova.activity import ABANDONED_AFTER
from ..live.rules import Cure
from ..live.server import OFFLOADED, Server
from . import advice, needs
from .flavors import NestedError
from .needs import Shape

MOVE_ALLOCATION = Action("move_allocation", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)

TRIM_ALLOCATION = Action("trim_allocation", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)

RESTORE_ALLOCATION = Action("restore_allocation", destroys=False, loses=None, undo_note=None)

_MISPLACED = "misplaced_allocation"

_FLOOR = (
    "The server holds more bandwidth than its ports need, so other ports cannot use that bandwidth. But a change of a "
    "port's QoS policy looks the same while it is in progress. So the allocation is left alone for the first hour "
    "after it changed. Run again after that."
)
CORRECT_ALLOCATION = Action("correct_allocation", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)


class NodeTree(NamedTuple):
    """The provider tree of the server's compute node."""

    members: Collection[str] = ()
    usage: Mapping[str, Mapping[str, tuple[int, int]]] = {}
    """The used amount and the capacity of each class, on the node and on the providers that the ports name."""


class OwnAllocation(NamedTuple):
    server: Server
    consumer: Consumer | None
    providers: Providers
    node: str | None
    """The provider of the server's compute node, if there is exactly one."""
    shape: Shape | None
    tree: NodeTree = NodeTree()
    ports: Sequence[Port] = ()
    flavor_has_bandwidth: bool = False
    awaited_source: bool = False
    """Whether the server was evacuated from a node on which it has an allocation, and that host may come back."""
    last_move: Consumer | None = None
    """The allocation of the server's last migration, if that has ended."""

    @property
    def has(self) -> Allocations:
        return resources_of(self.consumer)

    @property
    def astray(self) -> set[str]:
        """The providers on which the server should have nothing."""
        roots, nodes = self.providers.roots, self.providers.nodes
        return {
            one for one in self.has if self.server.offloaded or (roots.get(one) in nodes and roots[one] != self.node)
        }

    @property
    def other_nodes(self) -> list[str]:
        return sorted({self.providers.nodes.get(self.providers.roots.get(one, ""), one) for one in self.astray})


class AllocationWrite(NamedTuple):
    claims: Sequence[Claim]
    adds: bool = False
    """Whether the first claim adds resources, which must be taken back if the server leaves at the same moment."""


def decide(own: OwnAllocation) -> Cure[AllocationWrite] | Report | None:
    server, node, has, astray = own.server, own.node, own.has, own.astray
    if not (server.launched and (server.host or (server.offloaded and has))) or (own.awaited_source and node in has):
        return None
    facts = _facts(own, missing=bool(server.host) and node not in has)
    if server.host and not node:
        return Report(facts, advice.unmatched(server), about_live=True)
    after = {one: amounts for one, amounts in has.items() if one not in astray}
    if node and node not in has and server.state.vm_state == OFFLOADED:
        return Report(facts, advice.half_offloaded(server), about_live=True) if has else None
    if node and node not in has:
        return _restore(own, facts, node, after)
    if node and not astray and needs.fits(has, own.shape) is False:
        return _correct(own, node)
    if not own.flavor_has_bandwidth:
        after = needs.without_spare_bandwidth(after, own.ports)
    return _trim(own, facts, after) if after != has else None


def _restore(own: OwnAllocation, facts: Facts, node: str, kept: Allocations) -> Cure[AllocationWrite] | Report:
    server = own.server
    try:
        added = _needs(own, node, kept)
    except NestedError as error:
        return Report(facts, advice.only_the_scheduler(server, error), about_live=True)
    for provider, amounts in added.items():
        for name, amount in amounts.items():
            used, most = own.tree.usage[provider].get(name, (0, 0))
            if used + amount > most:
                why = f"the server needs {amount} {name}, and {used} of {most} are already in use"
                return Report(facts, Reason(Code.NO_ROOM, advice.no_room(server, why)), about_live=True)
    claim = Claim(server.uuid, own.consumer, {**kept, **added})
    facts = facts._replace(details={**(facts.details or {}), "allocations": claim.after})
    action, summary = (
        MOVE_ALLOCATION if own.astray else RESTORE_ALLOCATION,
        f"allocate the server's resources on {server.state.node}",
    )
    return Cure(facts, action, summary, _before(own), AllocationWrite([claim], adds=True))


def _needs(own: OwnAllocation, node: str, kept: Allocations) -> Allocations:
    """Return the resources that the server needs in addition to `kept`, by provider."""
    tree, offered = own.tree.members, own.tree.usage[node]
    if own.astray and kept.keys() - set(tree):
        raise NestedError(
            "the server holds resources of a shared provider, and its own host may have no access to that provider"
        )
    held = {name for amounts in kept.values() for name in amounts}
    flavor = needs.of_flavor(own.shape, offered, has_children=len(tree) > 1)
    rest = {name: amount for name, amount in flavor.items() if name not in held}
    if not rest or rest.keys() - offered.keys():
        lacking = ", ".join(sorted(rest.keys() - offered.keys())) or "the resources that the server needs"
        raise NestedError(f"{lacking} would come from a nested or a shared provider")
    added = {node: Counter(rest)}
    for provider, amounts in needs.of_ports(own.ports).items():
        if not provider or provider not in tree:
            raise NestedError(
                "one of the server's ports needs bandwidth, but names no resource provider on the server's host"
            )
        if provider not in kept:
            added[provider] = added.get(provider, Counter()) + amounts
    return {provider: dict(amounts) for provider, amounts in added.items()}


def _trim(own: OwnAllocation, facts: Facts, after: Allocations) -> Cure[AllocationWrite]:
    modified = own.consumer and own.consumer.modified
    facts = facts._replace(details={**(facts.details or {}), "allocations": after})
    beside_a_port = any(amounts != own.has[one] and needs.has_bandwidth(amounts) for one, amounts in after.items())
    young = beside_a_port and modified and now() - modified < ABANDONED_AFTER
    write, obstacle = (
        AllocationWrite([Claim(own.server.uuid, own.consumer, after)]),
        Reason(Code.BUSY, _FLOOR) if young else None,
    )
    return Cure(
        facts, TRIM_ALLOCATION, "free the resources that the server does not use", _before(own), write, obstacle
    )


def _correct(own: OwnAllocation, node: str) -> Cure[AllocationWrite] | Report:
    """Mend an allocation that is on the right node, but does not have the size of the flavor."""
    server, has = own.server, own.has
    amounts = ", ".join(f"{amount} {name}" for name, amount in sorted(needs.totals(has).items()))
    facts = Facts(
        "wrong_allocation",
        f"The server's allocation has {amounts}, which is not what its flavor needs. So the scheduler may overbook "
        "its host, or leave a part of it unused.",
        own.consumer.modified if own.consumer else None,
    )
    # If a resize on one host is reverted while Placement fails, the migration keeps the right allocation.
    held, changes = own.last_move, []
    if held and node in held.resources and needs.fits(held.resources, own.shape):
        right, changes = needs.without_bandwidth(held.resources), [Claim(held.uuid, held, {})]
    else:
        try:
            right = _on_the_node(own, node)
        except NestedError as error:
            return Report(facts, advice.only_the_scheduler(server, error), about_live=True)
    after = {one: dict(amounts) for one, amounts in right.items()}
    for provider, present in has.items():
        if bandwidth := {name: amount for name, amount in present.items() if needs.has_bandwidth([name])}:
            after.setdefault(provider, {}).update(bandwidth)
    changes.append(Claim(server.uuid, own.consumer, after))
    before = {"allocations": {one.uuid: resources_of(one.before) for one in changes}}
    facts = facts._replace(details={"allocations": after})
    return Cure(facts, CORRECT_ALLOCATION, "give the allocation the flavor's size", before, AllocationWrite(changes))


def _on_the_node(own: OwnAllocation, node: str) -> Allocations:
    """Return the allocation with the right amounts on the node, if what is on other providers can stay as it is."""
    others = needs.without_bandwidth({k: v for k, v in own.has.items() if k != node})
    offered, elsewhere = own.tree.usage[node], needs.totals(others)
    wanted = needs.of_flavor(own.shape, offered, has_children=len(own.tree.members) > 1)
    rest = {name: amount for name, amount in wanted.items() if name not in elsewhere}
    odd = {name for name in rest if name not in offered}
    odd.update(
        name for name in elsewhere if name in {*wanted, *needs.OF_FLAVORS} and elsewhere[name] != wanted.get(name)
    )
    if odd:
        raise NestedError(f"{', '.join(sorted(odd))} would come from a nested or a shared provider")
    return {**others, node: rest}


def _facts(own: OwnAllocation, *, missing: bool) -> Facts:
    server, left = own.server, own.other_nodes
    where = f"Nova says that the server is on {server.state.node or 'no host'}."
    overbooked = (
        " The server's own host looks emptier than it is, so the scheduler may overbook that host." if missing else ""
    )
    if left:
        kind, evidence = (
            _MISPLACED,
            f"The server has an allocation on {', '.join(left)}, so no other server can use those resources.",
        )
    elif missing:
        kind, evidence = "missing_allocation", "The server has no allocation on that node."
    else:
        kind, evidence = (
            "leaked_bandwidth",
            "The server holds bandwidth for a port that it no longer has, so no other port can use that bandwidth.",
        )
    since = own.consumer.modified if own.consumer else server.quiet_since
    return Facts(kind, f"{where} {evidence}{overbooked}", since, details={"nodes": left}, hosts=left)


def _before(own: OwnAllocation) -> Values:
    return {"consumer": own.server.uuid, "allocations": own.has}
