from datetime import timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import now
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.migrations import Move, Moves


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
