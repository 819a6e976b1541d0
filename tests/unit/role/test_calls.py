import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.calls import make_calls
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.gate import Gate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.group import Group
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.ages import Age, Ages

from tests.unit.role.plays import NOW, SWEEPS, calls_of, days_ago, host, plan


def test_each_host_has_its_own_ages_and_discards_only_if_it_purges():
    calls = calls_of(host(cells=["a"], purge_older_than="365d"), host("two", steps=["archive"], cells=["b"]))
    assert calls["archive", "one"].ages == Ages(Age("62d"), Age("365d"))
    assert calls["archive", "two"].ages == Ages(Age("62d"))
    assert calls["volumes", "one"].arguments == {"cells": ["a", "b"]}


def test_retention_that_is_set_on_one_controller_alone_holds_for_its_cells():
    def age(*members):
        return calls_of(*members)["archive", "one"].ages.discard.span

    assert age(host(), host("two", purge_older_than="365d")) == "365d"
    assert age(host(), host("two", purge_older_than="365d", identity=None, failure="Down.")) == "365d"
    assert age(host(), host("two", purge_older_than="7d")) == "90d"
    assert age(host(purge_older_than="7d"), host("two", purge_older_than="365d")) == "365d"
    assert ("shadow_purge", "one") not in calls_of(host(purge_older_than=None), host("two"))
    assert age(host(cells=["a"]), host("two", cells=["b"], purge_older_than="365d")) == "90d"
    assert "delete_volumes" not in calls_of(host(), host("two", delete_volumes=True))["volumes", "one"].arguments


def test_export_of_another_host_or_of_the_plan_is_not_lost():
    def folders(*members, **more):
        calls = calls_of(*members, **more)
        return {calls[step, "one"].arguments.get("export_dir") for step in ("archive", "shadow_purge")}

    assert folders(host(), host("two", export_dir="/theirs")) == {"/theirs"}
    assert folders(host(export_dir="/mine"), host("two", export_dir="/theirs")) == {"/mine"}
    audited = plan(**make_calls(Group([host(export_dir="/planned")]), None, NOW).options)
    assert folders(host(), plan=audited) == {"/planned"}
    assert folders(host(export_dir="/mine"), plan=audited) == {"/mine"}


@pytest.mark.parametrize(
    ("steps", "settings", "looking"),
    [
        (["shadow_purge"], {}, ["volumes", "ports", "allocations", "mapping_purge"]),
        (["mapping_purge", "ports"], {"volumes": False}, ["allocations"]),
        (["shadow_purge"], {"cloud_steps": False}, ["mapping_purge"]),
        (["shadow_purge"], {"purge_older_than": None}, []),
        (["archive", "volumes"], {}, []),
        (["archive"], {"accepted": [{"kind": "leaked_port", "reason": "r"}]}, ["volumes", "ports", "allocations"]),
    ],
)
def test_sweeps_that_are_left_out_look_before_a_step_that_could_remove_what_they_need(steps, settings, looking):
    assert [step for step, _host in calls_of(host(steps=steps, **settings), looking=True)] == looking


def test_bystander_can_only_keep():
    def archive(**theirs):
        calls = calls_of(host(), bystanders=[host("away", **theirs)])
        return Gate([], True, {}).arguments(calls["archive", "one"]) if ("archive", "one") in calls else None

    assert archive(purge_older_than="7d", archive_older_than="0", hold_down_hosts=False) == archive()
    assert archive(project_ids=["p"], max_purge=5) == {**archive(), "project_ids": ["p"], "max_purge": 5}
    assert "discard_older_than" not in archive(shadow_purge=False)
    assert archive(archive=False) is None
    longer = calls_of(
        host(plan="p", purge_older_than=None), bystanders=[host("away", purge_older_than="365d")], plan=plan()
    )
    assert longer["shadow_purge", "one"].ages.main.date == days_ago(365)
    for lost in ({"plan": "p"}, {"hypervisors": ["compute1"]}):
        assert "Give one the same value" in Group([host()], bystanders=[host("away", **lost)]).stoppers[0]


def test_plan_without_a_purge_discards_nothing_and_runs_no_other_step():
    partial_plan = plan()
    del partial_plan.steps["shadow_purge"], partial_plan.steps["ports"]
    calls = calls_of(host(purge_older_than=None), plan=partial_plan)
    assert {step for step, _host in calls} == {*SWEEPS, "archive", "history_trim", "mapping_purge"} - {"ports"}
    assert calls["archive", "one"].ages == Ages(Age(date=days_ago(31)))
