"""The policy in Nova's config and in /etc/nova-cleanup/policy.d, and the timer that writes it."""

import json
import shlex
import shutil

import pytest

from tests.database.nova import held
from tests.database.plays import controllers, ours, schedule, timer
from tests.lab import releases
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report, with_etc
from tests.lab.paths import ROOT

X = "0123456789abcdef0123456789abcdef"
RUN = "stacktidy.cleanup.run"
BOLD = {"archive_older_than": "0", "purge_older_than": "0"}


def playbooks(test):
    return pytest.mark.slow(pytest.mark.own_server(test))


def with_policy(nova, path, text):
    path.write_text(f"[nova_cleanup]\n{text}\n")
    return {"nova_config": [nova.databases.config, path]}


def test_modules_obey_the_policy_and_say_what_it_changed(nova, tmp_path):
    young, middle, old = (nova.instance(days) for days in (10, 100, 400))
    kept = [nova.instance(400, project_id=X), nova.archived(400, project_id=X), nova.archived(400)]
    text = f"archive_older_than = 62d\npurge_older_than = 365d\nexclude_projects = {X}\nexclude_instances = {kept[2]}"
    config = with_policy(nova, tmp_path / "keep.conf", text)
    archive = nova.converge("archive_deleted", older_than="0", discard_before="2026-01-01T00:00", **config)
    assert archive["policy_changes"][0] == {"option": "older_than", "given": "0", "applied": "62d"}
    assert held(archive)[kept[0]] == "excluded"
    nova.run("archive_deleted", older_than="0", discard_older_than="0", **config)
    nova.run("instance_mapping_purge", **config)
    purge = nova.run("shadow_purge", older_than="0", **config)
    assert "The policy changed older_than from 0 to 365d" in purge["notes"][0]
    assert [nova.place(uuid) for uuid in (young, middle, old)] == ["main", "shadow", "gone"]
    assert [(nova.place(uuid), nova.api_count(uuid)) for uuid in kept] == [("main", 3), ("shadow", 3), ("shadow", 3)]
    shown = nova.run("cell_info", **config)["policy"]
    assert (shown["purge_older_than"], shown["exclude_projects"]) == ("365d", [X])
    assert shown["files"] == [str(tmp_path / "keep.conf")]


def test_policy_never_makes_a_call_destroy_more(nova, tmp_path):
    uuids = [nova.instance(10), nova.instance(400), nova.archived(400)]
    config = with_policy(nova, tmp_path / "bold.conf", "archive_older_than = 0\npurge_older_than = 0\nmax_purge = 9")
    nova.run("archive_deleted", **config)
    nova.fail("shadow_purge", older_than=None, **config)
    nova.fail("shadow_purge", older_than="90d", max_purge=1, **config)
    assert [nova.place(uuid) for uuid in uuids] == ["main", "shadow", "shadow"]


@playbooks
def test_limit_of_the_policy_stops_a_run_but_not_an_audit(nova, tmp_path):
    uuids = [nova.instance(400), nova.archived(400)]
    config = with_policy(nova, tmp_path / "limit.conf", "max_purge = 0")
    assert "but max_purge is 0" in nova.fail("shadow_purge", older_than="0", max_purge=5, **config)["msg"]
    assert "A run would fail" in passed(nova.playbook("audit", tmp_path, **BOLD, **config))
    assert nova.playbook("run", tmp_path, **BOLD, **config).returncode == 2
    assert [nova.place(uuid) for uuid in uuids] == ["shadow", "shadow"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["unreadable", "unknown key"])
def test_policy_that_cannot_be_read_stops_the_archive_and_the_purges(nova, tmp_path, fault):
    nova.instance(400), nova.archived(400)
    (path := tmp_path / "policy.d/legal").parent.mkdir()
    path.symlink_to("gone") if fault == "unreadable" else path.write_text("[nova_cleanup]\nexclude_project = a\n")
    before = nova.snapshot()
    for module in ("archive_deleted", "history_trim", "instance_mapping_purge", "shadow_purge"):
        assert "/etc/nova-cleanup/policy.d/legal" in nova.fail(module, older_than="0", prefix=with_etc(tmp_path))["msg"]
    assert nova.snapshot() == before


@pytest.mark.slow
def test_policy_in_novas_usual_files_counts_for_a_call_that_does_not_name_them(nova, tmp_path):
    uuid, prefix = nova.archived(400), ["proot", f"--bind={tmp_path}:/etc/nova"]
    (tmp_path / "nova.conf.d").mkdir()
    with_policy(nova, tmp_path / "nova.conf.d/keep.conf", "purge_older_than = 3650d")
    nova.run("shadow_purge", prefix=prefix)
    nova.run("shadow_purge", prefix=prefix, nova_config=None, api_database_url=nova.server.url("nova_api"))
    assert nova.place(uuid) == "shadow"


