"""Finds and removes the Placement allocations of deleted servers and of migrations that have ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from ..._base.result import shortened
from ..._base.values import chunks
from ..._cloud.placement import Consumer
from ..._engine.compute_nodes import Providers
from ..._engine.fix import Fix, remote_fix
from ..._engine.named_hosts import foreign_host, guest_on
from ..._engine.nova_sweep import WORKERS, ServerSweep
from ..._engine.subject import SERVER
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Decision, Repair, Report, Verdict, with_names
from ..._nova.activity import mid_resize
from ..._nova.history import activity_of, lookup
from ..._nova.instance import Instance
from ..._nova.migrations import ENDED_MIGRATIONS
from ..live.neighbours import Neighbours
from ..live.server_rows import read_server
from . import leaks, reading
from .leaks import REMOVE_ALLOCATION, LeakedAllocation, MoveAllocation

_MAX_NOTES = 100


class AllocationCleanup(ServerSweep):
    step = Step(
        "allocations",
        module="nova_allocation_cleanup",
        title="Remove leaked allocations",
        actions=(REMOVE_ALLOCATION,),
        kinds=("leaked_allocation", "migration_allocation", "misplaced_allocation"),
        cloud=True,
        lists=("providers",),
        options=(WORKERS,),
        after_repairs=True,
    )
    needs_history = True

    @property
    def _providers(self) -> Providers:
        return Providers(*self.notes["providers"])

    def find(self) -> Iterator[Candidate]:
        listed = self.services.providers()
        self.notes["providers"] = providers = Providers.read(self.deployment, self.services)
        self._hold_removed_nodes()
        claims = defaultdict(list)
        for provider, one in listed.items():
            for consumer in one.claims:
                claims[consumer].append(provider)
        others = set()
        for consumers in chunks(claims, 1000):
            live = self.census.live(consumers)
            others.update(set(consumers) - live.keys())
            for uuid, instance in live.items():
                if instance.row and providers.nodes_of(claims[uuid]).keys() - {instance.row.node}:
                    yield Candidate(uuid, uuid)
        owners: dict[str, str] = {}
        # The list then has only the allocations of this server and of its migrations.
        if self.reach and self.reach.subject.type == SERVER:
            owners = dict.fromkeys(others, self.reach.subject.id)
        else:
            cells = (cell for cell in self.deployment.cells if cell.schema.has("migrations", "uuid"))
            read = partial(
                lookup, table="migrations", column="uuid", columns="instance_uuid", wanted=others, shadow=True
            )
            owners.update(self.deployment.gather(read, cells))
        yield from (Candidate((owners.get(consumer) or consumer).lower(), consumer) for consumer in sorted(others))

    def _hold_removed_nodes(self) -> None:
        self.results["held_compute_nodes"] = removed = self._providers.removed
        notes = [
            f"Placement still has the resource provider of the deleted compute node {self._providers.nodes[uuid]}. A "
            "new host with that name cannot register while the provider exists. The role keeps the node's database "
            "row as proof that the provider belonged to this Nova. If that host was removed or reinstalled, run: "
            f"openstack resource provider delete {uuid}"
            for uuid in removed
            if "host_cleanup" not in self.services.steps  # that step reports each provider itself
        ]
        self.warnings += shortened(notes, _MAX_NOTES)

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        if instance.alive and (mid_resize(instance) or activity_of(instance).busy_with):
            return None
        if not (consumer := self.cloud.placement.consumer(candidate.resource)):
            return None
        verdict = (self._of_live if instance.alive else self._of_dead)(instance, consumer)
        return with_names(verdict, hosts=sorted(self._providers.nodes_of(consumer.resources)))

    def _of_dead(self, instance: Instance, consumer: Consumer) -> Verdict | None:
        nodes = self._providers.nodes_of(consumer.resources)
        unproven = [name for name, root in nodes.items() if root not in self._providers.ours]
        in_use = () if consumer.uuid != instance.uuid and instance.row else nodes
        leak = LeakedAllocation(
            instance,
            consumer,
            self._providers,
            "container" in self.cloud.service_types,
            foreign_host(self.context, instance, unproven),
            guest_on(self.context, instance, in_use, spare=nodes),
        )
        if not isinstance(found := leaks.of_dead_server(leak), Decision):
            return found
        return self.removal(found, instance, self._removal(consumer), list(consumer.resources), needed_by_guest=True)

    def _of_live(self, instance: Instance, consumer: Consumer) -> Verdict | None:
        if not (server := instance.row and read_server(instance.uuid, instance.row)):
            return None
        near = Neighbours(self.context, server)
        if consumer.uuid != server.uuid:
            return self._of_migration(near, consumer)
        left = sorted(self._providers.nodes_of(consumer.resources).keys() - {server.state.node})
        source = reading.awaited_source(server.cell, server.uuid, left)
        return leaks.left_behind(near.whereabouts, consumer, self._providers, source)

    def _of_migration(self, near: Neighbours, consumer: Consumer) -> Verdict | None:
        server = near.server
        select = "SELECT status, source_compute, COALESCE(updated_at, created_at) FROM migrations WHERE uuid = %s"
        if not (rows := server.cell.db.rows(select, [consumer.uuid])):
            return None
        status, source, changed = rows[0]
        move = MoveAllocation(
            near.whereabouts,
            consumer,
            self._providers,
            status,
            source,
            changed,
            near.consumer,
            reading.shapes(server.cell, [server.uuid]).get(server.uuid),
            (source or "").lower() in near.hosts.down,
        )
        if isinstance(found := leaks.of_migration(move, hold_down_hosts=self.context.hold_down_hosts), Report):
            return found
        witness = partial(self._not_ended, server.uuid, consumer.uuid)
        return Repair(found.facts, found.action, self._removal(consumer), witness, found.obstacle, counted=True)

    def _not_ended(self, uuid: str, migration: str) -> str | None:
        if self.cloud.nova.migration_status(uuid, migration) in ENDED_MIGRATIONS:
            return None
        return (
            "Nova's databases say that the migration has ended, but Nova's API does not agree. So the allocation is "
            "not removed. Check the migration's status, and run again."
        )

    def _removal(self, consumer: Consumer) -> Fix:
        return remote_fix({"consumer": consumer.uuid, **consumer.body}, partial(self.cloud.placement.remove, consumer))
