"""Nova's fake hypervisor, with what it lacks for our tests. Nova loads it as nova.virt.lab."""

import io
from typing import Any

from nova import objects
from nova.image import glance
from nova.virt import fake

_CPUS = 32


class Driver(fake.FakeDriverWithoutFakeNodes):
    def snapshot(self, context: Any, instance: Any, image_id: str, update_task_state: Any) -> None:
        """Upload a disk, as a real driver does. Otherwise the snapshot stays queued."""
        super().snapshot(context, instance, image_id, update_task_state)
        formats = {"disk_format": "raw", "container_format": "bare"}
        glance.API().update(context, image_id, formats, io.BytesIO(bytes(1024)))


class PinningDriver(Driver):
    """Has CPUs that can be pinned, and a custom resource class."""

    def get_available_resource(self, nodename: str) -> dict[str, Any]:
        cell = objects.NUMACell(
            id=0,
            socket=0,
            cpuset=set(range(_CPUS)),
            pcpuset=set(range(_CPUS, 2 * _CPUS)),
            siblings=[{cpu} for cpu in range(2 * _CPUS)],
            pinned_cpus=set(),
            memory=self.memory_mb,
            mempages=[objects.NUMAPagesTopology(size_kb=4, total=self.memory_mb * 256, used=0, reserved=0)],
            cpu_usage=0,
            memory_usage=0,
        )
        topology = objects.NUMATopology(cells=[cell])
        return {**super().get_available_resource(nodename), "numa_topology": topology._to_json()}

    def update_provider_tree(self, provider_tree: Any, nodename: str, allocations: object = None) -> None:
        super().update_provider_tree(provider_tree, nodename, allocations)
        more = {name: {"total": _CPUS} for name in ("PCPU", "CUSTOM_LICENCE")}
        provider_tree.update_inventory(nodename, {**provider_tree.data(nodename).inventory, **more})
