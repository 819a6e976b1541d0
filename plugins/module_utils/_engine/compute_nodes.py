"""Finds which of Placement's resource providers are compute nodes, and which of those belong to this Nova."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .._db.deployment import Cell, Deployment
from .._db.session import Row
from .services import ListedProvider, Services

_COMPUTE_CLASSES = {"VCPU", "PCPU", "MEMORY_MB"}


class Providers(NamedTuple):
    """The compute nodes in Placement. It holds only dictionaries, so that it can be stored in a sweep's notes."""

    nodes: dict[str, str]
    """Each compute node's name, by its provider's UUID. A purged node is recognised by its resource classes."""
    ours: dict[str, bool]
    """For each provider that has a compute node row in some cell, whether any such row is not deleted."""
    roots: dict[str, str]

    @classmethod
    def read(cls, deployment: Deployment, services: Services) -> Providers:
        return services.shared("compute nodes", lambda: cls._of(deployment, services.providers()))

    @classmethod
    def _of(cls, deployment: Deployment, listed: Mapping[str, ListedProvider]) -> Providers:
        names: dict[str, str] = {}
        ours: dict[str, bool] = {}

        def rows(cell: Cell) -> Iterator[Row]:
            # Read the main table first, so that a row is not missed if it is archived between the two reads.
            select = "SELECT uuid, hypervisor_hostname, deleted FROM compute_nodes WHERE uuid IN %s"
            yield from cell.db.rows_for(select, listed)
            yield from cell.db.scan_for("hypervisor_hostname, TRUE", "shadow_compute_nodes", "uuid", listed)

        for uuid, name, deleted in deployment.gather(rows):
            if uuid in listed and not ours.get(uuid):
                names[uuid], ours[uuid] = name or listed[uuid].provider.name, not deleted
        for uuid, (provider, claims) in listed.items():
            # A bare-metal node offers only a custom resource class, and its name is its UUID.
            computes = any(
                resources.keys() & _COMPUTE_CLASSES or provider.name == uuid for resources in claims.values()
            )
            if uuid == provider.root and computes:
                names.setdefault(uuid, provider.name)
        return cls(names, ours, {uuid: one.provider.root for uuid, one in listed.items()})

    @property
    def removed(self) -> list[str]:
        """This Nova's providers whose compute node rows are all deleted."""
        return sorted(uuid for uuid, live in self.ours.items() if not live)

    def nodes_of(self, providers: Iterable[str]) -> dict[str, str]:
        """Return the compute nodes that these providers belong to, as the UUID of each node by its name."""
        return {self.nodes[root]: root for one in providers if (root := self.roots.get(one, "")) in self.nodes}
