import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import ANY_AGE
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.whereabouts import (
    BINDING,
    Signs,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.leftovers import (
    BoundPort,
    of_lost_evacuation,
    of_move,
    of_port,
)

from tests.unit.facts import CURL, bindings, lost_evacuation, move, offloaded, outcome, port, server, table, where

ON_B = Signs([(BINDING, "b")])


@table(
    ("moves", "signs", "expected"),
    {
        "arrived": ([move("completed", "b", "a")], Signs(), None),
        "arrived elsewhere": ([move("completed")], Signs(), "report lost_guest"),
        "rolled back by Nova": ([move("error")], Signs(), None),
        "failed late": ([move("error")], ON_B, "report lost_guest"),
        "never ended": ([move("running")], Signs(), "report lost_guest"),
        "overtaken while running": ([move("running"), move("completed", "b", "a")], Signs(), "report lost_guest"),
        "overtaken": ([move("preparing"), move("completed", "b", "a")], Signs(), "close_migration"),
        "evacuation that its source must still read": (
            [move("accepted", "c", kind="evacuation"), move("done", "b", "a")],
            Signs(),
            None,
        ),
    },
)
def test_migration(moves, signs, expected):
    own = server(*moves)
    assert outcome(of_move(own.moves.all[0], where(own), signs)) == expected


@pytest.mark.parametrize("status", ["accepted", "queued", "preparing"])
def test_migration_whose_guest_never_left_goes_to_the_rollback(status):
    own = server(move(status))
    assert of_move(own.moves.all[0], where(own), Signs()).kind == "abandoned_migration"


@table(
    ("own", "bound", "signs", "expected"),
    {
        "spare": (server(), bindings("a", "b"), Signs(), "delete_binding"),
        "spare while shelved": (offloaded(), bindings("c", "b"), Signs(), "delete_binding"),
        "none": (server(), bindings("a"), Signs(), None),
        "no active one": (server(), bindings("", "b"), Signs(), "report spare_binding"),
        "its own host's is the inactive one": (server(), bindings("b", "a"), ON_B, "report spare_binding"),
        "of an abandoned migration": (server(move("preparing")), bindings("a", "b"), Signs(), None),
        "of a migration that never ended": (server(move("running")), bindings("a", "b"), Signs(), None),
        "of one that failed late": (server(move("error")), bindings("b", "a"), ON_B, None),
    },
)
def test_inactive_binding(own, bound, signs, expected):
    assert outcome(of_port(BoundPort(port(), bound), where(own), signs, CURL)) == expected


@table(
    ("task", "hours", "has_subject", "waits"),
    {
        "lost": ("rebuilding", 1, False, False),
        "just begun": ("rebuilding", 0, False, True),
        "just begun, but asked about": ("rebuilding", 0, True, False),
        "just reset": (None, 0, False, False),
    },
)
def test_lost_evacuation_is_urgent_and_waits_for_no_minimum_age(task, hours, has_subject, waits):
    lost = lost_evacuation(hours)
    facts = of_lost_evacuation(server(task=task, lost_evacuations=[lost]), lost, has_subject=has_subject).facts
    assert facts.urgent
    assert (facts.since != ANY_AGE) == waits
