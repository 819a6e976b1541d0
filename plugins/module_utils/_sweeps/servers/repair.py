"""Puts right a live server's state, host and request spec."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._engine.fix import Stage
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Repair, Report, Verdict
from ..._nova.activity import mid_resize
from ..._nova.instance import Instance
from ..allocations import reading as allocations
from ..allocations import writes as claims
from ..live.neighbours import Neighbours
from ..live.rules import ASK_TO_REPAIR, REPAIR_LIVE, Cure
from ..live.server import Server
from ..live.sweep import LiveSweep
from ..migrations import bindings
from ..volumes import writes as disk_writes
from ..volumes.disk_facts import Release
from . import host, reading, search, shelved, specs, state
from .facts import ServerWrites
from .host import CORRECT_HOST, WRONG_HOST
from .search import PLACE, SPEC
from .shelved import RESHELVE, UNSHELVABLE
from .specs import BLOCKING_SPEC, LOST_SPEC, REBUILD_SPEC
from .state import IN_ERROR, SET_STATE, STALE_TASK


class ServerRepair(LiveSweep[ServerWrites]):
    step = Step(
        "server_repair",
        module="nova_server_repair",
        title="Repair the state, host and request spec of live servers",
        actions=(CORRECT_HOST, RESHELVE, SET_STATE, REBUILD_SPEC),
        kinds=(WRONG_HOST, UNSHELVABLE, STALE_TASK, IN_ERROR, LOST_SPEC, BLOCKING_SPEC),
        cloud=True,
        lists=("ports",),
        options=(REPAIR_LIVE,),
        request=ASK_TO_REPAIR,
        looks_twice=True,
    )

    def find(self) -> Iterator[Candidate]:
        return search.candidates(self)

    def leaves(self, instance: Instance, server: Server) -> bool:
        return mid_resize(instance) or server.task == "building" or (not server.task and server.at_work)

    def settles_doubt(self, found: Cure[ServerWrites] | Report) -> bool:
        return isinstance(found, Report) or super().settles_doubt(found)

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        verdict = super().judge(candidate, instance)
        if isinstance(verdict, Repair) and verdict.action is CORRECT_HOST:
            self.services.rehomed.add(instance.uuid)
        return verdict

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure[ServerWrites] | Report | None:
        server, is_subject = near.server, self.is_subject(near.server)
        if candidate.resource == SPEC:
            return specs.decide(reading.spec_facts(near))
        if server.bare_metal:  # Ironic's nodes move between hosts, and no hypervisor shows them
            return None
        if candidate.resource == PLACE:
            return host.decide(reading.host_facts(near)) if server.host else None
        if not server.host:
            return shelved.decide(reading.shelved(near, is_subject=is_subject)) if shelved.is_ours(server) else None
        if not state.is_ours(server, near.history, is_subject=is_subject):
            return None
        known = reading.server_facts(near, allocations.own_node(near), is_subject=is_subject)
        return state.decide(known, near.request_spec)

    def stages(self, near: Neighbours, writes: ServerWrites) -> Sequence[Stage]:
        found = [claims.stage(near, writes.freed)] if writes.freed else []
        if writes.spec:
            found.append(near.swapping(writes.spec, "The server's request spec is not written yet."))
        if writes.first:
            found.append(near.editing(writes.first, "The server's own row is not changed yet."))
        found += (bindings.rebinding(near, left) for left in writes.rebind)
        found += [*bindings.stages(near, writes.tidy), *disk_writes.stages(near, map(Release, writes.release))]
        if writes.claims:
            found.append(claims.stage(near, writes.claims))
        if writes.last:
            found.append(near.editing(writes.last, "The migration is not marked as completed yet."))
        return found
