"""Cleans up after live servers' migrations that never ended or failed late, and deletes inactive port bindings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from ..._base.host_names import is_host
from ..._base.times import now
from ..._cloud.placement import resources_of
from ..._cloud.ports import HOST, server_of
from ..._cloud.service import CloudError
from ..._db.deployment import Cell
from ..._engine.fix import Stage
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Facts, Report
from ..._nova.activity import ABANDONED_AFTER
from ..._nova.evacuations import lost_evacuations, lost_evacuations_of
from ..._nova.history import select_moves
from ..._nova.instance import Instance
from ..._nova.migrations import ARRIVED, ENDED_MIGRATIONS, FAILED, RUNNING, Move, Moves
from ..allocations import reading
from ..allocations import writes as claims
from ..live.block_devices import BlockDevice
from ..live.neighbours import Neighbours
from ..live.rules import ASK_TO_REPAIR, REPAIR_LIVE, Cure
from ..live.server import Edit, Server
from ..live.server_rows import edit_rows
from ..live.sweep import LiveSweep
from ..live.whereabouts import Signs
from ..volumes import writes as disk_writes
from . import bindings, leftovers, rollback
from .leftovers import CLOSE, DELETE_BINDING, ROLL_BACK, MoveWrites
from .rollback import Rollback, RollbackDisk


class MigrationCleanup(LiveSweep[MoveWrites]):
    step = Step(
        "migrations",
        module="nova_migration_cleanup",
        title="Clean up after unfinished migrations of live servers",
        actions=(ROLL_BACK, CLOSE, DELETE_BINDING),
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
        for uuid, (provider, held) in listed.items():
            if uuid == provider.root:
                for consumer in held.keys() & places.keys():
                    nodes[consumer].add(provider.name)
        ports = ((owner, port) for port in self.services.ports() if (owner := server_of(port) or "") in places)
        elsewhere = {uuid for uuid, port in ports if port.get(HOST) and not is_host(port[HOST], places[uuid][0])}
        return elsewhere | {uuid for uuid, (_host, node) in places.items() if nodes[uuid] != set(filter(None, [node]))}

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure[MoveWrites] | Report | None:
        server = near.server
        if lost := next((one for one in server.lost_evacuations if one.name == candidate.resource), None):
            return leftovers.of_lost_evacuation(server, lost, has_subject=bool(self.reach))
        if server.task:  # the step stuck_servers reports this server
            return None
        if move := next((move for move in server.moves.all if move.name == candidate.resource), None):
            found = leftovers.of_move(move, near.whereabouts, near.signs if move.status in FAILED else Signs())
            return rollback.decide(self._rollback(near, move), found) if isinstance(found, Facts) else found
        if not (port := next((port for port in near.ports if port["id"] == candidate.resource), None)):
            return None
        return leftovers.of_port(bindings.read_port(near, port), near.whereabouts, near.signs, self.cloud.neutron.curl)

    def _rollback(self, near: Neighbours, move: Move) -> Rollback:
        server, cloud, cell = near.server, self.cloud, near.server.cell
        owner = cell.schema.as_in("instances", "uuid", "m.instance_uuid")
        ahead = (
            f"SELECT 1 FROM migrations m JOIN instances i ON i.uuid = {owner} WHERE m.source_compute = %s "
            f"AND m.status IN {('preparing', *RUNNING)} AND m.deleted = 0 AND i.deleted = 0 "
            "AND (i.task_state = 'migrating' OR m.updated_at > %s)"
        )
        extra = cell.db.rows("SELECT id, migration_context FROM instance_extra WHERE instance_uuid = %s", [server.uuid])
        node = reading.own_node(near)
        tree = cloud.placement.providers(in_tree=node) if node else {}
        return Rollback(
            server,
            move,
            cloud.neutron.curl,
            cloud.cinder.endpoint if near.devices else "",
            near.devices,
            [self._disk(near, device) for device in near.devices if device.attachment_id],
            [bindings.read_port(near, port) for port in near.ports],
            near.consumer,
            cloud.placement.consumer(move.uuid) if move.uuid else None,
            node,
            [one for one in resources_of(near.consumer) if one not in tree and reading.node_of(near, one)],
            next(((id_, context) for id_, context in extra if context), None),
            bool(cell.db.rows(ahead, [move.source, now() - ABANDONED_AFTER])),
        )

    def _disk(self, near: Neighbours, device: BlockDevice) -> RollbackDisk:
        volume, cinder = near.volume(device.volume_id), self.cloud.cinder
        if not (volume.body and volume.own[1:]):
            return RollbackDisk(device, volume)
        return RollbackDisk(device, volume, cinder.connections(volume.id), cinder.backend_down(volume.body))

    def stages(self, near: Neighbours, writes: MoveWrites) -> Sequence[Stage]:
        server, later = near.server, bindings.stages(near, writes.ports)
        if writes.claims:
            later.append(claims.stage(near, writes.claims))
        if writes.context:
            drop = partial(edit_rows, server, "instance_extra", [writes.context])
            later.append(Stage(drop, "The server still has the migration's context."))
        if move := writes.close:
            ended = Edit(
                move.id, {"status": move.status}, {"status": "error", "updated_at": now().replace(microsecond=0)}
            )
            later.append(
                Stage(
                    partial(edit_rows, server, "migrations", [ended]), f"The migration is still marked {move.status}."
                )
            )
        told = (stage._replace(unfinished=f"{writes.about_reboot} {stage.unfinished}".lstrip()) for stage in later)
        return [*disk_writes.stages(near, writes.disks), *told]
