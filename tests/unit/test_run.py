"""The role's decisions: the purge gate, merging a plan with variables, grouping hosts, and detecting typos."""

import itertools
import os
import random
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import CleanupError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso
from ansible_collections.stacktidy.cleanup.plugins.module_utils._report.plan import Plan
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role import outcome, scratch
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.calls import make_calls
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.gate import Gate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.group import (
    Group,
    PlayHost,
    folder_name,
    groups_of,
    label_of,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.merge import merge, remarks
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.survey import Survey
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.ages import Age, Ages
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.table import (
    PLACE,
    STEPS,
    VARIABLES,
    chosen_steps,
)
from ansible_collections.stacktidy.cleanup.plugins.plugin_utils._checks import check_names, check_tags, check_values
from ansible_collections.stacktidy.cleanup.plugins.plugin_utils._timer import budgets, reconcile

NOW = datetime(2025, 6, 1)
A, B, C = (f"aaaaaaaa-0000-4000-8000-00000000000{number}" for number in (1, 2, 3))
SWEEPS = [name for name, step in STEPS.items() if step.actions and not (step.only_reports({}) or step.purges)]
REQUESTS = {
    **dict.fromkeys(("migrations", "volume_repair", "allocation_repair"), "repair_live"),
    "stuck_servers": "finish_deletes",
}
COMPLETE = {"complete": True}


def days_ago(days):
    return iso(NOW - timedelta(days))


def host(name="one", steps=STEPS, identity=("c1",), **more):
    fields = {key: more.pop(key) for key in list(more) if key in PlayHost.__dataclass_fields__}
    settings = {key: value for key, value in {"purge_older_than": "90d", **more}.items() if value is not None}
    return PlayHost(name, iso(NOW), list(steps), settings, identity=identity and list(identity), **fields)


def calls_of(*members, plan=None, looking=False, bystanders=()):
    calls = make_calls(Group(list(members), bystanders=list(bystanders)), plan, NOW).calls
    return {(call.step, call.host): call for call in calls if call.only_looks == looking}


def gate(results, *members, every_cell_read=True):
    calls = calls_of(*(members or [host()]))
    done = {(step, "one"): result for step, result in results.items()}
    return Gate(list(calls.values()), every_cell_read, done), calls


def plan(audited=1, purge=90, **options):
    steps = {name: {"before": days_ago(audited), "discard_before": None, "only": []} for name in STEPS}
    steps["archive"].update(before=days_ago(audited + 30), discard_before=days_ago(audited + purge))
    steps["shadow_purge"].update(before=days_ago(audited + purge))
    steps["volumes"]["only"] = [f"delete_volume:x:{A}"]
    return Plan(days_ago(audited), options, steps)


def test_every_kind_that_changes_something_comes_before_the_archive_and_the_purges():
    assert {"mapping_repair", "port_preserve", "volumes", "ports", "allocations"} <= set(SWEEPS)
    archive = PLACE["archive"]
    assert [step.name for step in STEPS.values() if PLACE[step.name] > archive] == [
        "history_trim",
        "mapping_purge",
        "shadow_purge",
    ]


@pytest.mark.parametrize(
    "bad", [None, {}, {"skipped": True}, {"failed": True}, {"complete": False}, {"complete": "no"}]
)
@pytest.mark.parametrize("sweep", SWEEPS)
def test_gate_stays_closed_without_a_complete_result_from_each_sweep(sweep, bad):
    results = {name: COMPLETE for name in (*SWEEPS, "mapping_purge") if name != sweep}
    closed, calls = gate(results if bad is None else {**results, sweep: bad})
    assert [name for name, step in STEPS.items() if not closed.allows(step)] == ["mapping_purge", "shadow_purge"]
    assert "discard_older_than" not in closed.arguments(calls["archive", "one"])


def test_gate_opens_without_steps_that_only_report_or_were_not_chosen():
    opened, calls = gate(dict.fromkeys(SWEEPS, COMPLETE))
    assert opened.allows(STEPS["mapping_purge"])
    assert opened.arguments(calls["archive", "one"])["discard_older_than"] == "90d"
    assert opened.waits_for(STEPS["shadow_purge"]) == ["mapping_purge"]
    assert gate({}, host(steps=["shadow_purge"]))[0].allows(STEPS["shadow_purge"])


@pytest.mark.parametrize("switch", [None, "repair_live", "finish_deletes"])
def test_live_step_writes_holds_the_gate_and_runs_from_a_plan_only_with_its_own_switch(switch):
    given, asked = {switch: True} if switch else {}, [step for step, key in REQUESTS.items() if key == switch]
    closed, calls = gate(dict.fromkeys(SWEEPS, COMPLETE), host(**given))
    assert {step: calls[step, "one"].arguments[key] for step, key in REQUESTS.items()} == {
        step: step in asked for step in REQUESTS
    }
    assert closed.waits_for(STEPS["mapping_purge"]) == asked
    assert [step for step, _host in calls_of(host(), plan=plan(**given)) if step in REQUESTS] == asked


def test_cell_that_cannot_be_read_leaves_only_an_archive_that_discards_nothing():
    closed, calls = gate(dict.fromkeys(STEPS, COMPLETE), every_cell_read=False)
    assert [name for name, step in STEPS.items() if closed.allows(step)] == ["archive"]
    assert "discard_older_than" not in closed.arguments(calls["archive", "one"])


def test_surveys_result_counts_only_for_a_step_without_work():
    (call,) = calls_of(host(steps=["volumes"])).values()
    for work in (True, False):
        seen = Gate([replace(call, work=work, result=COMPLETE)], True, {})
        assert seen.allows(STEPS["shadow_purge"]) is not work


def test_step_whose_task_never_ran_fails_the_report():
    group = Group([host(steps=["volumes", "shadow_purge"], ports=False, allocations=False, mapping_purge=False)])
    survey = Survey({"cells": [], "unreadable": []}, make_calls(group, None, NOW).calls)
    gathered = outcome.gather(group, survey, Gate(survey.calls, True, {}))
    report = outcome.unwritten_report(group, gathered, None).values
    assert report["problems"] == [
        "Step volumes had work on one, but its task did not run. Run again without skipping that task."
    ]
    assert "Nothing was discarded or purged, because step volumes did not finish" in gathered["notes"][0]


def test_holds_of_all_hosts_and_all_earlier_sweeps_reach_each_purge():
    results = {
        "ports": {"held_instances": [B]},
        "allocations": {"held_compute_nodes": [A]},
        "mapping_purge": {"held_instances": [C]},
    }
    held, calls = gate(results, host(), host("two", exclude_instances=[A]))
    arguments = {step: held.arguments(calls[step, "one"]) for step in ("archive", "mapping_purge", "shadow_purge")}
    assert [one["exclude_instances"] for one in arguments.values()] == [[A, B], [A, B], [A, B, C]]
    assert [one.get("exclude_compute_nodes") for one in arguments.values()] == [[A], None, [A]]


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


def test_mapping_purge_learns_which_servers_stay_for_an_accepted_finding():
    entry = {"id": f"unbind_port:x:{A}", "reason": "Ticket 1"}
    held, calls = gate({"volumes": {"accepted_instances": [B]}}, host(accepted=[entry]))
    assert held.arguments(calls["mapping_purge", "one"])["accepted_instances"] == [A, B]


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


def test_what_the_survey_found_is_held_unless_the_module_has_finished():
    calls = list(calls_of(host(steps=["volumes", "archive"])).values())
    calls[0] = replace(calls[0], result={"held_instances": [A], "instances_to_fix": [B]})
    for done, held in (({}, [A, B]), ({"failed": True}, [A, B]), ({**COMPLETE, "held_instances": [C]}, [C])):
        assert Gate(calls, True, {("volumes", "one"): done}).arguments(calls[1])["exclude_instances"] == held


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


def test_default_never_overrides_a_plan():
    options = {"delete_volumes": True, "hold_down_hosts": False, "undecided": "preserve", "max_changes": 500}
    merged = merge(plan(purge=40, **options), {}, NOW)
    assert merged.settings == options
    assert merged.choices == []
    assert merged.ages["shadow_purge"] == Ages(Age(date=days_ago(41)))
    assert merged.only["volumes"] == [f"delete_volume:x:{A}"]


@pytest.mark.parametrize(
    ("key", "safe", "bold"),
    [
        *((key, False, True) for key in ("delete_volumes", "delete_ports", "include_unknown", "task_log")),
        *((key, False, True) for key in ("repair_live", "finish_deletes")),
        ("hold_down_hosts", True, False),
        ("undecided", "preserve", "report"),
        ("clock_skew", "1min", "2s"),
        ("exclude_instances", [A], []),
        ("preserve_ports", [A], []),
    ],
)
def test_what_destroys_less_wins_from_either_side(key, safe, bold):
    for planned, given, applied in ((safe, bold, "the plan"), (bold, safe, "the variable")):
        merged = merge(plan(**{key: planned}), {key: given}, NOW)
        assert merged.settings[key] == safe
        assert [(one.variable, one.applied) for one in merged.choices] == [(f"nova_cleanup_{key}", applied)]


def test_volume_that_may_no_longer_be_deleted_is_still_released():
    merged = merge(plan(delete_volumes=True), {"delete_volumes": False}, NOW)
    assert merged.only["volumes"] == [f"release_volume:x:{A}"]


def test_no_date_is_later_than_the_plan_or_a_variable_allows():
    rng = random.Random(1)
    for _ in range(300):
        audited, purge, age, moved = rng.randrange(99), rng.randrange(400), rng.randrange(400), rng.randrange(2) * 50
        edited = plan(audited, purge)
        edited.steps["shadow_purge"]["before"] = days_ago(audited + purge + moved)
        given = {f"{step}_older_than": f"{age}d" for step in ("sweep", "archive", "history", "purge")}
        ages = merge(edited, given, NOW).ages
        assert all(one.main.date == min(days_ago(age), edited.steps[name]["before"]) for name, one in ages.items())
        assert ages["archive"].discard == ages["shadow_purge"].main


def test_plan_without_a_purge_discards_nothing_and_runs_no_other_step():
    partial_plan = plan()
    del partial_plan.steps["shadow_purge"], partial_plan.steps["ports"]
    calls = calls_of(host(purge_older_than=None), plan=partial_plan)
    assert {step for step, _host in calls} == {*SWEEPS, "archive", "history_trim", "mapping_purge"} - {"ports"}
    assert calls["archive", "one"].ages == Ages(Age(date=days_ago(31)))


def test_remarks_name_only_real_disagreements_and_an_old_plan():
    def said(audited, age):
        return " ".join(remarks(plan(audited), merge(plan(audited), {"purge_older_than": age}, NOW).choices, NOW))

    assert said(2, "90d") == ""
    assert "applied the variable for nova_cleanup_purge_older_than" in said(2, "365d")
    assert "applied the plan for nova_cleanup_purge_older_than" in said(2, "7d")
    assert "67 days old" in said(67, "90d")


@pytest.mark.parametrize(
    "options",
    [{"delete_volumes": "false"}, {"undecided": "yes"}, {"exclude_instances": ["web-1"]}, {"max_changes": True}],
)
def test_plan_with_a_wrong_option_is_refused(options):
    with pytest.raises(CleanupError, match=f"The plan's option {next(iter(options))}"):
        merge(plan(**options), {}, NOW)


def grouped(*members):
    return {group.name: [one.name for one in group.hosts] for group in groups_of(members)}


def test_hosts_are_grouped_by_their_cells_in_any_order():
    members = [host("a1", identity=["a"], label="A"), host("a2", identity=["a", "new"], label="A")]
    members += [host("b1", identity=["b"], label="B"), host("b2", identity=None, failure="Down.", label="B")]
    for order in itertools.permutations(members):
        groups = {group.name: group for group in groups_of(order)}
        assert {name: {one.name for one in group.hosts} for name, group in groups.items()} == {
            "A": {"a1", "a2"},
            "B": {"b1", "b2"},
        }
        assert groups["B"].leader.name == "b1"


def test_deployments_never_share_a_name_or_a_folder():
    assert grouped(host("x")) == {None: ["x"]}
    assert grouped(host("x"), host("y", identity=["b"])) == {"x": ["x"], "y": ["y"]}
    assert grouped(host("x", label="a/b"), host("y", identity=["b"], label="A b")) == {"a/b-x": ["x"], "A b-y": ["y"]}
    assert [folder_name(name) for name in ("..", "../x", "Region One")] == ["_.", "_._x", "Region_One"]


def test_copy_of_a_cloud_is_told_apart_by_its_name():
    copies = (replace(host(name, label=name), settings={"name": name}) for name in ("live", "staging"))
    assert grouped(*copies) == {"live": ["live"], "staging": ["staging"]}


def test_host_that_cannot_read_its_database_is_placed_by_its_variables():
    down = {"identity": None, "failure": "Down."}
    (group,) = groups_of([host("x", **down), host("y", **down)])
    assert group.stoppers == ["Down."]
    assert list(grouped(host("x"), host("y", identity=["b"]), host("z", **down))) == ["x", "y", "z"]
    assert list(grouped(host("x"), host("y", config=["elsewhere"], **down))) == ["x", "y"]
    assert list(grouped(host("x", address="a"), host("y", address="b", **down))) == ["x", "y"]
    assert grouped(host("x", address="a"), host("y", address="a", config=["other"], **down)) == {None: ["x", "y"]}


@pytest.mark.parametrize(
    ("first", "second", "stops"),
    [
        ({"cells": ["a"]}, {"cells": ["b"]}, False),
        ({"plan": "plan.json"}, {}, True),
        ({"steps": ["archive"]}, {}, True),
        ({"delete_ports": True}, {"delete_ports": True}, True),
    ],
)
def test_second_host_stands_in_for_the_first_only_if_it_would_do_the_same(first, second, stops):
    assert bool(Group([host(failure="Down.", **first), host("two", **second)]).stoppers) == stops


def test_absent_host_is_this_deployments_only_if_it_looks_like_it():
    def alone(theirs, dropped=("away",)):
        (group,) = groups_of([host(label="A", looks=["A", ["a"]], absent={"away": theirs}, dropped=list(dropped))])
        return group.name, group.one_of_several, group.dropped

    assert alone(["A", ["a"]]) == ("A", False, ["away"])
    assert alone(["A", ["a"]], dropped=()) == ("A", False, [])
    assert alone(["B", ["a"]]) == ("A", True, [])
    assert alone(["A", ["b"]]) == ("A-one", True, [])
    assert not Gate([], True, {}, ["away"]).allows(STEPS["shadow_purge"])


def test_mistake_or_audit_on_any_host_holds_for_its_deployment():
    assert Group([host(), host("two", problems=["A typo."])]).stoppers == ["A typo."]
    assert Group([host(), host("two", audit=True)]).check_mode


def test_each_list_of_cells_has_one_taker():
    def takers(*lists):
        members = [host(str(n), **({"cells": cells} if cells else {})) for n, cells in enumerate(lists)]
        return [one.name for one in Group(members).takers]

    assert takers(["a", "b"], ["c"], ["b", "a"]) == ["0", "1"]
    assert takers(["a"], None, None) == ["1"]


def test_no_password_is_in_a_label():
    assert label_of({"cloud": ' {"auth": {"password": "secret"}}'}) is None
    assert label_of({"cloud": "admin", "region_name": "North"}) == "North"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *(
            (f"nova_cleanup_{typo}", "purge_older_than")
            for typo in "purge_older_then purge_older older_than shadow_purge_older_than purge_older_than_days".split()
        ),
        ("nova_cleanup_older_than_archive", "archive_older_than"),
        ("nova_cleanup_purge", "shadow_purge"),
        ("nova_cleanup_purge_shadow", "shadow_purge"),
        ("nova_cleanup_exclude_instance", "exclude_instances"),
        ("nova_cleanup_audti", "audit"),
        ("nova_cleanup_host", "hosts"),
        ("NOVA_CLEANUP_PLAN", "plan"),
        ("nova-cleanup-plan", "plan"),
        ("purge_older_than", "purge_older_than"),
        ("nova_cleanup_archive_age", "archive_older_than"),
        ("nova_clean_purge_older_than", "purge_older_than"),
        ("nova_cleanup_retention", "purge_older_than"),
        ("nova_cleanup_hold_projects", "exclude_projects"),
        ("nova_cleanup_exclude_servers", "exclude_instances"),
        ("exclude_projects", "exclude_projects"),
        ("nova_cleanup_dry_run", "audit"),
    ],
)
def test_near_miss_names_the_real_variable(typed, meant):
    (problem,) = check_names({typed: "365d"}).problems
    assert problem.startswith(f"{typed} is not a variable of this role. Did you mean nova_cleanup_{meant}?")


