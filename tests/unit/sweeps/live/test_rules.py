from dataclasses import replace

from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code, Reason, needs_person
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import ANY_AGE, Action, Facts
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.rules import (
    ASK_TO_REPAIR,
    Cure,
    api_objects,
    asked,
    moves_first,
    must_find_guest,
    unasked,
    unfit,
)

from tests.unit.facts import ago, move, offloaded, outcome, server, table

FACTS = Facts("fault", "It is broken.", ago(300))
CURE = Cure(FACTS, Action("mend", destroys=False, undo_note=None, loses=None), "mend it", {}, None)
SHOWN = {"host_status": "UP", "OS-EXT-SRV-ATTR:host": "a", "OS-EXT-STS:task_state": None, "locked": False}


@table(
    ("own", "revived", "expected"),
    {
        "idle on a host that is up": (server(), False, "mend"),
        "shelved": (offloaded(), False, "mend"),
        "stuck": (server(task="rebooting"), False, "mend: stuck"),
        "half deleted": (server(vm_state="deleted"), False, "mend: stuck"),
        "host is down": (server(host="b"), False, "mend: host_down"),
        "no host": (server(host=None, vm_state="error"), False, "mend: host_down"),
        "undeleted by SQL": (server(), True, "mend: revived"),
    },
)
def test_which_servers_are_repaired(own, revived, expected):
    assert outcome(asked(CURE, own, unfit(own, {"a"}, revived=revived))) == expected


def test_age_of_a_repair_counts_from_the_servers_last_activity():
    assert asked(CURE, server(updated=ago(1)), None).facts.since == ago(1)
    assert asked(replace(CURE, facts=FACTS._replace(since=ANY_AGE)), server(), None).facts.since == ago(100)


def test_sweeps_own_obstacle_holds_whether_or_not_it_is_asked():
    waiting = replace(CURE, obstacle=Reason(Code.BUSY, "Wait."))
    assert outcome(asked(waiting, server(), None)) == "mend: busy"
    assert unasked(waiting, None, ASK_TO_REPAIR, has_subject=False) is None


@table(
    ("obstacle", "request_", "expected"),
    {
        "switched off": (None, ASK_TO_REPAIR, "report fault: not_asked"),
        "step that only reports": (None, None, "report fault"),
        "could not be repaired anyway": (Reason(Code.HOST_DOWN, "Down."), ASK_TO_REPAIR, "report fault"),
    },
)
def test_repair_that_nobody_asked_for_is_a_report(obstacle, request_, expected):
    assert outcome(unasked(CURE, obstacle, request_, has_subject=False)) == expected


def test_ticket_shows_a_new_fault_too():
    assert unasked(CURE, None, ASK_TO_REPAIR, has_subject=True).facts.since == ANY_AGE


@table(
    ("own", "why", "waits", "replaced"),
    {
        "no doubt": (server(), None, True, False),
        "doubt": (server(), needs_person("Where is it?"), False, True),
        "abandoned migration": (server(move("preparing")), None, True, True),
        "the same, and stuck": (server(move("preparing"), task="rebooting"), None, True, True),
        "the rollback itself": (server(move("preparing")), None, False, False),
    },
)
def test_migration_comes_first(own, why, waits, replaced):
    assert outcome(moves_first(FACTS, own, why, waits_for_rollback=waits)) == ("report fault" if replaced else None)


def test_guest_is_looked_for_before_every_cure_and_after_every_odd_move():
    assert must_find_guest(server(), for_a_cure=True)
    assert not must_find_guest(server(), for_a_cure=False)
    assert all(must_find_guest(server(move(status)), for_a_cure=False) for status in ("error", "running", "completed"))


@table(
    ("shown", "objects"),
    {
        "agrees": (SHOWN, False),
        "does not show it": (None, True),
        "host is down": ({**SHOWN, "host_status": "UNKNOWN"}, True),
        "has a task": ({**SHOWN, "OS-EXT-STS:task_state": "rebooting"}, True),
        "has moved": ({**SHOWN, "OS-EXT-SRV-ATTR:host": "b"}, True),
        "was locked": ({**SHOWN, "locked": True}, True),
    },
)
def test_novas_api_is_the_second_witness(shown, objects):
    assert bool(api_objects(server(), shown)) == objects
