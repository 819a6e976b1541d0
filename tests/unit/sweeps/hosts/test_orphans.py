from collections import Counter

from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.orphans import OrphanedProvider, decide
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.proof import find
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.provider_trees import ProviderTree
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.records import Aggregate, OpenMove

from tests.unit.facts import UUID, host_records, member, node, outcome, service, table

GONE, NEW = node(deleted=True), node(uuid="new")
REMOVED = "remove_provider"


def orphan(*nodes, own=None, archived=None, unregistered=None, tree=None, **more):
    records = host_records(*nodes, a=own or {})
    return OrphanedProvider(
        records, tree or ProviderTree([member()]), find(records, "A", archived, unregistered), **more
    )


@table(
    ("facts", "expected"),
    {
        "its node is deleted": (orphan(GONE), REMOVED),
        "its node is archived": (orphan(archived=GONE), REMOVED),
        "no record of it": (orphan(), None),
        "no record, but named as retired": (orphan(retired=["a"]), "report orphaned_provider"),
        "blocks a new host": (
            orphan(NEW, own={"service": service(), "aggregates": [Aggregate("z", "az", None)]}, unregistered=NEW),
            REMOVED,
        ),
        "only its name fits a host that is down": (
            orphan(NEW, own={"service": service(up=False)}, unregistered=NEW),
            f"{REMOVED}: host_down",
        ),
        "its host may start again": (orphan(GONE, own={"service": service(up=False)}), f"{REMOVED}: has_service"),
        "a live server is on its node": (orphan(GONE, own={"servers": Counter(a=1)}), f"{REMOVED}: has_servers"),
        "a live server names no node": (orphan(GONE, own={"servers": Counter({"": 1})}), f"{REMOVED}: has_servers"),
        "live servers on the host's other nodes": (orphan(GONE, own={"servers": Counter(other=1)}), REMOVED),
        "a move is open": (orphan(GONE, own={"moves": [OpenMove(UUID, "a", False)]}), f"{REMOVED}: has_moves"),
        "Ironic node may be moving": (orphan(node(deleted=True, ironic=True, hours=0)), f"{REMOVED}: busy"),
        "has allocations": (orphan(GONE, tree=ProviderTree([member()], [UUID])), f"{REMOVED}: allocations"),
        "another region may use it": (orphan(GONE, shares_placement=True), f"{REMOVED}: shared_placement"),
        "the same, but named as retired": (orphan(GONE, shares_placement=True, retired=["a"]), REMOVED),
    },
)
def test_decision(facts, expected):
    assert outcome(decide(facts)) == expected