def test_any_one_slip_in_any_name_is_caught():
    rng = random.Random(2)
    for key in VARIABLES:
        at = rng.randrange(len(key))
        for typo in (key[:at] + key[at + 1 :], f"{key[:at]}q{key[at:]}", f"{key[:at]}q{key[at + 1 :]}"):
            assert check_names({f"nova_cleanup_{typo}": 1}).problems, typo


def test_users_own_variables_are_listed_and_stop_nothing():
    own = [f"nova_cleanup_{name}" for name in ("date", "logs_older_than", "report", "report_url", "results", "ticket")]
    made_from = {"nova_cleanup_purge_older_than": "{{ nova_cleanup_purge_older_than_days }}d"}
    others = ["nova_cleanup_purge_older_than_days", "nova_cleanup_schedule_name", "nova_cleanup_hosts", "nova_workers"]
    problems, (note,) = check_names({**dict.fromkeys([*own, *others, 1], object()), **made_from})
    assert problems == []
    assert note.partition(": ")[2] == f"{', '.join(own)}."


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            (f"{step}_older_than", value)
            for step in ("sweep", "archive", "history", "purge")
            for value in ("3m", "90", "", None)
        ),
        *((key, ["web-1"]) for key in ("exclude_instances", "instance_uuids", "preserve_ports")),
        *((key, value) for key in ("plan", "state_dir", "report_dir", "name") for value in ("", None)),
        *((key, -2) for key in ("workers", "batch_size", "sleep", "max_changes", "keep_reports", "database_timeout")),
        ("max_runtime", "soon"),
        ("clock_skew", "2"),
        ("cells", []),
        ("instance_uuids", None),
        ("project_ids", None),
    ],
)
def test_bad_value_is_named_by_its_variable(key, value):
    settings, (problem,) = check_values({key: value})
    assert settings == {}, problem
    assert problem.startswith(f"nova_cleanup_{key}"), problem


