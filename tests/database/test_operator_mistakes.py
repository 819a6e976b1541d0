"""Tests an operator's common mistakes through Ansible itself. tests/unit/role has more cases of each mistake."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.database.nova import ago
from tests.database.plays import ROLE, controllers, own_playbook, play, schedule
from tests.lab.commands import ansible, environment, passed, report
from tests.lab.processes import family, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


def metric(folder, name):
    found = re.search(rf"^nova_cleanup_{name}\S* (\S+)$", (folder / "reports/nova_cleanup_run.prom").read_text(), re.M)
    return found and float(found[1])


def test_longer_retention_beats_the_plan_and_the_report_says_so(nova, tmp_path):
    deleted, archived, ancient, young = nova.instance(200), nova.archived(200), nova.archived(400), nova.instance(10)
    passed(nova.playbook("audit", tmp_path, archive_older_than="7d", include_unknown=True, max_changes=50))
    plan = json.loads((tmp_path / "reports/audit-latest.json").read_text())
    (tmp_path / "plan.json").write_text(json.dumps({**plan, "started": f"{ago(67):%Y-%m-%dT%H:%M:%SZ}"}))
    given = {"purge_older_than": "365d", "include_unknown": False, "exclude_instances": [ancient]}
    output = passed(nova.playbook("run", tmp_path, plan=tmp_path / "plan.json", **given))
    assert [nova.place(uuid) for uuid in (deleted, archived, ancient, young)] == ["shadow"] * 4
    result = report(tmp_path)
    assert {one["variable"]: one["applied"] for one in result["plan"]["choices"]} == {
        f"nova_cleanup_{name}": "the variable" for name in given
    }
    options = result["options"]
    assert options["include_unknown"] is False
    assert options["exclude_instances"] == [ancient]
    assert options["max_changes"] == 50
    assert "disagree with the plan" in output
    assert "The plan is 67 days old" in output
    page = (tmp_path / "reports/run-latest.html").read_text()
    assert "<td>nova_cleanup_purge_older_than</td><td>365d</td>" in page


def test_default_does_not_override_a_plan_but_the_same_value_does_if_it_is_set(nova, tmp_path):
    uuid, plan = nova.archived(60, mapped_to="nothing"), tmp_path / "reports/audit-latest.json"
    passed(nova.playbook("audit", tmp_path, purge_older_than="40d"))
    passed(nova.playbook("run", tmp_path, plan=plan, purge_older_than="90d"))
    assert nova.place(uuid) == "shadow"
    passed(nova.playbook("run", tmp_path, plan=plan, purge_older_than=None))
    assert nova.place(uuid) == "gone"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("-e nova_cleanup_purge_older_then=365d", "Did you mean nova_cleanup_purge_older_than?"),
        pytest.param(
            "-e nova_cleanup_purge_older_than=12m",
            "nova_cleanup_purge_older_than: cannot read '12m'",
            marks=pytest.mark.extra,
        ),
        ("-e nova_cleanup_cells=cell9", "nova_cleanup_cells: no single cell is called 'cell9'"),
        ("-e nova_cleanup_plan=/nonexistent", "nova_cleanup_plan: Cannot read the report /nonexistent"),
        ("-e nova_cleanup_report_dir=/dev/null/reports", "or change nova_cleanup_report_dir"),
        ("--skip-tags purg", "There is no tag purg. Did you mean purge?"),
    ],
)
def test_mistake_is_printed_once_by_its_name_and_before_any_change(nova, tmp_path, arguments, said):
    nova.instance(200), nova.archived(200), nova.instance(mapped_to=None)
    before = nova.snapshot()
    done = nova.playbook("run", tmp_path, *arguments.split(), purge_older_than=None)
    assert done.returncode == 2, done.stdout
    assert done.stdout.count(said) == 1, done.stdout
    assert nova.snapshot() == before


@pytest.mark.extra
def test_home_that_cannot_be_written_names_the_state_folder(nova, tmp_path):
    done = nova.playbook(
        "run", None, env={"HOME": "/dev/null", "ANSIBLE_HOME": tmp_path, "ANSIBLE_REMOTE_TMP": tmp_path}
    )
    assert done.returncode == 2
    assert "or change nova_cleanup_state_dir" in done.stdout


def test_step_that_fails_is_told_once_and_holds_the_purges_back(nova, tmp_path):
    old, broken = nova.instance(200), nova.instance(mapped_to=None)
    done = nova.playbook("run", tmp_path, journal="/dev/null/journal")
    assert done.returncode == 2, done.stdout
    assert done.stdout.count("set nova_cleanup_journal to another path") == 1, done.stdout
    assert "because step mapping_repair did not finish" in done.stdout
    assert nova.place(old) == "shadow"
    assert nova.api_count(broken) == 3


def test_nothing_of_the_callers_changes_what_is_held_back(nova, tmp_path):
    excluded, unfixed, free = nova.archived(200), nova.archived(200), nova.archived(200)
    bold = {"exclude_instances": [], "older_than": "0"}
    names = "_excluded _cells _step _nova_cleanup_held _nova_cleanup_options _nova_cleanup_mapping_purge".split()
    site = play(
        module_defaults={f"stacktidy.cleanup.nova_{name}": bold for name in ("shadow_purge", "instance_mapping_purge")},
        pre_tasks=[{"set_fact": dict.fromkeys(names, [])}],  # noqa: RUF024
        roles=[ROLE],
    )
    overrides = {"_nova_cleanup_survey": {"work": True}, "_nova_cleanup_run": {"batch": ["localhost"]}}
    limits = {"nova_cleanup_exclude_instances": [excluded], "nova_cleanup_instance_uuids": [excluded, free]}
    output = passed(own_playbook(nova, tmp_path, [site], nova_cleanup_ticket=7, **overrides, **limits))
    assert [nova.place(uuid) for uuid in (excluded, unfixed, free)] == ["shadow", "shadow", "gone"]
    assert "ignored them: nova_cleanup_ticket." in output


@pytest.mark.parametrize(
    ("first", "said"),
    [
        ({"shadow_purge": False, "database_parameters": {"password": "wrong"}}, "two cannot replace the"),
        ({"purge_older_than": "400d", "workers": "many"}, "because a host dropped out"),
        pytest.param({"shadow_purge": False}, "No step was picked", marks=pytest.mark.extra),
    ],
)
def test_second_controller_does_not_purge_what_the_first_would_have_kept(nova, tmp_path, first, said):
    uuid = nova.archived(200, mapped_to="nothing")
    inventory = controllers(tmp_path, one={"purge_older_than": "90d", **first}, two={"purge_older_than": "90d"})
    done = nova.playbook("run", tmp_path, *inventory, "--tags=shadow_purge", hosts="all", purge_older_than=None)
    assert done.returncode == 2, done.stdout
    assert said in done.stdout, done.stdout
    assert nova.place(uuid) == "shadow", done.stdout


def test_deployments_in_separate_batches_keep_their_files_apart(nova, tmp_path):
    inventory = controllers(tmp_path, one={"name": "North"}, two={"name": "South"})
    passed(own_playbook(nova, tmp_path, [play(hosts="all", serial=1, roles=[ROLE])], *inventory))
    assert sorted(path.parent.name for path in tmp_path.glob("state/reports/**/run-latest.json")) == ["North", "South"]


def test_command_of_a_story_keeps_to_its_own_deployment(nova, tmp_path):
    inventory = controllers(tmp_path, one={"name": "North"}, two={"name": "South"}, three={"name": "South"})
    told = passed(nova.playbook("explain", tmp_path, *inventory, hosts="all", subject=nova.instance(mapped_to=None)))
    limits = re.findall(r"^ansible-playbook \S+ --limit (\S+)", told, re.MULTILINE)
    assert sorted(limits) == ["one", "two,three"]


def test_our_playbook_fails_when_no_step_is_picked(nova, tmp_path):
    done = nova.playbook("run", tmp_path, "--tags", "deploy")
    assert done.returncode == 2
    assert "No step was picked" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_in_a_larger_playbook_other_tags_do_nothing_and_the_roles_own_tag_does_all(nova, tmp_path):
    uuid = nova.instance(200)
    site = [{"import_playbook": "stacktidy.cleanup.run"}, play(roles=[{"role": ROLE, "tags": ["tidy"]}])]
    passed(own_playbook(nova, tmp_path, site, "--tags", "deploy"))
    assert nova.place(uuid) == "main"
    assert not (tmp_path / "state").exists()
    passed(own_playbook(nova, tmp_path, site, "--tags", "tidy", "--skip-tags", "shadow_purge"))
    assert nova.place(uuid) == "shadow"


@pytest.mark.extra
def test_tag_on_include_role_picks_no_step_and_the_advice_works(nova, tmp_path):
    uuid = nova.instance(200)
    for more, place in (({}, "main"), ({"apply": {"tags": ["tidy"]}}, "gone")):
        site = [play(tasks=[{"include_role": {"name": ROLE, **more}, "tags": ["tidy"]}])]
        output = " ".join(passed(own_playbook(nova, tmp_path, site, "--tags", "tidy")).split())
        assert ("Add apply: {tags: [tidy]}" in output, nova.place(uuid)) == (not more, place)


def test_role_that_is_included_twice_starts_afresh(nova, tmp_path):
    uuid = nova.instance(200)
    uses = [{"nova_cleanup_audit": True}, {"nova_cleanup_shadow_purge": False}]
    passed(own_playbook(nova, tmp_path, [play(tasks=[{"include_role": {"name": ROLE}, "vars": one} for one in uses])]))
    assert nova.place(uuid) == "shadow"
    assert report(tmp_path / "state", "audit")["totals"]["purged_instances"] == 1


def test_run_that_is_killed_or_runs_out_of_time_is_no_success(nova, tmp_path):
    passed(nova.playbook("run", tmp_path))
    last = metric(tmp_path, "last_success_timestamp_seconds")
    assert metric(tmp_path, "success") == 1
    assert metric(tmp_path, "running") == 0
    for _ in range(10):
        nova.instance(70)
    slow = {"batch_size": 1, "workers": 1, "sleep": 60}
    variables = json.dumps(nova.variables(tmp_path, **slow), default=str)
    command = [Path(sys.executable).parent / "ansible-playbook", "stacktidy.cleanup.run", "-e", variables]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, env=environment(TMPDIR=tmp_path), **quiet) as process:
        try:
            wait_for(lambda: nova.count("shadow_instances"), "the archive to begin")
        finally:
            for pid in family(process.pid):
                os.kill(pid, signal.SIGKILL)
    assert metric(tmp_path, "success") == 0
    assert metric(tmp_path, "running") == 1
    subprocess.run(
        ["promtool", "check", "metrics"], input=(tmp_path / "reports/nova_cleanup_run.prom").read_bytes(), check=True
    )
    passed(nova.playbook("run", tmp_path, max_runtime="1", **slow))
    assert metric(tmp_path, "success") == 0
    assert metric(tmp_path, "running") == 0
    assert metric(tmp_path, "last_success_timestamp_seconds") == last


def test_run_in_check_mode_leaves_the_reviewed_plan_and_the_metrics_alone(nova, tmp_path):
    passed(nova.playbook("audit", tmp_path, keep_reports=1))
    kept = {path: path.read_text() for path in tmp_path.glob("reports/*")}
    nova.instance(200)
    passed(nova.playbook("run", tmp_path, "--check", keep_reports=1))
    assert {path: path.read_text() for path in tmp_path.glob("reports/*") if not path.name.startswith("check-")} == kept
    assert report(tmp_path, "check")["totals"]["purged_instances"] == 1
    assert "<td>Leaked volumes</td><td>not checked</td>" in (tmp_path / "reports/check-latest.html").read_text()


def test_relative_path_is_refused_if_the_commands_folder_cannot_be_entered(nova):
    closed = {"env": {"NOVA_CLEANUP_FOLDER": "/dev/null/closed"}}
    uuid = nova.archived(70)
    message = nova.fail("instance_mapping_purge", journal="journal.jsonl", **closed)["msg"]
    assert message.startswith("nova_cleanup_journal: journal.jsonl is a relative path")
    assert nova.api_count(uuid) == 3
    assert nova.run("instance_mapping_purge", **closed)["changed"]


@pytest.mark.extra
def test_what_was_set_is_scheduled(nova, tmp_path):
    uuid, ancient = nova.archived(200), nova.archived(500)
    plain = "nova_cleanup_purge_older_than=400d nova_cleanup_cloud_steps=false nova_cleanup_state_dir=state"
    listed = {"nova_cleanup_purge_older_than": "90d", "nova_cleanup_nova_config": [nova.databases.config]}
    accepted = nova.instance(mapped_to=None)
    (tmp_path / "own.yml").write_text(f"nova_cleanup_accepted: [{{subject: {accepted}, reason: r, until: 2999-01-01}}]")
    output = passed(schedule(tmp_path, "-e", plain, "-e", "@own.yml", **listed))
    assert "is set twice" in output
    assert "after this time: 400d" in output
    passed(ansible("ansible-playbook", "stacktidy.cleanup.run", "-e", f"@{tmp_path}/nova-cleanup.yml", cwd=Path("/")))
    assert nova.place(uuid) == "shadow"
    assert nova.place(ancient) == "gone"
    assert report(tmp_path / "state")["ok"] is True
    assert report(tmp_path / "state")["totals"]["accepted"] == 1


def test_schedule_with_mistakes_names_them_all_and_installs_nothing(tmp_path):
    plain = "nova_cleanup_purge_older_then=400d nova_cleanup_schedule_playbok=audit nova_cleanup_sweep_older_than=3m"
    listed = {
        "nova_cleanup_archive_older_than": 30,
        "nova_cleanup_workers": "many",
        "nova_cleanup_adit": 1,
        "cells": [],
    }
    done = schedule(tmp_path, "-e", plain, **listed)
    assert done.returncode == 2
    assert list(tmp_path.iterdir()) == []
    meant = ("purge_older_than", "schedule_playbook", "audit", "cells")
    bad = ("sweep_older_than", "archive_older_than", "workers")
    for said in (
        *(f"Did you mean nova_cleanup_{name}?" for name in meant),
        *(f"nova_cleanup_{name}: " for name in bad),
    ):
        assert done.stdout.count(said) == 1, said
    passed(schedule(tmp_path, "-e", "nova_cleanup_purge_older_then=400d nova_cleanup_schedule_state=absent", **listed))
