from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.migrations import End
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.whereabouts import (
    ATTACHMENT,
    BINDING,
    Signs,
    doubt,
    elsewhere,
)

from tests.unit.facts import (
    ago,
    guest,
    host_list,
    lost_evacuation,
    move,
    server,
    silent,
    table,
    where,
)

ON_B, NO_SIGNS = End("b", "b"), Signs()
RUNS_ON_B = (host_list("a"), host_list("b", guest()))


@table(
    ("known", "signs", "other"),
    {
        "never moved": (where(server()), Signs([(BINDING, "a"), (ATTACHMENT, "a.org")]), None),
        "arrived here": (where(server(move("completed"), host="b")), NO_SIGNS, None),
        "arrived elsewhere": (where(server(move("completed"))), NO_SIGNS, "b"),
        "arrived elsewhere, then unshelved": (where(server(move("done")), unshelved=ago(10)), NO_SIGNS, None),
        "unshelved, then arrived elsewhere": (where(server(move("done")), unshelved=ago(60)), NO_SIGNS, "b"),
        "destination was renamed": (where(server(move("completed", "c", "old"))), NO_SIGNS, None),
        "destination was removed": (where(server(move("completed", "a", "old"))), NO_SIGNS, "old"),
        "the lists show it at home": (
            where(server(move("completed")), host_list("a", guest()), host_list("b")),
            NO_SIGNS,
            None,
        ),
        "the destination has no list": (where(server(move("completed")), host_list("a", guest())), NO_SIGNS, "b"),
        "still running": (where(server(move("running"))), NO_SIGNS, "b"),
        "still running, with Nova on its destination": (where(server(move("running"), host="b")), NO_SIGNS, "a"),
        "resize never ended": (where(server(move("migrating", kind="resize"))), NO_SIGNS, "b"),
        "never left": (where(server(move("preparing"))), Signs([(ATTACHMENT, "b")], [ON_B]), None),
        "never left, but its port did": (where(server(move("preparing"))), Signs([(BINDING, "b")]), "b"),
        "rolled back": (where(server(move("error"))), Signs([(BINDING, "a")], [End("a", "a")]), None),
        "failed, and the port has moved": (
            where(server(move("error", destination="new"))),
            Signs([(BINDING, "new")]),
            "new",
        ),
        "failed, and the allocation has moved": (where(server(move("error"))), Signs(allocated=[ON_B]), "b"),
        "the same, known only by its node": (where(server(move("error"))), Signs(allocated=[End(None, "b")]), "b"),
        "the same, and tried again": (
            where(server(move("error"), move("error", destination=None))),
            Signs(allocated=[ON_B]),
            "b",
        ),
        "another node of that host": (where(server(move("error"))), Signs(allocated=[End("b", "other")]), None),
        "failed, and kept the allocation": (where(server(move("error"))), Signs(kept_by=["m0"]), "b"),
        "failed on one host": (where(server(move("error", "a", "a"))), Signs(allocated=[End("a", "a")]), None),
        "failed before the last arrival": (
            where(server(move("error"), move("completed", "c", "a"))),
            Signs(allocated=[ON_B]),
            None,
        ),
        "runs elsewhere": (where(server(), *RUNS_ON_B), NO_SIGNS, "b"),
        "has changed since the lists": (where(server(updated=ago(0)), *RUNS_ON_B), NO_SIGNS, None),
        "old copy elsewhere": (where(server(), host_list("b", guest(active=False))), NO_SIGNS, None),
        "disk is on another host": (where(server()), Signs([(ATTACHMENT, "b")]), "b"),
        "port names a host that is not Nova's": (where(server()), Signs([(BINDING, "node-17")]), None),
    },
)
def test_where_else_the_guest_may_be(known, signs, other):
    found = elsewhere(known, signs)
    assert (found and found.other.host) == other
    assert bool(doubt(known, signs)) == bool(other)


def test_lost_evacuation_is_a_doubt_by_itself():
    assert doubt(where(server(lost_evacuations=[lost_evacuation()])), NO_SIGNS)


@table(
    ("lists", "code", "may_be"),
    {
        "no lists": ((), "needs_lists", True),
        "only Nova's host has answered": ((host_list("a"), silent("b")), "needs_lists", True),
        "on the destination": ((host_list("a"), host_list("b", guest())), "needs_person", False),
        "on both": ((host_list("a", guest()), host_list("b", guest())), "needs_person", False),
        "on neither": ((host_list("a"), host_list("b")), "needs_person", False),
    },
)
def test_advice_says_where_the_guest_is_if_the_lists_show_it(lists, code, may_be):
    reason = doubt(where(server(move("running")), *lists), NO_SIGNS)
    assert (reason.code.key, "guest may be on" in reason.text) == (code, may_be)


def test_evacuation_that_no_host_took_up_leaves_no_doubt_although_its_claim_stays():
    ended = move("error", kind="evacuation")._replace(destination_node=None)
    assert doubt(where(server(ended)), Signs(allocated=[End("b", "b")])) is None
    assert doubt(where(server(move("error", kind="evacuation"))), Signs(allocated=[End("b", "b")]))


@table(
    ("moved", "found", "words"),
    {
        "a guest that runs": (server(move("running")), guest(), "server_repair"),
        "a guest that is off": (server(move("running")), guest(active=False), "with virsh"),
        "an evacuation": (server(move("pre-migrating", kind="evacuation"), host="b"), guest(), "starts on a"),
    },
)
def test_advice_points_to_another_step_only_if_that_has_a_finding(moved, found, words):
    text = doubt(where(moved, host_list("a"), host_list("b", found)), NO_SIGNS).text
    assert words in text
    assert ("server_repair" in text) == (words == "server_repair")