def test_null_switches_off_what_destroys_and_never_what_protects():
    empty = dict.fromkeys(("journal", "cells", "hold_down_hosts", "task_log", "shadow_purge", "validate_certs"))
    assert check_values(empty) == (
        {"journal": "", "hold_down_hosts": True, "task_log": False, "shadow_purge": False},
        [],
    )


def test_step_that_is_part_of_another_is_not_picked_alone_in_a_run():
    assert chosen_steps(["volume_mismatches"], {}) == []
    assert chosen_steps(["volume_mismatches"], {"audit": True}) == ["volume_mismatches"]


def test_near_miss_of_a_tag_is_named_and_other_tags_are_not():
    assert check_tags(["all", "never", "volumes", "deploy"]) == []
    assert check_tags(["purg", "volume"]) == [
        "There is no tag purg. Did you mean purge?",
        "There is no tag volume. Did you mean volumes?",
    ]


def test_timer_gets_what_destroys_less_and_absolute_paths():
    plain = {"purge_older_than": "400d", "shadow_purge": False, "workers": 4, "nova_config": ["a", "/b", "~/c"]}
    changes, notes = reconcile(plain, {"purge_older_than": "90d", "shadow_purge": True, "workers": 1}, Path("/here"))
    assert changes == {
        "nova_cleanup_purge_older_than": "400d",
        "nova_cleanup_shadow_purge": False,
        "nova_cleanup_nova_config": ["/here/a", "/b", "~/c"],
    }
    assert len(notes) == 3


