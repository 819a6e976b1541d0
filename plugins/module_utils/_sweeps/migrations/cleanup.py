"""Cleans up after live servers' migrations that never ended or failed late, and deletes inactive port bindings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ..._base.reasons import needs_person
from ..._cloud.service import CloudError
from ..._engine.finding import Finding
from ..._engine.fix import Stage
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Facts, Report
from ..._nova.activity import mid_resize
from ..._nova.evacuations import LostEvacuation, lost_evacuations, lost_evacuations_of
from ..._nova.instance import Instance
from ..._nova.migrations import FAILED, RESIZES, Move
from ..allocations import writes as claims
from ..hosts.options import RETIRED_HOSTS
from ..live.extra import ending
from ..live.neighbours import Neighbours
from ..live.rules import ASK_TO_REPAIR, REPAIR_LIVE, Cure, Despite
from ..live.server import Server
from ..live.sweep import LiveSweep
from ..live.whereabouts import Signs
from ..volumes import writes as disk_writes
from . import bindings, confirm_stages, confirming, evacuations, leftovers, reading, resizes, rollback, search
from .confirming import CONFIRM
from .evacuations import END_EVACUATION, LOST_EVACUATION
from .leftovers import CLOSE, DELETE_BINDING, LOST_GUEST, ROLL_BACK, MoveWrites
from .resize_rollback import ROLL_BACK_RESIZE


class MigrationCleanup(LiveSweep[MoveWrites]):
    step = Step(
        "migrations",
        module="nova_migration_cleanup",
        title="Clean up after unfinished migrations of live servers",
        actions=(END_EVACUATION, ROLL_BACK, ROLL_BACK_RESIZE, CLOSE, CONFIRM, DELETE_BINDING),
        kinds=("abandoned_migration", LOST_EVACUATION, LOST_GUEST, "spare_binding", "stuck_resize"),
        cloud=True,
        lists=("providers", "ports", "spare_bindings"),
        options=(REPAIR_LIVE, RETIRED_HOSTS),
        request=ASK_TO_REPAIR,
        after_repairs=True,
        looks_twice=True,
    )

    def waits_for_rollback(self, server: Server) -> bool:
        return False

    def settles_doubt(self, found: Cure[MoveWrites] | Report) -> bool:
        own_advice = isinstance(found, Report) and found.facts.kind in (LOST_EVACUATION, "stuck_resize")
        return own_advice or super().settles_doubt(found)

    def leaves(self, instance: Instance, server: Server) -> bool:
        if server.state.vm_state == "resized" and instance.row:
            return mid_resize(instance._replace(row=instance.row._replace(vm_state=None)))  # only between cells
        return not server.lost_evacuations and super().leaves(instance, server)

    def find(self) -> Iterator[Candidate]:
        if self.reach:
            servers = self.services.servers_in_reach(self.step.lists)
            lost = [one for cell in self.deployment.cells for one in lost_evacuations_of(cell, *servers)]
        else:
            lost = self.services.shared("evacuations", partial(lost_evacuations, self.deployment))
        yield from (Candidate(one.server, one.name) for one in lost)
        try:
            yield from search.candidates(self)
        except CloudError as error:
            if not lost:
                raise
            # The warning needs only the databases, and is needed most during an outage.
            self.results.update(complete=False, not_checked=str(error))
            self.warnings.append(f"Step {self.step.name} has checked only the evacuations. {error}")

    def caution(self, finding: Finding) -> str | None:
        """Whatever keeps a lost evacuation from being ended, the operator must not start its host."""
        cell = finding.target.cell
        if finding.verdict.facts.kind == LOST_EVACUATION and cell:
            return next((one.warning for one in lost_evacuations_of(cell, finding.target.id)), None)
        return super().caution(finding)

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure[MoveWrites] | Report | None:
        server = near.server
        if lost := next((one for one in server.lost_evacuations if one.name == candidate.resource), None):
            return self._of_evacuation(near, lost)
        if server.task:  # the step stuck_servers reports this server
            return None
        move = next((move for move in server.moves.all if move.name == candidate.resource), None)
        ours = bool(server.state.locked) and confirming.is_our_lock(near.system_metadata, near.history)
        if move and move.type in RESIZES and (move.open or ours):
            return self._of_resize(near, move, locked_by_us=ours)
        if server.state.vm_state == "resized":
            return None
        if move:
            return self._of_move(near, move)
        if not (port := next((port for port in near.ports if port["id"] == candidate.resource), None)):
            return None
        return leftovers.of_port(bindings.read_port(near, port), near.whereabouts, near.signs, self.cloud.neutron.curl)

    def _of_evacuation(self, near: Neighbours, lost: LostEvacuation) -> Cure[MoveWrites] | Report | None:
        if evacuations.under_way(near.server, lost) and not self.reach:
            return None
        if not (moves := reading.lost_rows(near.server)):
            return None
        try:
            return evacuations.decide(reading.stalled(near, moves[0], is_subject=False), lost, moves)
        except CloudError as error:
            reason = needs_person(f"The evacuation cannot be ended until this error is fixed: {error}")
            return Report(evacuations.facts_of(lost), reason, about_live=True)

    def _of_resize(self, near: Neighbours, move: Move, *, locked_by_us: bool) -> Cure[MoveWrites] | Report | None:
        server = near.server
        if not move.open:
            return confirming.only_unlock(move)
        if not locked_by_us and resizes.is_healthy(server, move, near.history):
            return None
        return resizes.of_overtaken(server, move, near.history, near.extra) or resizes.decide(
            reading.stalled(near, move, is_subject=self.is_subject(server)), locked_by_us=locked_by_us
        )

    def _of_move(self, near: Neighbours, move: Move) -> Cure[MoveWrites] | Report | None:
        signs = near.signs if move.status in FAILED else Signs()
        found = leftovers.of_move(move, near.whereabouts, signs, near.extra)
        if isinstance(found, Facts):
            return rollback.decide(reading.records(near, move), found)
        if not (isinstance(found, Report) and found.facts.kind == LOST_GUEST):
            return found
        server, located = near.server, near.located()
        facts = leftovers.facts_of(move).adding(f"The guest never left: it is {located.shown}.")
        if leftovers.left_only_a_claim(move, near.whereabouts, signs, located):
            rest = rollback.only_allocation(reading.records(near, move), facts)
            return replace(rest, despite=Despite.DOUBT, located=located) if rest else found
        if not (early := leftovers.as_not_begun(server, move, located)):
            retired = [name.strip() for name in self.options[RETIRED_HOSTS.name] or ()]
            return leftovers.without_a_guest(server, move, located, near.extra, retired) or found
        cure = rollback.decide(reading.records(near, move)._replace(server=early[0], move=early[1]), facts)
        if isinstance(cure, Report):
            return cure
        # The status first, so that a later run needs no lists to finish the rollback.
        writes = cure.writes._replace(first={"migrations": [ending(move, "preparing")]})
        return replace(cure, writes=writes, despite=Despite.DOUBT, located=located)

    def stages(self, near: Neighbours, writes: MoveWrites) -> Sequence[Stage]:
        if writes.confirm:
            return confirm_stages.stages(near, writes.confirm)
        first = [near.editing(writes.first, "Nothing was changed.")] if writes.first else []
        later = bindings.stages(near, writes.ports)
        if writes.claims:
            later.append(claims.stage(near, writes.claims))
        if writes.spec:
            later.append(near.swapping(writes.spec, "The request spec still has the new flavor."))
        if writes.last:
            later.append(near.editing(writes.last, "The migration is not marked as ended yet."))
        told = (stage._replace(unfinished=f"{writes.about_reboot} {stage.unfinished}".lstrip()) for stage in later)
        return [*first, *disk_writes.stages(near, writes.disks), *told]
