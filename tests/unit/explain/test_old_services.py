from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.facts import ServiceVersion
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.old_services import hints

from tests.unit.facts import table

SWITCH = "disable_compute_service_check_for_ffu"


def row(version, binary="nova-compute", host="old", **changes):
    return ServiceVersion("id", host, binary, version, False, False, None)._replace(**changes)


@table(
    ("old", "newest", "stops_api", "command"),
    {
        "too old": (row(61), 74, True, "set --down old nova-compute"),
        "the oldest that works": (row(72), 74, False, "set --down old nova-compute"),
        "two releases behind 2023.1": (row(61), 66, False, "set --down old nova-compute"),
        "three releases behind 2023.1": (row(57), 66, True, "set --down old nova-compute"),
        "still running": (row(72, is_up=True), 74, False, None),
        "conductor": (row(40, "nova-conductor"), 74, False, "delete id"),
        "conductor that runs": (row(72, "nova-conductor", is_up=True), 74, False, None),
    },
)
def test_what_an_old_row_blocks(old, newest, stops_api, command):
    (hint,) = hints("OLD", [old, row(newest, "nova-conductor", "new")])
    assert (SWITCH in hint.text) == stops_api
    assert (hint.command and hint.command.partition("compute service ")[2]) == command


def test_rows_that_nova_ignores_are_not_named_and_other_hosts_are():
    rows = [row(74, host="new"), row(50, forced_down=True), row(50, host="third")]
    (hint,) = hints("old", rows)
    assert "row: third." in hint.text
