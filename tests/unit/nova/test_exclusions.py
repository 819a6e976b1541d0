"""What may not be deleted, whatever a sweep decides."""

from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.options import Option
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.exclusions import (
    EXCLUDED_REASON,
    Exclusions,
    Protection,
)

from tests.unit.facts import OTHER, UUID, table

SWITCH = Option("delete_things", "bool", False)
ASKED = Protection(SWITCH, Exclusions({OTHER: EXCLUDED_REASON}, {"legal"}, []), None)


@table(
    ("settings", "uuid", "projects", "code"),
    {
        "nothing is against it": ({}, UUID, ["shop", None], None),
        "the switch is off": ({"held": None}, UUID, ["shop"], Code.NOT_ASKED),
        "held server": ({}, OTHER, [None], Code.EXCLUDED),
        "the resource's own project is held": ({}, UUID, ["shop", "LEGAL"], Code.EXCLUDED),
        "the clocks disagree": ({"wrong_clock": "It is ahead."}, UUID, ["shop"], Code.EXCLUDED),
    },
)
def test_obstacle(settings, uuid, projects, code):
    found = ASKED._replace(**settings).obstacle(uuid, projects)
    assert (found and found.code) == code
