import re
from datetime import timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.commands import with_commands
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.ending import (
    also_held,
    how_to_fix,
    outlook,
    unchecked,
    what_is_wrong,
    what_was_checked,
    why_kept,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.words import Trouble
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.policy import Policy

from tests.lab.findings import finding
from tests.unit.facts import HELD, UUID, ago, deleted, table


def wrong(*findings, troubles=()):
    return list(what_is_wrong([{"urgent": False, "command": None, **one} for one in findings], [], troubles))


def test_plain_fault_is_always_told_but_its_advice_yields_to_a_steps():
    broken = [Trouble("It is in ERROR.", "Run:", "mend it")]
    for findings, commands in (([], ["mend it"]), ([finding(1, "report", "needs_person")], [])):
        told = with_commands("story", wrong(*findings, troubles=broken))
        assert told["story"][1].startswith("  It is in ERROR.")
        assert told["commands"] == commands


def test_other_findings_hide_neither_a_quotas_cure_nor_which_server_is_urgent():
    quota = [Trouble("It counts too much.", "Run:", "sync it", unknown_to_steps=True)]
    told = with_commands("story", wrong(finding(1), finding(2, urgent=True), troubles=quota))
    assert told["commands"] == ["sync it"]
    assert "unshelve web-2 (" in told["story"][1]


def test_no_finding_comes_with_what_was_checked_and_what_never_is():
    text = " ".join(what_was_checked(["volumes", "volume_repair", "new_step"], asked_hypervisors=False))
    assert "no finding: volume attachments, new step." in text
    assert "nova_cleanup_hypervisors" in text


def test_only_a_reasons_own_command_is_offered_for_copying():
    own = finding(1, "report", "needs_person", reason="To mend it, run: mend it", command="mend it")
    posing = finding(2, "report", "needs_person", reason="Its name is run: rm -rf /")
    assert with_commands("story", wrong(own, posing))["commands"] == ["mend it"]


def test_many_findings_of_one_sort_are_counted_and_not_listed():
    assert "  And 97 more like it." in wrong(*(finding(n, code="too_recent") for n in range(100)))


@table(
    ("instance", "policy", "shares", "kept"),
    {
        "nothing": (deleted(), Policy(), [], False),
        "project": (deleted(), Policy(exclude_projects=["SHOP"]), [], True),
        "server": (deleted(), Policy(exclude_instances=[UUID.upper()]), [], True),
        "share": (deleted(), Policy(), ["s"], True),
        "guest": (deleted()._replace(sighting="It runs."), Policy(), [], True),
        "guest may run": (deleted()._replace(hold=HELD), Policy(), [], True),
    },
)
def test_what_keeps_the_rows(instance, policy, shares, kept):
    assert bool(why_kept(instance, policy, shares, hold_down_hosts=True)) == kept


@pytest.mark.parametrize(
    ("kept", "purge", "days"), [(None, 365, [62, 365]), (None, 7, [62, 62]), (None, None, [62]), ("Held.", 365, [])]
)
def test_days_on_which_the_rows_go(kept, purge, days):
    text = " ".join(outlook(deleted(), kept, timedelta(62), purge and timedelta(purge)))
    assert re.findall(r"\d{4}-\d\d-\d\d", text) == [f"{ago(100) + timedelta(n):%Y-%m-%d}" for n in days]


def test_command_stands_alone_below_what_to_check_first():
    lines = [*how_to_fix("fix it", "1 finding", ["it is idle"], ["nova_cleanup_cells"]), *also_held({UUID: ["a"]})]
    assert with_commands("story", lines)["commands"] == ["fix it"]
    assert lines.index("  - it is idle") < lines.index("    fix it")


def test_places_with_the_same_fault_share_a_line():
    assert list(unchecked({"Cinder": "No login.", "Neutron": "No login."})) == [
        "Not checked: Cinder, Neutron. No login."
    ]