def test_sweeps_share_one_budget_that_the_archive_does_not_touch():
    calls = calls_of(host(sweep_max_runtime="100s", max_runtime="1h"))

    def with_done(survey=10, **seconds):
        done = {(step, "one"): {"complete": True, "task_seconds": used} for step, used in seconds.items()}
        return Gate(list(calls.values()), True, done, survey_seconds=survey)

    early = with_done(**dict.fromkeys(SWEEPS, 5), archive=3000)
    assert early.arguments(calls["mapping_purge", "one"])["max_runtime"] == f"{90 - 5 * len(SWEEPS)}s"
    greedy = with_done(**dict.fromkeys(SWEEPS, 500))
    shares = [int(greedy.arguments(calls[step, "one"])["max_runtime"][:-1]) for step in (*SWEEPS, "mapping_purge")]
    assert 45 < shares[0] < 50
    assert min(shares) >= 3
    assert early.arguments(calls["shadow_purge", "one"])["max_runtime"] == "1h"
    late = with_done(survey=100)
    assert not late.starts(calls["volumes", "one"])
    assert "nova_cleanup_sweep_max_runtime is used up" in late.result(calls["volumes", "one"])["stopped"]
    assert late.starts(calls["archive", "one"])
    assert not late.is_open(STEPS["shadow_purge"])


@pytest.mark.parametrize(
    ("settings", "share"), [({}, "1200s"), ({"history_trim": True}, "900s"), ({"shadow_purge": False}, "1800s")]
)
def test_schedule_shares_its_budget_among_all_that_runs(settings, share):
    assert budgets(60, settings) == {"nova_cleanup_max_runtime": share, "nova_cleanup_sweep_max_runtime": share}


def test_survey_removes_only_its_own_abandoned_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned, in_use, users = scratch.new_folder(), scratch.new_folder(), tmp_path / "nova-cleanup-survey-notes"
    users.mkdir()
    for folder in (abandoned, users):
        os.utime(folder, (0, 0))
    monkeypatch.setattr("time.time", lambda: 2.0**32)  # a clock that is ahead of the file system's
    new = scratch.new_folder()
    assert set(tmp_path.iterdir()) == {in_use, users, new}
