"""Finds and removes the Placement allocations of deleted servers and of migrations that have ended."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from ..._base.reasons import Code, Reason, needs_person
from ..._base.result import shortened
from ..._base.values import chunks
from ..._cloud.placement import Consumer
from ..._engine.compute_nodes import Providers
from ..._engine.fix import Fix, remote_fix
from ..._engine.named_hosts import foreign_host, guest_on
from ..._engine.nova_sweep import ServerSweep
from ..._engine.subject import SERVER
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Facts, Removal, Repair, Report, Verdict, report, with_names
from ..._nova.census import ALIVE, UNKNOWN, CellRow, Instance
from ..._nova.history import ENDED_MIGRATIONS, busy_with, lookup, mid_resize
from ..._nova.migrations import ARRIVED
from . import advice as misplaced
from . import needs

_REMOVE = Action(
    "remove_allocation", destroys=False, undo_note="The allocation was deleted. The journal has its amounts."
)
_NOVAS_TYPES = (None, "unknown", "INSTANCE", "MIGRATION")
_ZUN = "container"  # Zun's consumers have no type, and they use Nova's resource providers
_MAX_NOTES = 100


class AllocationCleanup(ServerSweep):
    step = Step(
        "allocations",
        module="nova_allocation_cleanup",
        title="Remove leaked allocations",
        actions=(_REMOVE,),
        kinds=("leaked_allocation", "migration_allocation", "misplaced_allocation"),
        cloud=True,
        lists=("providers",),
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
        for cell in () if owners else self.deployment.cells:
            if cell.schema.has("migrations", "uuid"):
                owners.update(lookup(cell, "migrations", "uuid", "instance_uuid", others, shadow=True))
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
        if instance.state in ALIVE and (mid_resize(instance) or busy_with(instance)):
            return None
        consumer = self.cloud.placement.consumer(candidate.resource)
        if not consumer:
            return None
        nodes = sorted(self._providers.nodes_of(consumer.resources))
        return with_names(self._verdict(instance, consumer), hosts=nodes)

    def _verdict(self, instance: Instance, consumer: Consumer) -> Verdict | None:
        of_migration = consumer.uuid != instance.uuid
        if instance.state in ALIVE and instance.row:
            return (self._of_migration if of_migration else self._left_behind)(instance.row, instance.uuid, consumer)
        nodes = self._providers.nodes_of(consumer.resources)
        holder = "a migration of a server" if of_migration else "a server"
        facts = self._facts(
            consumer,
            f"The allocation belongs to {holder} whose state is {instance.state}. No other server can use these "
            "resources.",
        )
        if instance.state == UNKNOWN and not (of_migration or instance.mapping):
            if not self._could_be_novas(consumer):
                return None
            unproven = [name for name, root in nodes.items() if root not in self._providers.ours]
            if foreign := foreign_host(self.context, instance, unproven):
                advice = f"{foreign} If you know that the server no longer exists, run: {_delete_command(consumer)}"
                return Report(facts, needs_person(advice), about_live=False)
        return Removal(
            facts,
            _REMOVE,
            self._removal(consumer),
            self.gone_from_api(instance),
            obstacle=guest_on(
                self.context, instance, in_use=() if of_migration and instance.row else nodes, spare=nodes
            ),
            counted=True,
            needed_by_guest=True,
            proven=False,
        )

    def _not_ended(self, uuid: str, migration: str) -> str | None:
        if self.cloud.nova.migration_status(uuid, migration) in ENDED_MIGRATIONS:
            return None
        return (
            "Nova's databases say that the migration has ended, but Nova's API does not agree. So the allocation is "
            "not removed. Check the migration's status, and run again."
        )

    def _could_be_novas(self, consumer: Consumer) -> bool:
        kind = consumer.body.get("consumer_type")
        # Nova always allocates from the compute node's own provider. Other services use only its child providers.
        on_node = any(provider in self._providers.nodes for provider in consumer.resources)
        return on_node and kind in _NOVAS_TYPES and (kind in _NOVAS_TYPES[2:] or _ZUN not in self.cloud.service_types)

    def _of_migration(self, row: CellRow, uuid: str, consumer: Consumer) -> Verdict | None:
        found = row.cell.db.rows(
            "SELECT status, source_compute, COALESCE(updated_at, created_at) FROM migrations WHERE uuid = %s",
            [consumer.uuid],
        )
        if not found:
            return None
        status, source, changed = found[0]
        own = self.cloud.placement.consumer(uuid)
        own_nodes = self._providers.nodes_of(own.resources if own else ())
        danger = misplaced.lost_guest(row, uuid, own_nodes)
        if not danger and row.node in self._providers.nodes_of(consumer.resources).keys() - own_nodes.keys():
            heal = misplaced.heal_command(uuid)
            danger = (
                "This allocation is all that reserves resources on the node where the server runs. Without it, the "
                "scheduler could overbook that node, so it is not removed. First give the server its own allocation: "
                f"{heal}"
            )
        if not danger and own and row.node in self._providers.nodes_of(consumer.resources):
            danger = _may_be_the_right_one(row, uuid, status, own, consumer)
        if status not in ENDED_MIGRATIONS:
            evidence = (
                f"The allocation belongs to a migration that is still marked {status}, although the server is idle."
            )
            advice = (
                "The migration was abandoned, and its allocation keeps resources from other servers. Check where the "
                f"guest is. If the guest is only on {row.host}, run: {_delete_command(consumer)}"
            )
            return report("migration_allocation", evidence, needs_person(danger or advice), changed)
        obstacle = Reason(Code.NEEDS_PERSON, danger) if danger else None
        if not obstacle and self.context.hold_down_hosts and (source or "").lower() in self.census.hosts(row.cell).down:
            why = (
                f"The source host {source} is down, so the guest may still be running there. The allocation is not "
                "removed. Bring that host back, and run again."
            )
            obstacle = Reason(Code.GUEST_MAY_RUN, why)
        if not obstacle and self.context.hold_down_hosts and (silence := self.census.hypervisors.silence(source)):
            obstacle = Reason(
                Code.GUEST_MAY_RUN,
                "The allocation is not removed, because a copy of the guest may still be on the source host. "
                f"{silence}",
            )
        copies = self.census.hypervisors.elsewhere(uuid, row.host)
        if not obstacle and (copy := next((one for one in copies if one.guest["active"]), None)):
            obstacle = Reason(
                Code.GUEST_EXISTS,
                f"The server has a guest that is {copy}, which is not the host that Nova names. This allocation may "
                "reserve resources for that guest, so it is not removed. Deal with that guest first, and run again.",
            )
        facts = self._facts(
            consumer,
            f"The allocation belongs to a migration that has ended ({status}). No other server can use these "
            "resources.",
        )
        return Repair(
            facts._replace(kind="migration_allocation", since=changed),
            _REMOVE,
            self._removal(consumer),
            partial(self._not_ended, uuid, consumer.uuid),
            obstacle,
            counted=True,
        )

    def _left_behind(self, row: CellRow, uuid: str, consumer: Consumer) -> Verdict | None:
        nodes = self._providers.nodes_of(consumer.resources)
        left = sorted(name for name in nodes if name != row.node)
        if not left:
            return None
        evidence = (
            f"Nova says that the server is on {row.node or 'no host'}. But the server has an allocation on "
            f"{', '.join(left)}."
        )
        return report(
            "misplaced_allocation", evidence, needs_person(misplaced.advice(row, uuid, nodes)), consumer.modified
        )

    def _removal(self, consumer: Consumer) -> Fix:
        return remote_fix({"consumer": consumer.uuid, **consumer.body}, partial(self.cloud.placement.remove, consumer))

    def _facts(self, consumer: Consumer, evidence: str) -> Facts:
        resources: Counter[str] = Counter()
        for amounts in consumer.resources.values():
            resources.update(amounts)
        return Facts(
            "leaked_allocation",
            evidence,
            since=consumer.modified,
            project_id=consumer.body["project_id"],
            details={
                "consumer": consumer.uuid,
                "resources": dict(resources),
                "nodes": sorted(self._providers.nodes_of(consumer.resources)),
            },
        )


def _may_be_the_right_one(row: CellRow, uuid: str, status: str, own: Consumer, held: Consumer) -> str | None:
    """Return advice if the migration's allocation, and not the server's own on the same node, may be the right one."""
    if needs.without_bandwidth(own.resources) == needs.without_bandwidth(held.resources):
        return None
    shape = needs.shapes(row.cell, [uuid]).get(uuid)
    own_fits, held_fits = (needs.fits(one.resources, shape) for one in (own, held))
    if held_fits is False or (own_fits is not False and status in ARRIVED):
        return None
    why = "This allocation may be the right one for the server, and the server's own differs from it. So it stays."
    if own_fits is False:
        return f"{why} Step allocation_repair, or the module nova_allocation_repair, gives it back to the server."
    return (
        f"{why} Both suit the flavor, so check which providers the guest really uses. If the server's own allocation "
        f"is right, run: {_delete_command(held)}"
    )


def _delete_command(consumer: Consumer) -> str:
    return f"openstack resource provider allocation delete {consumer.uuid}"
