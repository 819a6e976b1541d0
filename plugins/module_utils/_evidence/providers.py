"""Which of Placement's providers are compute nodes, and which of those are this Nova's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from .._db.deployment import Deployment
from .._engine.services import ListedProvider, Services

_COMPUTE_CLASSES = {"VCPU", "PCPU", "MEMORY_MB"}


class Providers(NamedTuple):
    """Of dictionaries alone, so that it can be kept in a kind's notes."""

    nodes: dict[str, str]
    """The name of each compute node, by its provider's UUID. Once its row is purged, only what it offers shows it."""
    ours: dict[str, bool]
    """Those that some cell has a row for, and whether one such row is not deleted."""
    roots: dict[str, str]

    @classmethod
    def read(cls, deployment: Deployment, services: Services) -> Providers:
        return services.shared("compute nodes", lambda: cls._of(deployment, services.providers()))

    @classmethod
    def _of(cls, deployment: Deployment, listed: Mapping[str, ListedProvider]) -> Providers:
        names: dict[str, str] = {}
        ours: dict[str, bool] = {}
        for cell in deployment.cells:
            # The main table first, so that an archive meanwhile hides nothing.
            select = "SELECT uuid, hypervisor_hostname, deleted FROM compute_nodes WHERE uuid IN %s"
            archived = cell.db.scan_for("hypervisor_hostname, TRUE", "shadow_compute_nodes", "uuid", listed)
            for uuid, name, deleted in chain(cell.db.rows_for(select, listed), archived):
                if uuid in listed and not ours.get(uuid):
                    names[uuid], ours[uuid] = name or listed[uuid].provider.name, not deleted
        for uuid, (provider, claims) in listed.items():
            # A bare-metal node offers only a class of its own, and is named by its UUID.
            computes = any(
                resources.keys() & _COMPUTE_CLASSES or provider.name == uuid for resources in claims.values()
            )
            if uuid == provider.root and computes:
                names.setdefault(uuid, provider.name)
        return cls(names, ours, {uuid: one.provider.root for uuid, one in listed.items()})

    @property
    def removed(self) -> list[str]:
        """Those of ours that have only deleted rows."""
        return sorted(uuid for uuid, live in self.ours.items() if not live)

    def nodes_of(self, providers: Iterable[str]) -> dict[str, str]:
        """The compute nodes that these belong to: the UUID of each by its name."""
        return {self.nodes[root]: root for one in providers if (root := self.roots.get(one, "")) in self.nodes}
