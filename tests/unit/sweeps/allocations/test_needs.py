import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.needs import (
    Shape,
    fits,
    is_plain,
    without_spare_bandwidth,
)

from tests.unit.facts import BANDWIDTH, SMALL


def test_bandwidth_stays_unless_every_ports_share_is_known():
    claims = {"node": {"VCPU": 1}, "card": {BANDWIDTH: 10}, "other": {BANDWIDTH: 3}}
    request = {"resources": {BANDWIDTH: 4}}
    old = {"resource_request": request, "binding:profile": {"allocation": "card"}}
    new = {
        "resource_request": {"request_groups": [{"id": "g", **request}]},
        "binding:profile": {"allocation": {"g": "card"}},
    }
    plain = {"resource_request": None, "binding:profile": {}}
    assert without_spare_bandwidth(claims, [old, new, plain]) == {"node": {"VCPU": 1}, "card": {BANDWIDTH: 8}}
    for unclear in ({**old, "binding:profile": None}, {**new, "resource_request": None}):
        assert without_spare_bandwidth(claims, [old, unclear]) == claims


@pytest.mark.parametrize(
    ("claims", "specs", "from_volume", "expected"),
    [
        ({"node": SMALL}, {}, False, True),
        ({"node": {**SMALL, "MEMORY_MB": 64}}, {}, False, False),
        ({"node": {"VCPU": 2, "MEMORY_MB": 128}}, {}, False, False),
        ({"node": {"VCPU": 2, "MEMORY_MB": 128}, "pool": {"DISK_GB": 1}}, {}, False, True),
        ({"node": {"VCPU": 2, "MEMORY_MB": 128}}, {}, True, True),
        ({"node": SMALL}, {}, True, True),  # as Nova counted before Rocky
        ({"node": SMALL}, {"hw:cpu_policy": "dedicated"}, False, True),  # as before Train
        ({"node": SMALL, "card": {BANDWIDTH: 5, "CUSTOM_PCI_1": 1}}, {}, False, True),
        ({"node": SMALL}, {"resources:VGPU": "1"}, False, False),
        ({"node": SMALL, "gpu": {"VGPU": 1}}, {"resources:VGPU": "1"}, False, True),
        ({"node": SMALL, "gpu": {"VGPU": 1}}, {}, False, False),
        ({"node": {"CUSTOM_METAL": 1}}, {}, False, None),
        ({"node": SMALL}, {"accel:device_profile": "x"}, False, None),
    ],
)
def test_allocation_fits_its_flavor(claims, specs, from_volume, expected):
    flavor = {"vcpus": 2, "memory_mb": 128, "root_gb": 1, "extra_specs": specs}
    assert fits(claims, Shape(flavor, {}, from_volume)) is expected


def test_allocation_is_plain_only_if_it_has_what_the_row_says_and_no_move_was_taken_back():
    assert is_plain({"A": SMALL, "card": {BANDWIDTH: 1}}, (2, 128, 1, False))
    assert not is_plain({"A": SMALL}, (2, 256, 1, False))
    assert not is_plain({"A": SMALL}, (2, 128, 1, True))