@playbooks
def test_after_the_schedule_no_command_destroys_more_than_the_timer(nova, tmp_path):
    of_project = [nova.instance(400, project_id=X), nova.archived(400, project_id=X)]
    accepted, young, middle, old = nova.archived(400), nova.instance(10), nova.archived(100), nova.archived(400)
    etc, plan = with_etc(tmp_path / "etc"), tmp_path / "reports/audit-latest.json"
    passed(nova.playbook("audit", tmp_path, **BOLD))

    entry = {"subject": accepted, "reason": "Ticket 1", "until": "2999-01-01"}
    nightly = {"purge_older_than": "365d", "exclude_projects": [X], "accepted": [entry], "prefix": etc}
    own = {name.removeprefix("nova_cleanup_"): value for name, value in timer(tmp_path).items()}
    passed(nova.playbook("schedule", tmp_path, **nightly, **own))
    policy = tmp_path / "etc/policy.d/nova-cleanup.conf"
    assert (policy.stat().st_mode & 0o777, policy.parent.stat().st_mode & 0o777) == (0o644, 0o755)
    assert f"policy.d/{policy.name} is kept" in passed(
        nova.playbook("schedule", tmp_path, prefix=etc, schedule_state="absent", **own)
    )

    passed(nova.playbook("run", tmp_path, prefix=etc, plan=plan, purge_older_than=None))
    output = passed(nova.playbook("run", tmp_path, prefix=etc, **BOLD))
    nova.run("shadow_purge", older_than="0", prefix=etc, nova_config=None, api_database_url=nova.server.url("nova_api"))
    assert [nova.place(uuid) for uuid in of_project] == ["main", "shadow"]
    assert [nova.place(uuid) for uuid in (accepted, young, middle, old)] == ["shadow", "main", "shadow", "gone"]
    assert "The policy changed nova_cleanup_purge_older_than from 0 to 365d" in output
    assert report(tmp_path)["policy"]["exclude_projects"] == [X]
    assert f"<td>exclude_projects</td><td>{X}</td>" in (tmp_path / "reports/run-latest.html").read_text()


@playbooks
def test_timer_with_another_config_folder_obeys_that_folder_and_says_how_others_can(nova, tmp_path):
    by_hand, by_other_host, free = (nova.archived(400) for _ in range(3))
    inventory = controllers(tmp_path, one={}, two={"exclude_instances": [by_other_host]})
    listed = json.loads(json.dumps(nova.variables(tmp_path, purge_older_than="365d"), default=str))
    output = passed(schedule(tmp_path, *inventory, "--limit", "one", "-e", "nova_cleanup_hosts=all", **listed))
    assert f"must name {tmp_path}/policy.d in nova_cleanup_nova_config" in output
    (tmp_path / "policy.d/legal.conf").write_text(f"[nova_cleanup]\nexclude_instances = {by_hand}\n")
    passed(ansible("ansible-playbook", RUN, "-e", f"@{tmp_path}/nova-cleanup.yml", **NO_CA_BUNDLE))
    assert [nova.place(uuid) for uuid in (by_hand, by_other_host, free)] == ["shadow", "shadow", "gone"]


@playbooks
def test_policy_of_another_controller_is_obeyed(nova, tmp_path):
    uuid, config = nova.archived(100), nova.databases.config
    theirs = with_policy(nova, tmp_path / "keep.conf", "purge_older_than = 365d")
    inventory = controllers(tmp_path, one={"nova_config": [config]}, two=theirs)
    variables = ours(hosts="all", state_dir=tmp_path, cloud_steps=False, **BOLD)
    passed(ansible("ansible-playbook", RUN, *inventory, variables=variables, **NO_CA_BUNDLE))
    assert nova.place(uuid) == "shadow"


def test_explain_goes_by_the_policy(nova, tmp_path):
    uuid = nova.instance(100)
    story = nova.run("explain_info", subject=uuid, **with_policy(nova, tmp_path / "c", f"exclude_instances = {uuid}"))
    assert "It will not be archived or purged." in " ".join(story["story"])
    assert "deleted permanently" not in " ".join(nova.run("explain_info", subject=uuid)["story"])


@playbooks
def test_timers_file_keeps_its_lists_and_its_text(nova, tmp_path):
    excluded, name = nova.archived(400), "a {{ 6 * 7 }} caf\u00e9 \u2028\"'\\ {% no"
    listed = nova.variables(tmp_path, purge_older_than="365d", exclude_instances=[excluded])
    (tmp_path / "name.yml").write_text(f"nova_cleanup_name: !unsafe {json.dumps(name)}")
    passed(schedule(tmp_path, "-e", "@name.yml", **json.loads(json.dumps(listed, default=str))))
    shutil.rmtree(tmp_path / "policy.d", ignore_errors=True), (tmp_path / "policy.d").mkdir()
    (command,) = (line for line in (tmp_path / "nova-cleanup.service").read_text().splitlines() if "ExecStart" in line)
    free = nova.archived(400)
    passed(ansible("ansible-playbook", *shlex.split(command)[1:], **NO_CA_BUNDLE))
    assert [nova.place(excluded), nova.place(free)] == ["shadow", "gone"]
    assert report(tmp_path)["name"] == name


@playbooks
def test_timers_file_of_release_1_1_0_is_refused_where_ansible_would_lose_its_lists(nova, tmp_path):
    samples = ROOT / "tests/released/1.1.0"
    uuid = nova.archived(400, uuid=json.loads((samples / "ids.json").read_text())["held"])
    oldest = releases.ansible_python(releases.OLDEST_ANSIBLE).with_name("ansible-playbook")
    command = (oldest, RUN, "-e", f"@{samples}/nova-cleanup.yml")
    done = ansible(*command, variables=nova.variables(tmp_path, purge_older_than=None), **NO_CA_BUNDLE)
    assert nova.place(uuid) == "shadow"
    assert done.returncode == 2
    assert "Install the schedule again" in done.stdout


@pytest.mark.parametrize("option", ["exclude_projects", "project_ids"])
def test_id_that_yaml_has_read_as_a_number_is_refused(nova, option):
    uuids = [nova.archived(400, project_id="83"), nova.archived(400, project_id="0123")]
    assert "in quotes" in nova.fail("shadow_purge", older_than="0", **{option: [83]})["msg"]
    assert [nova.place(uuid) for uuid in uuids] == ["shadow", "shadow"]
