import json

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.evacuations import decide, under_way

from tests.unit.facts import (
    SMALL,
    act,
    ago,
    attachment,
    bound,
    consumer,
    extra,
    flavor,
    guest,
    lost_evacuation,
    move,
    on,
    outcome,
    reservation,
    server,
    silent,
    stalled,
    table,
    used_disk,
)

ENDED, REFUSED, NEEDS_LISTS = "end_evacuation", "report lost_evacuation", "report lost_evacuation: needs_lists"
LOST = move("accepted", kind="evacuation")._replace(destination_node=None)
TAKEN_UP, DONE = (move(status, kind="evacuation") for status in ("pre-migrating", "done"))
SENT, BEGUN = act("evacuate", rebuild_server="Success"), act("evacuate", None, rebuild_server="Success")
TURNED_DOWN = act("evacuate", "Error", rebuild_server="Success")
MARKED_DONE, REBUILT = LOST._replace(status="done"), act("rebuild", "Success", hours=40)
SOURCE_IS_SILENT = [silent("a"), *on()[1:]]


def decided(*moves, acts=(SENT,), task="rebuilding", down="a", rows=None, **changes):
    own = server(*moves or [LOST], task=task)
    lost = rows or [one for one in own.moves.all if one.type == "evacuation" and one.status != "error"]
    return decide(stalled(own, *acts, down=down, **changes), lost_evacuation(), lost)


@table(
    ("found", "expected"),
    {
        "lost": (decided(), ENDED),
        "lost, with no destination": (decided(LOST._replace(destination=None), down="abc"), ENDED),
        "lost, and reset": (decided(task=None), ENDED),
        "with its volume on the source": (decided(disks=[used_disk()]), ENDED),
        "asked for a moment ago": (
            decided(LOST._replace(began=ago(0)), acts=[act("evacuate", hours=0)]),
            REFUSED + ": busy",
        ),
        "the conductor is down": (decided(conductors_up=False), REFUSED),
        "the destination is down": (decided(down="ab"), REFUSED),
        "its action is gone": (decided(acts=()), NEEDS_LISTS),
        "a host began it": (decided(acts=[BEGUN]), NEEDS_LISTS),
        "a host claimed it": (decided(TAKEN_UP, acts=[BEGUN]), NEEDS_LISTS),
        "and has no guest": (decided(TAKEN_UP, acts=[BEGUN], lists=SOURCE_IS_SILENT), ENDED),
        "and has a guest": (decided(TAKEN_UP, acts=[BEGUN], lists=on(b=guest())), REFUSED),
        "and has its port": (decided(TAKEN_UP, acts=[BEGUN], lists=on(), ports=[bound("b")]), REFUSED),
        "and has its volume": (decided(TAKEN_UP, lists=on(), disks=[used_disk(attachment(host="b"))]), REFUSED),
        "and has reserved its volume": (decided(disks=[used_disk(attachment(), reservation())]), REFUSED),
        "and was spawning": (decided(TAKEN_UP, task="rebuild_spawning", lists=on()), REFUSED),
        "late, after we had ended it": (
            decided(LOST._replace(status="error"), TAKEN_UP, acts=[TURNED_DOWN], task=None),
            ENDED,
        ),
        "and the host has put the task back": (
            decided(LOST._replace(status="error"), TAKEN_UP, acts=[TURNED_DOWN]),
            ENDED,
        ),
        "failed on a host in another way": (decided(TAKEN_UP, acts=[TURNED_DOWN], task=None), NEEDS_LISTS),
        "done, and Nova names the source": (decided(DONE, task=None), NEEDS_LISTS),
        "done, and the server came back": (decided(DONE, move("completed", "b", "a"), task=None), ENDED),
        "done, and unshelved on the source": (decided(DONE, acts=[SENT, act("unshelve", "Success")], task=None), ENDED),
        "marked done by a rebuild": (decided(MARKED_DONE, acts=[SENT, REBUILT], task=None), ENDED),
        "marked done, with no rebuild": (decided(MARKED_DONE, task=None), NEEDS_LISTS),
        "marked done, after an earlier rebuild": (
            decided(MARKED_DONE, acts=[act("rebuild", "Success", hours=60), SENT], task=None),
            NEEDS_LISTS,
        ),
        "marked done, and the rebuild failed": (
            decided(MARKED_DONE, acts=[SENT, act("rebuild", "Error", hours=40)], task=None),
            NEEDS_LISTS,
        ),
        "done on a host, and rebuilt later": (decided(DONE, acts=[SENT, REBUILT], task=None), NEEDS_LISTS),
        "one of two cannot be ended": (decided(LOST, TAKEN_UP), NEEDS_LISTS),
    },
)
def test_decision(found, expected):
    assert outcome(found) == expected
    assert found.facts.urgent


def test_status_task_and_context_go_in_one_transaction_before_the_claim():
    both = consumer(A=SMALL, B=SMALL)
    writes = decided(own=both, on_other_nodes=["B"], extra=extra(resizing=True)).writes
    changed = {table: [set(edit.new) - {"updated_at"} for edit in edits] for table, edits in writes.first.items()}
    assert changed == {
        "migrations": [{"status"}],
        "instance_extra": [{"migration_context"}],
        "instances": [{"task_state"}],
    }
    assert [claim.after for claim in writes.claims] == [{"A": SMALL}]


def test_task_of_a_later_rebuild_stays_and_the_operator_is_told_to_run_again_after_it():
    found = decided(acts=[SENT, act("rebuild", hours=40)])
    assert (len(found.writes.first["migrations"]), found.writes.first["instances"]) == (1, [])
    assert ["after that rebuild" in one.facts.evidence for one in (found, decided())] == [True, False]


@pytest.mark.parametrize("pci", [False, True])
def test_server_whose_accelerators_may_be_the_destinations_must_not_be_rebooted(pci):
    flavors = json.dumps({"cur": flavor(**{"accel:device_profile": "fpga"})})
    found = decided(extra=extra(flavors=flavors, has_pci_devices=pci))
    assert outcome(found) == ENDED
    assert ["Do not start or reboot" in one.facts.evidence for one in (found, decided())] == [True, False]


def test_servers_only_allocation_stays():
    assert decided(own=consumer(B=SMALL), on_other_nodes=["B"]).writes.claims == []


def test_row_of_a_server_that_came_back_is_ended_without_its_task_and_allocation():
    found = decided(DONE, move("completed", "b", "a"), own=consumer(A=SMALL, B=SMALL), on_other_nodes=["B"])
    assert [edit.new["status"] for edit in found.writes.first["migrations"]] == ["completed"]
    assert (found.writes.first["instances"], found.writes.claims) == ([], [])


def test_operator_is_told_to_run_again_unless_the_request_has_passed_the_conductor():
    assert ["once more" in decided(acts=[one]).facts.evidence for one in (SENT, act("evacuate"))] == [False, True]


@pytest.mark.parametrize(
    ("task", "hours", "expected"), [("rebuilding", 0, True), ("rebuilding", 1, False), (None, 0, False)]
)
def test_only_an_evacuation_that_has_just_begun_gives_no_warning(task, hours, expected):
    assert under_way(server(task=task), lost_evacuation(hours)) == expected
