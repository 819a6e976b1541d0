"""Finds live servers that have no allocation on their own compute node, or have a wrong one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..._base.values import chunks
from ..._cloud.shapes import Allocations
from ..._db.deployment import Cell
from ..._engine.compute_nodes import Providers
from ..._engine.fix import Stage
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Report
from ..live.neighbours import PORT_FIELDS, Neighbours
from ..live.rules import ASK_TO_REPAIR, REPAIR_LIVE, Cure
from ..live.server import OFFLOADED
from ..live.sweep import LiveSweep
from . import needs, own, reading
from . import writes as claims
from .own import (
    CORRECT_ALLOCATION,
    MOVE_ALLOCATION,
    RESTORE_ALLOCATION,
    TRIM_ALLOCATION,
    AllocationWrite,
    NodeTree,
    OwnAllocation,
)

_SERVERS_IN_A_URL = 50


class AllocationRepair(LiveSweep[AllocationWrite]):
    step = Step(
        "allocation_repair",
        module="nova_allocation_repair",
        title="Repair the allocations of live servers",
        actions=(
            TRIM_ALLOCATION,
            CORRECT_ALLOCATION,
            MOVE_ALLOCATION,
            RESTORE_ALLOCATION,
        ),  # the actions that free resources come first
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
        with_bandwidth: list[str] = []

        def in_cell(cell: Cell) -> Iterator[Candidate]:
            settled = f"task_state IS NULL AND launched_at IS NOT NULL AND (host <> '' OR vm_state = '{OFFLOADED}')"
            unusual = {}
            for uuid, node, *size in self.live_rows(cell, f"node, {reading.size_columns(cell)}", settled):
                has = held.get(uuid, {})
                on_roots = {providers.nodes[one] for one in has if one in providers.nodes}
                if providers.nodes_of(has).keys() - {node} or (node not in on_roots if node else has):
                    yield Candidate(uuid, uuid)
                    continue
                if any(map(needs.has_bandwidth, has.values())):
                    with_bandwidth.append(uuid)
                if has and not needs.is_plain(has, tuple(size)):
                    unusual[uuid] = has
            yield from (Candidate(uuid, uuid) for uuid in reading.misfits(cell, unusual))

        yield from self.deployment.gather(in_cell)
        for some in chunks(sorted(with_bandwidth), _SERVERS_IN_A_URL):
            ports = list(self.cloud.neutron.ports(PORT_FIELDS, device_id=some))
            for uuid in some:
                its_own = (port for port in ports if port["device_id"] == uuid)
                if needs.without_spare_bandwidth(held[uuid], its_own) != held[uuid]:
                    yield Candidate(uuid, uuid)

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure[AllocationWrite] | Report | None:
        server, placement = near.server, self.cloud.placement
        node = reading.own_node(near) if server.host else None
        shape = reading.shapes(server.cell, [server.uuid]).get(server.uuid)
        facts = OwnAllocation(server, near.consumer, self._providers, node, shape)
        facts = facts._replace(awaited_source=bool(reading.awaited_source(server.cell, server.uuid, facts.other_nodes)))
        # The rest costs requests, so it is read only for an allocation that may need it.
        if (node and node not in facts.has) or any(map(needs.has_bandwidth, facts.has.values())):
            facts = facts._replace(ports=near.ports, flavor_has_bandwidth=reading.flavor_has_bandwidth(server))
        if node and (node not in facts.has or needs.fits(facts.has, shape) is False):
            members, last = placement.providers(in_tree=node), server.moves.all[-1:]
            usage = {
                one: placement.usage(one) for one in (node, *needs.of_ports(facts.ports)) if one and one in members
            }
            held = next((placement.consumer(move.uuid) for move in last if move.uuid and not move.open), None)
            facts = facts._replace(tree=NodeTree(members.keys(), usage), last_move=held)
        return own.decide(facts)

    def stages(self, near: Neighbours, writes: AllocationWrite) -> Sequence[Stage]:
        write = claims.stage(near, writes.claims)
        return [write, claims.second_look(near, writes.claims[0])] if writes.adds else [write]
