from dataclasses import replace

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.gate import Gate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.unseen import Unseen
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.table import STEPS

from tests.unit.role.plays import COMPLETE, REQUESTS, SWEEPS, A, B, C, calls_of, gate, host, plan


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


def test_mapping_purge_learns_which_servers_stay_for_an_accepted_finding():
    entry = {"id": f"unbind_port:x:{A}", "reason": "Ticket 1"}
    held, calls = gate({"volumes": {"accepted_instances": [B]}}, host(accepted=[entry]))
    assert held.arguments(calls["mapping_purge", "one"])["accepted_instances"] == [A, B]


def test_what_the_survey_found_is_held_unless_the_module_has_finished():
    calls = list(calls_of(host(steps=["volumes", "archive"])).values())
    calls[0] = replace(calls[0], result={"held_instances": [A], "instances_to_fix": [B]})
    for done, held in (({}, [A, B]), ({"failed": True}, [A, B]), ({**COMPLETE, "held_instances": [C]}, [C])):
        assert Gate(calls, True, {("volumes", "one"): done}).arguments(calls[1])["exclude_instances"] == held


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


@pytest.mark.parametrize(("servers", "archives"), [([A], True), ([], False)])
def test_archive_waits_if_we_cannot_tell_which_server_an_accepted_entry_is_about(servers, archives):
    plain, calls = gate({})
    unsure = replace(plain, unseen=[Unseen("subject x", ["volumes"], servers)])
    assert unsure.allows(STEPS["archive"]) == archives
    assert unsure.arguments(calls["archive", "one"])["exclude_instances"] == servers
