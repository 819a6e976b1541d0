from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.advice import (
    heal_command,
    lost_guest,
    only_the_scheduler,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.flavors import NestedError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.rules import ROLL_BACK_FIRST

from tests.unit.facts import UUID, move, server, table, where


@table(
    ("moves", "nodes", "lost"),
    {
        "no move": ([], "b", False),
        "failed on its way there": ([move("error")], "b", True),
        "failed, and tried again": ([move("error"), move("error", destination=None)], "b", True),
        "claimed before it named a host": ([move("pre-migrating", destination=None, kind="resize")], "b", True),
        "finished there": ([move("completed")], "b", True),
        "taken back": ([move("reverted")], "b", False),
        "failed on its way to a third host": ([move("error", destination="c")], "b", False),
        "still has its own node": ([move("error")], "ab", False),
    },
)
def test_allocation_shows_that_the_guest_may_have_left(moves, nodes, lost):
    assert bool(lost_guest(where(server(*moves)), set(nodes))) == lost


def test_abandoned_migration_must_be_rolled_back_and_not_healed():
    assert lost_guest(where(server(move("queued"))), {"b"}) is ROLL_BACK_FIRST


def test_bare_metal_server_is_never_told_to_migrate():
    assert only_the_scheduler(server(bare_metal=True), NestedError("x")).command == heal_command(UUID)
    assert only_the_scheduler(server(), NestedError("x")).command == f"openstack server migrate {UUID}"
