"""Finds live servers that have no allocation on their own compute node, or have a wrong one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..._base.reasons import Code, Reason, needs_person
from ..._base.result import Values
from ..._base.times import now
from ..._base.values import chunks
from ..._cloud.placement import Claim, resources_of
from ..._cloud.shapes import Allocations
from ..._engine.compute_nodes import Providers
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Facts, Report
from ..._nova.history import ABANDONED_AFTER
from ..live.neighbours import PORT_FIELDS, Neighbours
from ..live.server import OFFLOADED, Server
from ..live.sweep import ASK_TO_REPAIR, REPAIR_LIVE, Cure, LiveSweep
from . import advice, needs, sizes, writes
from .flavors import NestedError

_MOVE = Action("move_allocation", destroys=False, undo_note=None)
_TRIM = Action("trim_allocation", destroys=False, undo_note=None)
_RESTORE = Action("restore_allocation", destroys=False, undo_note=None)
_MISPLACED = "misplaced_allocation"
_SERVERS_IN_A_URL = 50
_FLOOR = (
    "The server holds more bandwidth than its ports need, so other ports cannot use that bandwidth. But a change of a "
    "port's QoS policy looks the same while it is in progress. So the allocation is left alone for the first hour "
    "after it changed. Run again after that."
)


class AllocationRepair(LiveSweep):
    step = Step(
        "allocation_repair",
        module="nova_allocation_repair",
        title="Repair the allocations of live servers",
        actions=(_TRIM, sizes.CORRECT, _MOVE, _RESTORE),  # the actions that free resources come first
        kinds=("missing_allocation", "misplaced_allocation", "wrong_allocation", "leaked_bandwidth"),
        cloud=True,
        lists=("providers",),
        options=(REPAIR_LIVE,),
        request=ASK_TO_REPAIR,
        after_repairs=True,
    )

    @property
    def _providers(self) -> Providers:
        return Providers(*self.notes["providers"])

    def find(self) -> Iterator[Candidate]:
        listed = self.services.providers()
        self.notes["providers"] = providers = Providers.read(self.deployment, self.services)
        held: dict[str, Allocations] = defaultdict(dict)
        for provider, one in listed.items():
            for consumer, amounts in one.claims.items():
                held[consumer][provider] = amounts
        with_bandwidth = []
        for cell in self.deployment.cells:
            settled = f"task_state IS NULL AND launched_at IS NOT NULL AND (host <> '' OR vm_state = '{OFFLOADED}')"
            unusual = {}
            for uuid, node, *size in self.live_rows(cell, f"node, {sizes.columns(cell)}", settled):
                has = held.get(uuid, {})
                on_roots = {providers.nodes[one] for one in has if one in providers.nodes}
                if providers.nodes_of(has).keys() - {node} or (node not in on_roots if node else has):
                    yield Candidate(uuid, uuid)
                    continue
                if any(map(needs.has_bandwidth, has.values())):
                    with_bandwidth.append(uuid)
                if has and not sizes.is_plain(has, tuple(size)):
                    unusual[uuid] = has
            yield from (Candidate(uuid, uuid) for uuid in sizes.misfits(cell, unusual))
        for some in chunks(with_bandwidth, _SERVERS_IN_A_URL):
            ports = list(self.cloud.neutron.ports(PORT_FIELDS, device_id=some))
            for uuid in some:
                own = (port for port in ports if port["device_id"] == uuid)
                if needs.without_spare_bandwidth(held[uuid], own) != held[uuid]:
                    yield Candidate(uuid, uuid)

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure | Report | None:
        server, has = near.server, resources_of(near.consumer)
        if not (server.launched and (server.host or (server.offloaded and has))):
            return None
        node = writes.own_node(near) if server.host else None
        roots, names = self._providers.roots, self._providers.nodes
        astray = {one for one in has if server.offloaded or (roots.get(one) in names and roots[one] != node)}
        left = sorted({names.get(roots.get(one, ""), one) for one in astray})
        if advice.awaited_source(server.cell, server.uuid, left) and node in has:
            return None
        facts = self._facts(near, left, missing=bool(server.host) and node not in has)
        if server.host and not node:
            return Report(facts, needs_person(writes.unmatched(server)), about_live=True)
        after = {one: amounts for one, amounts in has.items() if one not in astray}
        if node and node not in has and server.state.vm_state == OFFLOADED:
            return Report(facts, needs_person(_half_offloaded(server)), about_live=True) if has else None
        if node and node not in has:
            return self._restore(near, facts, node, after, moving=bool(astray))
        if node and not astray and (correction := sizes.correct(near, node, after)):
            return correction
        if any(map(needs.has_bandwidth, after.values())) and not needs.flavor_has_bandwidth(server):
            after = needs.without_spare_bandwidth(after, near.ports)
        return self._trim(near, facts, after) if after != has else None

    def _restore(self, near: Neighbours, facts: Facts, node: str, kept: Allocations, *, moving: bool) -> Cure | Report:
        server, placement = near.server, self.cloud.placement
        try:
            added = self._needs(near, node, kept, moving=moving)
        except NestedError as error:
            return Report(facts, needs_person(writes.only_the_scheduler(server, error)), about_live=True)
        for provider, amounts in added.items():
            usage = placement.usage(provider)
            for name, amount in amounts.items():
                used, most = usage.get(name, (0, 0))
                if used + amount > most:
                    why = f"the server needs {amount} {name}, and {used} of {most} are already in use"
                    return Report(facts, Reason(Code.NO_ROOM, writes.no_room(server, why)), about_live=True)
        claim = Claim(server.uuid, near.consumer, {**kept, **added})
        stages = [writes.stage(near, [claim]), writes.second_look(near, claim)]
        facts = facts._replace(details={**(facts.details or {}), "allocations": claim.after})
        summary = f"allocate the server's resources on {server.state.node}"
        return Cure(facts, _MOVE if moving else _RESTORE, summary, _before(near), stages)

    def _needs(self, near: Neighbours, node: str, kept: Allocations, *, moving: bool) -> Allocations:
        """Return the resources that the server needs in addition to `kept`, by provider."""
        tree, offered = self.cloud.placement.providers(in_tree=node), self.cloud.placement.usage(node)
        if moving and kept.keys() - tree.keys():
            raise NestedError(
                "the server holds resources of a shared provider, and its own host may have no access to that provider"
            )
        held = {name for amounts in kept.values() for name in amounts}
        flavor = needs.of_flavor(near.server, offered, has_children=len(tree) > 1)
        own = {name: amount for name, amount in flavor.items() if name not in held}
        if not own or own.keys() - offered.keys():
            lacking = ", ".join(sorted(own.keys() - offered.keys())) or "the resources that the server needs"
            raise NestedError(f"{lacking} would come from a nested or a shared provider")
        added = {node: Counter(own)}
        for provider, amounts in needs.of_ports(near.ports).items():
            if not provider or provider not in tree:
                raise NestedError(
                    "one of the server's ports needs bandwidth, but names no resource provider on the server's host"
                )
            if provider not in kept:
                added[provider] = added.get(provider, Counter()) + amounts
        return {provider: dict(amounts) for provider, amounts in added.items()}

    def _trim(self, near: Neighbours, facts: Facts, after: Allocations) -> Cure:
        has, modified = resources_of(near.consumer), near.consumer and near.consumer.modified
        facts = facts._replace(details={**(facts.details or {}), "allocations": after})
        beside_a_port = any(amounts != has[one] and needs.has_bandwidth(amounts) for one, amounts in after.items())
        young = beside_a_port and modified and now() - modified < ABANDONED_AFTER
        stages = [writes.stage(near, [Claim(near.server.uuid, near.consumer, after)])]
        obstacle = Reason(Code.BUSY, _FLOOR) if young else None
        return Cure(facts, _TRIM, "free the resources that the server does not use", _before(near), stages, obstacle)

    def _facts(self, near: Neighbours, left: list[str], *, missing: bool) -> Facts:
        server = near.server
        where = f"Nova says that the server is on {server.state.node or 'no host'}."
        overbooked = (
            " The server's own host looks emptier than it is, so the scheduler may overbook that host." * missing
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
        since = near.consumer.modified if near.consumer else server.quiet_since
        return Facts(kind, f"{where} {evidence}{overbooked}", since, details={"nodes": left}, hosts=left)


def _half_offloaded(server: Server) -> str:
    return (
        f"The server is shelved offloaded, but Nova still names {server.host} as its host, so its allocation is not "
        "changed. Make sure that no host has the server's guest. The next repair will remove the allocation after you "
        f"run in the cell's database: UPDATE instances SET host = NULL, node = NULL WHERE uuid = '{server.uuid}' "
        f"AND vm_state = '{OFFLOADED}'"
    )


def _before(near: Neighbours) -> Values:
    return {"consumer": near.server.uuid, "allocations": resources_of(near.consumer)}
