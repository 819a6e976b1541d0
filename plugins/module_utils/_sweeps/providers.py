"""Which of Placement's providers are compute nodes, and which of those are this Nova's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .._cloud.placement import Placement
from .._db.deployment import Deployment

_COMPUTE_CLASSES = {"VCPU", "PCPU", "MEMORY_MB"}


@dataclass(frozen=True)
class Providers:
    nodes: dict[str, str]
    """The name of each compute node, by its provider's UUID. Once its row is purged, only what it offers shows it."""
    ours: set[str]
    """Those that some cell has a row for."""
    removed: set[str]
    """Those of ours that have only deleted rows."""
    roots: dict[str, str]
    claims: dict[str, set[str]]
    """Each consumer's providers."""

    @classmethod
    def read(cls, deployment: Deployment, placement: Placement) -> Providers:
        providers = placement.providers()
        names: dict[str, str] = {}
        live = set()
        for cell in deployment.cells:
            # The main table first, so that an archive meanwhile hides nothing.
            for table in ("compute_nodes", "shadow_compute_nodes"):
                for uuid, name, deleted in cell.db.rows(f"SELECT uuid, hypervisor_hostname, deleted FROM {table}"):
                    if uuid in providers and uuid not in live:
                        names[uuid] = name or providers[uuid].name
                        live.update([] if deleted or table != "compute_nodes" else [uuid])
        ours = set(names)
        claims = defaultdict(set)
        for uuid, provider in providers.items():
            for consumer, resources in placement.claims_on(uuid).items():
                claims[consumer].add(uuid)
                # A bare-metal node offers only a class of its own, and is named by its UUID.
                if uuid == provider.root and (resources.keys() & _COMPUTE_CLASSES or provider.name == uuid):
                    names.setdefault(uuid, provider.name)
        return cls(names, ours, ours - live, {uuid: one.root for uuid, one in providers.items()}, claims)

    def nodes_of(self, providers: Iterable[str]) -> dict[str, str]:
        """The compute nodes that these belong to: the UUID of each by its name."""
        return {self.nodes[root]: root for one in providers if (root := self.roots.get(one, "")) in self.nodes}
