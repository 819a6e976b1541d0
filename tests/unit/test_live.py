from datetime import timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.host_names import is_host
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import now
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.migrations import Move, Moves
from ansible_collections.stacktidy.cleanup.plugins.module_utils._report.overlaps import each_once
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations import flavors, needs

BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"


def history(*statuses, kind="live-migration", hours=2):
    changed = now() - timedelta(hours=hours)
    return Moves(tuple(Move(n, None, "s", kind, one, "a", "b", "a", "b", changed) for n, one in enumerate(statuses)))


def ids(moves):
    return [move.id for move in moves]


def test_only_moves_since_the_last_arrival_count_but_for_one_that_is_still_running():
    moves = history("running", "error", "preparing", "completed", "failed", "queued", "cancelled", "error")
    assert ids(moves.failed) == [7, 4]
    assert ids(moves.abandoned("a")) == [5]
    assert ids(moves.unsettled) == [0]
    assert moves.abandoned("elsewhere") == []


@pytest.mark.parametrize("kind", ["resize", "migration", "evacuation", None])
def test_only_a_live_migration_is_ever_rolled_back(kind):
    moves = history("accepted", kind=kind)
    assert moves.abandoned("a") == []
    assert ids(moves.unsettled) == [0]


def test_move_that_has_just_arrived_is_still_at_work():
    assert history("running", hours=0).finishing("b")
    assert not history("running", hours=0).finishing("a")
    assert not history("running").finishing("b")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [("Node1", "node1.a", True), ("node1.a", "node1.b", False), ("node1", "node10", False), (None, None, False)],
)
def test_short_and_long_names_of_a_host(one, other, same):
    assert is_host(one, other) == is_host(other, one) == same


def test_bandwidth_stays_unless_every_ports_share_is_known():
    claims = {"node": {"VCPU": 1}, "card": {BANDWIDTH: 10}, "other": {BANDWIDTH: 3}}
    request = {"resources": {BANDWIDTH: 4}}
    old = {"resource_request": request, "binding:profile": {"allocation": "card"}}
    new = {
        "resource_request": {"request_groups": [{"id": "g", **request}]},
        "binding:profile": {"allocation": {"g": "card"}},
    }
    plain = {"resource_request": None, "binding:profile": {}}
    assert needs.without_spare_bandwidth(claims, [old, new, plain]) == {"node": {"VCPU": 1}, "card": {BANDWIDTH: 8}}
    for unclear in ({**old, "binding:profile": None}, {**new, "resource_request": None}):
        assert needs.without_spare_bandwidth(claims, [old, unclear]) == claims


@pytest.mark.parametrize(
    "specs",
    [{"accel:device_profile": "x"}, {"group_policy": "isolate", "resources1:VGPU": "1", "resources2:VGPU": "1"}],
)
def test_flavor_that_only_the_scheduler_can_place_is_refused(specs):
    with pytest.raises(flavors.NestedError):
        flavors.resources(
            {"vcpus": 1, "memory_mb": 1, "root_gb": 1, "extra_specs": specs}, {}, from_volume=False, pins=True
        )


def test_finding_of_two_steps_is_listed_once_and_a_released_fix_is_never_hidden():
    def finding(step, resource, action="report"):
        names = {"step": step, "resource": resource, "action": action, "kind": "k", "instance_uuid": "s"}
        return {**names, "evidence": "", "reason": step, "urgent": False}

    new, old = "allocation_repair", "allocations"
    given = [finding(new, "a"), finding(new, "b", "trim"), finding(new, "c")]
    given += [finding(old, "a"), finding(old, "b"), finding(old, "c", "remove"), finding(old, "d")]
    listed = [(one["resource"], one["step"], one["reason"]) for one in each_once(given)]
    assert listed == [("a", old, new), ("b", new, new), ("c", old, old), ("d", old, old), ("c", new, new)]


@pytest.mark.parametrize(
    ("statuses", "host", "launched_hours_ago", "move"),
    [
        (["completed"], "b", 9, None),
        (["completed"], "a", 9, 0),
        (["confirmed", "error"], "a", 9, 0),
        (["done"], "c", None, 0),
        (["completed"], "a", 1, None),  # unshelved since
        (["completed"], None, 9, None),
        (["reverted"], "a", 9, None),
    ],
)
def test_finished_move_counts_only_if_it_ended_on_the_servers_host(statuses, host, launched_hours_ago, move):
    launched = launched_hours_ago and now() - timedelta(hours=launched_hours_ago)
    found = history(*statuses).ended_elsewhere(host, launched)
    assert (found and found.id) == move


SMALL = {"VCPU": 2, "MEMORY_MB": 128, "DISK_GB": 1}


@pytest.mark.parametrize(
    ("claims", "specs", "from_volume", "fits"),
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
def test_allocation_fits_its_flavor(claims, specs, from_volume, fits):
    flavor = {"vcpus": 2, "memory_mb": 128, "root_gb": 1, "extra_specs": specs}
    assert needs.fits(claims, needs.Shape(flavor, {}, from_volume)) is fits
