"""Placement allocations of dead servers and ended migrations."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from .._base.values import chunks
from .._census import ALIVE, LIVE, UNKNOWN, Instance
from .._cloud.placement import Consumer
from .history import ENDED_MIGRATIONS, busy_with, lookup
from .sweep import REPORT, Candidate, Context, Sweep, Verdict, remote_fix

_NOVAS_TYPES = (None, "unknown", "INSTANCE", "MIGRATION")
_ZUN = "container"  # its consumers have no type and share Nova's providers


class AllocationCleanup(Sweep):
    kind = "leaked_allocation"
    actions = ("remove_allocation",)
    needs_history = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._nodes: dict[str, str] = {}  # each provider's compute node, by name
        self._node_roots: set[str] = set()

    def find(self) -> Iterator[Candidate]:
        roots = self.cloud.placement.provider_roots()
        names: dict[str, str] = {}
        for cell in self.deployment.cells:
            for table in ("shadow_compute_nodes", "compute_nodes"):
                names.update(cell.db.rows(f"SELECT uuid, hypervisor_hostname FROM {table}"))
        self._nodes = {provider: names[root] for provider, root in roots.items() if root in names}
        self._node_roots = set(names)
        nodes_of: dict[str, set[str]] = defaultdict(set)
        for provider in roots:
            for consumer in self.cloud.placement.consumers_of(provider):
                nodes_of[consumer.lower()].update([self._nodes[provider]] if provider in self._nodes else [])
        others = set()
        for consumers in chunks(nodes_of, 1000):
            live = self.census.live(consumers)
            others.update(set(consumers) - live.keys())
            yield from (Candidate(uuid, uuid) for uuid, instance in live.items() if nodes_of[uuid] - {_node(instance)})
        owners: dict[str, str] = {}
        for cell in self.deployment.cells:
            if cell.schema.has("migrations", "uuid"):
                owners.update(lookup(cell, "migrations", "uuid", "instance_uuid", others, shadow=True))
        yield from (Candidate((owners.get(consumer) or consumer).lower(), consumer) for consumer in sorted(others))

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        of_migration = candidate.resource != instance.uuid
        if instance.state in ALIVE and busy_with(instance):
            return None
        consumer = self.cloud.placement.consumer(candidate.resource)
        if not consumer:
            return None
        if instance.state == LIVE:
            return (
                self._of_ended_migration(instance, consumer) if of_migration else self._left_behind(instance, consumer)
            )
        if instance.state == UNKNOWN and not (of_migration or instance.mapping or self._could_be_novas(consumer)):
            return None
        holder = "a migration of a server" if of_migration else "a server"
        return self._removal(consumer, f"It is held for {holder} whose state is {instance.state}.")

    def witness(self, instance: Instance, verdict: Verdict) -> str | None:
        if not verdict.about_live:
            return super().witness(instance, verdict)
        migration = (verdict.details or {})["consumer"]
        if self.cloud.nova.migration_status(instance.uuid, migration) in ENDED_MIGRATIONS:
            return None
        return "Nova's databases say that the migration has ended, but its API does not."

    def _could_be_novas(self, consumer: Consumer) -> bool:
        kind = consumer.body.get("consumer_type")
        # Nova always claims from the node itself; other services' agents claim only from its children.
        on_node = any(provider in self._node_roots for provider in consumer.resources)
        return on_node and kind in _NOVAS_TYPES and (kind in _NOVAS_TYPES[2:] or _ZUN not in self.cloud.service_types)

    def _of_ended_migration(self, instance: Instance, consumer: Consumer) -> Verdict | None:
        cell = instance.live_cells[0]
        found = cell.db.rows(
            "SELECT status, source_compute, COALESCE(updated_at, created_at) FROM migrations WHERE uuid = %s",
            [consumer.uuid],
        )
        if not found or found[0][0] not in ENDED_MIGRATIONS:
            return None
        status, source, ended = found[0]
        own, node = self.cloud.placement.consumer(instance.uuid), _node(instance)
        obstacle = None
        if node in self._nodes_of(consumer) and not (own and node in self._nodes_of(own)):
            obstacle = "It is all that reserves the node where the server runs. Mend the server's own allocation first."
        elif self.context.hold_down_hosts and (source or "").lower() in self.census.down_hosts(cell):
            obstacle = f"The source host {source} is down, so the guest may still run there."
        verdict = self._removal(consumer, f"It is held for a migration that has ended ({status}).")
        return verdict._replace(kind="migration_allocation", since=ended, obstacle=obstacle, about_live=True)

    def _left_behind(self, instance: Instance, consumer: Consumer) -> Verdict | None:
        left = sorted(self._nodes_of(consumer) - {_node(instance)})
        if not left:
            return None
        return Verdict(
            "misplaced_allocation",
            REPORT,
            f"The server is on {_node(instance) or 'no host'} and still has an allocation on {', '.join(left)}.",
            since=consumer.modified,
            obstacle="The server is alive, so nothing is changed. An evacuated host frees it on its return.",
            about_live=True,
        )

    def _removal(self, consumer: Consumer, evidence: str) -> Verdict:
        resources: Counter[str] = Counter()
        for amounts in consumer.resources.values():
            resources.update(amounts)
        return Verdict(
            self.kind,
            self.actions[0],
            evidence,
            remote_fix({"consumer": consumer.uuid, **consumer.body}, partial(self.cloud.placement.remove, consumer)),
            since=consumer.modified,
            project_id=consumer.body["project_id"],
            needed_by_guest=True,
            details={
                "consumer": consumer.uuid,
                "resources": dict(resources),
                "nodes": sorted(self._nodes_of(consumer)),
            },
        )

    def _nodes_of(self, consumer: Consumer) -> set[str]:
        return {self._nodes[provider] for provider in consumer.resources if provider in self._nodes}


def _node(instance: Instance) -> str | None:
    return instance.row.node if instance.row else None
