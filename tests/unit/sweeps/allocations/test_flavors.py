"""tests/cloud/test_allocation_repair.py compares random flavors with what Nova asks for."""

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.flavors import (
    NestedError,
    resources,
)

from tests.unit.facts import table


@pytest.mark.parametrize(
    "specs",
    [{"accel:device_profile": "x"}, {"group_policy": "isolate", "resources1:VGPU": "1", "resources2:VGPU": "1"}],
)
def test_flavor_that_only_the_scheduler_can_place_is_refused(specs):
    with pytest.raises(NestedError):
        resources({"vcpus": 1, "memory_mb": 1, "root_gb": 1, "extra_specs": specs}, {}, from_volume=False, pins=True)


@table(
    ("specs", "changes"),
    {
        "plain": ({}, {}),
        "pinned": ({"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "isolate"}, {"VCPU": 0, "PCPU": 5}),
        "partly pinned": ({"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "0-3,^1"}, {"VCPU": 1, "PCPU": 3}),
        "bare metal": ({"resources:VCPU": "0", "resources:CUSTOM_METAL": "1"}, {"VCPU": 0, "CUSTOM_METAL": 1}),
        "encrypted": ({"hw:mem_encryption": "True"}, {"MEM_ENCRYPTION_CONTEXT": 1}),
    },
)
def test_resources(specs, changes):
    flavor = {"vcpus": 4, "memory_mb": 8, "root_gb": 1, "swap": 1, "extra_specs": specs}
    wanted = {"VCPU": 4, "MEMORY_MB": 8, "DISK_GB": 2, **changes}
    assert resources(flavor, {}, from_volume=False, pins=True) == {name: n for name, n in wanted.items() if n}
