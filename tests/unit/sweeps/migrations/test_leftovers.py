import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.migrations import End
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.extra import Extra
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.whereabouts import (
    BINDING,
    Signs,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.leftovers import (
    BoundPort,
    MoveWrites,
    as_not_begun,
    left_only_a_claim,
    of_move,
    of_port,
    without_a_guest,
)

from tests.unit.facts import CURL, bindings, guest, located, move, offloaded, on, outcome, port, server, table, where

ON_B = Signs([(BINDING, "b")])


@table(
    ("moves", "signs", "expected"),
    {
        "arrived": ([move("completed", "b", "a")], Signs(), None),
        "arrived elsewhere": ([move("completed")], Signs(), "report lost_guest: needs_lists"),
        "rolled back by Nova": ([move("error")], Signs(), None),
        "failed late": ([move("error")], ON_B, "report lost_guest: needs_lists"),
        "never ended": ([move("running")], Signs(), "report lost_guest: needs_lists"),
        "overtaken while running": (
            [move("running"), move("completed", "b", "a")],
            Signs(),
            "report lost_guest: needs_lists",
        ),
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
    assert outcome(of_move(own.moves.all[0], where(own), signs, Extra())) == expected


@pytest.mark.parametrize("status", ["accepted", "queued", "preparing"])
def test_migration_whose_guest_never_left_goes_to_the_rollback(status):
    own = server(move(status))
    assert of_move(own.moves.all[0], where(own), Signs(), Extra()).kind == "abandoned_migration"


@table(
    ("own", "bound", "signs", "expected"),
    {
        "spare": (server(), bindings("a", "b"), Signs(), "delete_binding"),
        "spare while shelved": (offloaded(), bindings("c", "b"), Signs(), "delete_binding"),
        "none": (server(), bindings("a"), Signs(), None),
        "no active one": (server(), bindings("", "b"), Signs(), "report spare_binding"),
        "its own host's is the inactive one": (server(), bindings("b", "a"), ON_B, "report spare_binding: needs_lists"),
        "of an abandoned migration": (server(move("preparing")), bindings("a", "b"), Signs(), None),
        "of a migration that never ended": (server(move("running")), bindings("a", "b"), Signs(), None),
        "of one that failed late": (server(move("error")), bindings("b", "a"), ON_B, None),
    },
)
def test_inactive_binding(own, bound, signs, expected):
    assert outcome(of_port(BoundPort(port(), bound), where(own), signs, CURL)) == expected


LOST, SECOND = (move(status, kind="evacuation") for status in ("done", "accepted"))
SECOND = SECOND._replace(destination_node=None)


@table(
    ("moves", "expected"),
    {
        "the first row did its work": ([LOST, SECOND], "close_migration"),
        "and the source has completed that": ([LOST._replace(status="completed"), SECOND], "close_migration"),
        "the other row is from another host": ([LOST._replace(source="c"), SECOND], "report lost_guest: needs_lists"),
        "the other row had ended before": (
            [move("completed", kind="evacuation", hours=90), SECOND],
            "report lost_guest: needs_lists",
        ),
    },
)
def test_spare_row_of_a_second_evacuation(moves, expected):
    own = server(*moves, host="b")
    found = of_move(own.moves.all[1], where(own), Signs(), Extra())
    assert outcome(found) == expected
    assert expected.startswith("report") or found.writes._replace(last={}) == MoveWrites()


@table(
    ("later", "lists", "retired", "expected"),
    {
        "no proof": (move("completed", "a", "c"), (), [], None),
        "the host is retired": (move("completed", "a", "c"), (), ["B"], "close_migration"),
        "one guest, on Nova's host": (move("completed", "a", "c"), on(c=guest()), [], "close_migration"),
        "a guest stayed behind": (move("completed", "a", "c"), on(b=guest(), c=guest()), [], None),
        "its source was only evacuated": (move("done", "a", "c", "evacuation"), (), ["b"], None),
        "nothing has overtaken it": (move("error", "a", "c"), on(c=guest()), ["a", "b"], None),
    },
)
def test_running_row_that_was_overtaken(later, lists, retired, expected):
    own = server(move("running"), later, host="c")
    assert outcome(without_a_guest(own, own.moves.all[0], located(own, lists), Extra(), retired)) == expected


@table(
    ("moves", "lists", "expected"),
    {
        "it runs on the source alone": ([move("running")], on(a=guest()), True),
        "after a late failure": ([move("error")], on(a=guest()), True),
        "no lists": ([move("running")], (), False),
        "the destination has one too": ([move("running")], on(a=guest(), b=guest(state="paused")), False),
        "paused for the switch": ([move("running")], on(a=guest(state="paused")), False),
        "it has left": ([move("running")], on(b=guest()), False),
        "a failed resize": ([move("error", kind="resize")], on(a=guest()), False),
        "another move is unsettled": ([move("running"), move("running")], on(a=guest()), False),
    },
)
def test_migration_counts_as_not_begun_only_on_proof(moves, lists, expected):
    own = server(*moves)
    assert bool(as_not_begun(own, own.moves.all[0], located(own, lists))) == expected


@table(
    ("failed", "lists", "named", "expected"),
    {
        "an evacuation": (move("error", kind="evacuation"), on(a=guest()), [], True),
        "a resize": (move("error", kind="resize"), on(a=guest()), [], True),
        "a live migration, which needs the whole rollback": (move("error"), on(a=guest()), [], False),
        "still open": (move("migrating", kind="resize"), on(a=guest()), [], False),
        "no lists": (move("error", kind="resize"), (), [], False),
        "the guest is off": (move("error", kind="resize"), on(a=guest(active=False)), [], False),
        "two guests": (move("error", kind="resize"), on(a=guest(), b=guest(active=False)), [], False),
        "the port has moved": (move("error", kind="resize"), on(a=guest()), [(BINDING, "b")], False),
        "Nova names the destination": (move("error", "b", "a", kind="resize"), on(a=guest()), [], False),
    },
)
def test_failed_move_has_left_only_a_claim(failed, lists, named, expected):
    own, signs = server(failed), Signs(named, [End("b", "b")])
    assert left_only_a_claim(own.moves.all[0], where(own, *lists), signs, located(own, lists)) == expected
