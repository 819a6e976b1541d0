"""Cleans up after live servers' migrations that never ended or failed late, and deletes inactive port bindings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from ..._base.host_names import is_host
from ..._base.reasons import needs_person
from ..._base.times import now
from ..._cloud.neutron import HOST, server_of
from ..._cloud.service import CloudError
from ..._db.deployment import Cell
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import ANY_AGE, Action, Facts, Report
from ..._nova.census import Instance
from ..._nova.evacuations import LostEvacuation, how_to_end, lost_evacuations, lost_evacuations_of
from ..._nova.history import ENDED_MIGRATIONS
from ..._nova.migrations import ARRIVED, EVACUATION, FAILED, Move, Moves, select_moves
from ..live import whereabouts
from ..live.neighbours import Neighbours
from ..live.server import Server
from ..live.sweep import ASK_TO_REPAIR, REPAIR_LIVE, Cure, LiveSweep
from . import bindings
from .rollback import ROLL_BACK, closing, roll_back

_CLOSE = Action("close_migration", destroys=False, undo_note=None)
_UNBIND = Action("delete_binding", destroys=False, undo_note=None)
_LOST_GUEST = "lost_guest"
_EVACUATION_TAKES = timedelta(minutes=10)


class MigrationCleanup(LiveSweep):
    step = Step(
        "migrations",
        module="nova_migration_cleanup",
        title="Clean up after unfinished migrations of live servers",
        actions=(ROLL_BACK, _CLOSE, _UNBIND),
        kinds=("abandoned_migration", "lost_evacuation", "lost_guest", "spare_binding"),
        cloud=True,
        lists=("providers", "ports", "spare_bindings"),
        options=(REPAIR_LIVE,),
        request=ASK_TO_REPAIR,
    )

    def waits_for_rollback(self, server: Server) -> bool:
        return False

    def leaves(self, instance: Instance, server: Server) -> bool:
        return not server.lost_evacuations and super().leaves(instance, server)

    def find(self) -> Iterator[Candidate]:
        if self.reach:
            servers = self.services.servers_in_reach(self.step.lists)
            lost = [one for cell in self.deployment.cells for one in lost_evacuations_of(cell, *servers)]
        else:
            lost = self.services.shared("evacuations", partial(lost_evacuations, self.deployment))
        yield from (Candidate(one.server, one.name) for one in lost)
        try:
            yield from self._others()
        except CloudError as error:
            if not lost:
                raise
            # The warning needs only the databases, and is needed most during an outage.
            self.results.update(complete=False, not_checked=str(error))
            self.warnings.append(f"Step {self.step.name} has checked only the evacuations. {error}")

    def _others(self) -> Iterator[Candidate]:
        for cell in self.deployment.cells:
            yield from self._moves_in(cell)
            yield from self._arrivals_elsewhere(cell)
        for port in self.services.spare_bindings():
            if uuid := server_of(port):
                yield Candidate(uuid, port["id"])

    def _moves_in(self, cell: Cell) -> Iterator[Candidate]:
        tidy = tuple(status for status in ENDED_MIGRATIONS if status not in FAILED)
        owner = cell.schema.as_in("migrations", "instance_uuid", "instances.uuid")
        untidy = f"EXISTS (SELECT 1 FROM migrations m WHERE m.instance_uuid = {owner} AND m.status NOT IN {tidy})"
        places = {
            uuid: place for uuid, *place in self.live_rows(cell, "host, node", f"task_state IS NULL AND {untidy}")
        }
        history = defaultdict(list)
        for move in sorted(Move(*row) for row in cell.db.rows_for(f"{select_moves(cell)} instance_uuid IN %s", places)):
            history[move.server].append(move)
        failed = {uuid: moves for uuid, some in history.items() if (moves := Moves(tuple(some)).failed)}
        yield from (Candidate(uuid, move.name) for uuid, some in history.items() for move in some if move.open)
        for uuid in self._not_in_place({uuid: places[uuid] for uuid in failed}):
            yield from (Candidate(uuid, move.name) for move in failed[uuid])

    def _arrivals_elsewhere(self, cell: Cell) -> Iterator[Candidate]:
        owner = cell.schema.as_in("migrations", "instance_uuid", "instances.uuid")
        host = cell.schema.as_in("migrations", "dest_compute", "instances.host")
        odd = (
            f"(SELECT dest_compute <> {host} AND NOT COALESCE(instances.launched_at > m.updated_at, FALSE) FROM "
            f"migrations m WHERE m.instance_uuid = {owner} AND m.status IN {ARRIVED} ORDER BY m.id DESC LIMIT 1)"
        )
        servers = [row[0] for row in self.live_rows(cell, "host", f"task_state IS NULL AND {odd}")]
        arrivals = cell.db.rows_for(f"{select_moves(cell)} status IN {ARRIVED} AND instance_uuid IN %s", servers)
        last = {move.server: move for move in sorted(Move(*row) for row in arrivals)}
        return (Candidate(uuid, move.name) for uuid, move in last.items())

    def _not_in_place(self, places: dict[str, list[str | None]]) -> set[str]:
        """Return the servers whose ports or allocation are not on their own host.

        Nova rolls most failed migrations back correctly, and those servers are left out.
        """
        if not places:
            return set()
        listed, nodes = self.services.providers(), defaultdict(set)
        for uuid, (provider, claims) in listed.items():
            if uuid == provider.root:
                for consumer in claims.keys() & places.keys():
                    nodes[consumer].add(provider.name)
        ports = ((owner, port) for port in self.services.ports() if (owner := server_of(port) or "") in places)
        elsewhere = {uuid for uuid, port in ports if port.get(HOST) and not is_host(port[HOST], places[uuid][0])}
        return elsewhere | {uuid for uuid, (_host, node) in places.items() if nodes[uuid] != set(filter(None, [node]))}

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure | Report | None:
        if lost := next((one for one in near.server.lost_evacuations if one.name == candidate.resource), None):
            return self._lost_evacuation(near.server, lost)
        if near.server.task:  # the step stuck_servers reports this server
            return None
        move = next((move for move in near.server.moves.all if move.name == candidate.resource), None)
        return self._of_move(near, move) if move else self._of_port(near, candidate.resource)

    def _lost_evacuation(self, server: Server, lost: LostEvacuation) -> Report:
        # This cannot wait for the minimum age, because the operator is about to start that host.
        just_begun = server.task and lost.changed and now() - lost.changed < _EVACUATION_TAKES and not self.reach
        facts = Facts(
            "lost_evacuation",
            f"An evacuation from {lost.source} is marked {lost.status}, but Nova says that the server is on that host.",
            lost.changed if just_begun else ANY_AGE,
            details={"migration": lost.name, "status": lost.status, "source": lost.source},
            urgent=True,
        )
        return Report(facts, needs_person(how_to_end(server.lost_evacuations)), about_live=True)

    def _of_move(self, near: Neighbours, move: Move) -> Cure | Report | None:
        server = near.server
        details = {
            "migration": move.name,
            "status": move.status,
            "source": move.source,
            "destination": move.destination,
        }
        what = f"The server's {move.type or 'migration'} from {move.source} to {move.destination or 'another host'}"
        facts = Facts("abandoned_migration", f"{what} is still marked {move.status}.", move.changed, details=details)
        if move.type == EVACUATION and move.open and move not in server.moves.unsettled:
            return None  # the source host reads this row when it comes back, and then destroys its copy of the guest
        if move.status in ARRIVED:
            evidence = f"{what} is {move.status}, but Nova says that the server is on {server.host}."
            lost = whereabouts.ended_elsewhere(near) == move
            return self._lost(near, facts._replace(kind=_LOST_GUEST, evidence=evidence)) if lost else None
        if not move.open:
            failure = whereabouts.failed_late(near)
            facts = facts._replace(
                kind=_LOST_GUEST, evidence=f"{what} failed, perhaps after the guest had already left the source host."
            )
            return self._lost(near, facts) if failure and failure[0] == move else None
        if move in server.moves.unsettled:
            return self._lost(near, facts._replace(kind=_LOST_GUEST))
        if move in server.moves.abandoned(server.host):
            evidence = (
                f"{facts.evidence} Nova has abandoned the migration, and the guest never left the source host. The "
                "next live migration will fail, and a reboot can disconnect the guest from its volumes. The "
                "destination may keep a folder for the server. Unless the hosts share storage, remove that folder on "
                "the destination, or the next migration fails with DestinationDiskExists."
            )
            return roll_back(near, move, facts._replace(evidence=evidence, urgent=bool(near.devices)))
        evidence = (
            f"{facts.evidence} The server has moved since then, but both hosts still count this migration as in "
            "progress."
        )
        stages = [closing(server, move)]
        return Cure(
            facts._replace(evidence=evidence), _CLOSE, "mark the migration as failed", {"migration": details}, stages
        )

    def _lost(self, near: Neighbours, facts: Facts) -> Report | None:
        advice = whereabouts.doubt(near)
        return Report(facts._replace(urgent=True), needs_person(advice), about_live=True) if advice else None

    def _of_port(self, near: Neighbours, port_id: str) -> Cure | Report | None:
        server = near.server
        port = next((port for port in near.ports if port["id"] == port_id), None)
        # If a migration has its own finding, that finding also covers the port bindings.
        if not port or server.moves.abandoned(server.host) or server.moves.unsettled or whereabouts.failed_late(near):
            return None
        left = bindings.Leftover.of(near, port)
        if not left.spare:
            return None
        hosts = ", ".join(left.spare)
        facts = Facts(
            "spare_binding",
            f"Port {port_id} has an inactive binding on {hosts}. Every live migration of the server to a host with "
            "such a binding fails.",
            server.quiet_since,
            details={"inactive_bindings": left.spare},
            port=port["name"],
        )
        if not left.active:
            return Report(
                facts, needs_person(whereabouts.doubt(near) or bindings.no_active_binding(near, left)), about_live=True
            )
        return Cure(
            facts, _UNBIND, "delete the inactive port binding", {"port": left.shown()}, bindings.stages(near, [left])
        )
