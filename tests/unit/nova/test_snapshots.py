"""Which request has made an image."""

from datetime import timedelta

from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.snapshots import follows_a_shelve

from tests.unit.facts import ago, table

MADE = ago(9)


@table(
    ("seconds_before", "by_a_shelve"),
    {
        "no action": ({}, False),
        "shelve": ({"shelve": 2}, True),
        "Nova has rounded up": ({"shelve": -1}, True),
        "a later shelve": ({"shelve": -5}, False),
        "an old shelve": ({"shelve": 600}, False),
        "a user's snapshot soon after a shelve": ({"shelve": 40, "unshelve": 20, "createImage": 0}, False),
        "a backup soon after a shelve": ({"shelve": 40, "createBackup": 0}, False),
        "both in one second": ({"shelve": 0, "createImage": 1}, False),
        "a shelve soon after a user's snapshot": ({"createImage": 30, "shelve": 0}, True),
        "another action": ({"stop": 0}, False),
    },
)
def test_image_is_of_a_shelve_only_if_no_other_request_may_have_made_it(seconds_before, by_a_shelve):
    actions = [(MADE - timedelta(seconds=seconds), name) for name, seconds in seconds_before.items()]
    assert follows_a_shelve(MADE, [*actions, (None, "shelve")]) is by_a_shelve
