from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.waiting import decide, without_a_resize

from tests.unit.facts import (
    CELL0,
    UUID,
    ago,
    outcome,
    row,
    table,
)

MONTH, WEEKS = ago(31 * 24), ago(29 * 24)


@table(
    ("changes", "resized", "reclaim", "expected"),
    {
        "an old resize": ({"vm_state": "resized"}, MONTH, 0, "report old_resize: harmless"),
        "a newer one": ({"vm_state": "resized"}, WEEKS, 0, None),
        "one that is being reverted": ({"vm_state": "resized", "task_state": "resize_reverting"}, MONTH, 0, None),
        "an old soft delete": ({"vm_state": "soft-delete", "deleted_at": MONTH}, None, 0, "report overdue_soft_delete"),
        "a newer one, with no interval": ({"vm_state": "soft-delete", "deleted_at": WEEKS}, None, 0, None),
        "past a short interval": (
            {"vm_state": "soft-delete", "deleted_at": WEEKS},
            None,
            86400,
            "report overdue_soft_delete",
        ),
        "within two long ones": ({"vm_state": "soft-delete", "deleted_at": MONTH}, None, 20 * 86400, None),
        "an old failed build": (
            {"vm_state": "error", "cell": CELL0, "updated_at": MONTH},
            None,
            0,
            "report old_failed_build: harmless",
        ),
        "a newer failed build": ({"vm_state": "error", "cell": CELL0, "updated_at": WEEKS}, None, 0, None),
        "ERROR on a host": ({"vm_state": "error", "updated_at": MONTH}, None, 0, None),
    },
)
def test_decision(changes, resized, reclaim, expected):
    assert outcome(decide(UUID, row(**changes), resized, reclaim)) == expected


@table(
    ("changes", "statuses", "hours", "expected"),
    {
        "its confirm stopped at the very end": ({}, ["confirmed"], 2, "report stuck_server"),
        "or is at the very end now": ({}, ["confirmed"], 0, None),
        "it has no migration": ({}, [], 2, "report stuck_server"),
        "it waits for its owner": ({}, ["finished", "error"], 2, None),
        "it has a task": ({"task_state": "resize_reverting"}, ["reverted"], 2, None),
        "it is active": ({"vm_state": "active"}, ["confirmed"], 2, None),
    },
)
def test_server_that_is_resized(changes, statuses, hours, expected):
    assert outcome(without_a_resize(UUID, row(**{"vm_state": "resized", **changes}), statuses, ago(hours))) == expected
