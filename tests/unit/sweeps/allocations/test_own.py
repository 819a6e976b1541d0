from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.placement import Claim
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.own import (
    NodeTree,
    OwnAllocation,
    decide,
)

from tests.unit.facts import BANDWIDTH, PROVIDERS, SMALL, UUID, consumer, offloaded, outcome, port, server, shape, table

ROOM = dict.fromkeys(SMALL, (0, 1000))
TREE = NodeTree(["A", "card", "gpu"], {"A": ROOM, "card": {BANDWIDTH: (0, 100)}})
ON_A, LARGE, RATE = {"A": SMALL}, {**SMALL, "MEMORY_MB": 256}, {BANDWIDTH: 4}
WITH_RATE = port(resource_request={"resources": RATE}, profile={"allocation": "card"})


def facts(has, of=None, node="A", hours=100, **more):
    own = OwnAllocation(of or server(), has and consumer(hours=hours, **has), PROVIDERS, node, shape(), TREE)
    return own._replace(**more)


@table(
    ("own", "expected", "after"),
    {
        "missing": (facts(None), "restore_allocation", ON_A),
        "missing, with a port's bandwidth": (
            facts(None, ports=[WITH_RATE]),
            "restore_allocation",
            {**ON_A, "card": RATE},
        ),
        "only its shared disk is left": (
            facts({"pool": {"DISK_GB": 1}}),
            "restore_allocation",
            {"pool": {"DISK_GB": 1}, "A": {"VCPU": 2, "MEMORY_MB": 128}},
        ),
        "on another node": (facts({"B": SMALL}), "move_allocation", ON_A),
        "on two nodes": (facts({**ON_A, "B": SMALL}), "trim_allocation", ON_A),
        "shelved": (facts(ON_A, offloaded(), None), "trim_allocation", {}),
        "wrong size": (facts({"A": LARGE}), "correct_allocation", ON_A),
        "wrong size, with bandwidth": (facts({"A": LARGE, "card": RATE}), "correct_allocation", {**ON_A, "card": RATE}),
        "port is gone": (facts({**ON_A, "card": RATE}), "trim_allocation", ON_A),
        "one of two ports is gone": (
            facts({**ON_A, "card": {BANDWIDTH: 8}}, ports=[WITH_RATE]),
            "trim_allocation",
            {**ON_A, "card": RATE},
        ),
        "its policy may be changing": (
            facts({**ON_A, "card": {BANDWIDTH: 8}}, hours=0, ports=[WITH_RATE]),
            "trim_allocation: busy",
            {**ON_A, "card": RATE},
        ),
    },
)
def test_repair(own, expected, after):
    found = decide(own)
    assert outcome(found) == expected
    assert found.writes.claims == [Claim(UUID, own.consumer, after)]
    assert found.writes.adds == expected.startswith(("restore", "move"))


@table(
    ("own", "expected"),
    {
        "healthy": (facts({**ON_A, "card": RATE}, ports=[WITH_RATE]), None),
        "healthy and shelved": (facts(None, offloaded(), None), None),
        "never launched": (facts(None, server(launched=None)), None),
        "its source will free it": (facts({**ON_A, "B": SMALL}, awaited_source=True), None),
        "its flavor asks for the bandwidth": (facts({**ON_A, "card": RATE}, flavor_has_bandwidth=True), None),
        "half offloaded, and already freed": (facts(None, server(vm_state="shelved_offloaded")), None),
        "half offloaded": (facts({"B": SMALL}, server(vm_state="shelved_offloaded")), "report misplaced_allocation"),
        "its node has no provider": (facts({"B": SMALL}, node=None), "report misplaced_allocation"),
        "host is full": (
            facts(None, tree=NodeTree(["A"], {"A": {**ROOM, "VCPU": (999, 1000)}})),
            "report missing_allocation: no_room",
        ),
        "flavor cannot be read": (facts(None, shape=None), "report missing_allocation"),
        "needs a device": (facts(None, shape=shape(**{"resources:VGPU": "1"})), "report missing_allocation"),
        "needs a PCI device": (
            facts(None, shape=shape(**{"pci_passthrough:alias": "x:1"})),
            "report missing_allocation",
        ),
        "port names no provider": (
            facts(None, ports=[port(resource_request={"resources": RATE})]),
            "report missing_allocation",
        ),
        "would move away from its shared disk": (
            facts({"B": SMALL, "pool": {"DISK_GB": 1}}),
            "report misplaced_allocation",
        ),
        "wrong size on a child provider": (facts({**ON_A, "gpu": {"VGPU": 1}}), "report wrong_allocation"),
    },
)
def test_what_is_not_repaired(own, expected):
    assert outcome(decide(own)) == expected


def test_right_allocation_comes_back_from_the_migration_in_the_same_request():
    held = consumer("m0", **ON_A)
    own = facts({"A": LARGE}, last_move=held)
    assert decide(own).writes.claims == [Claim("m0", held, {}), Claim(UUID, own.consumer, ON_A)]
