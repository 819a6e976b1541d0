"""Subjects, limits, accepted findings, fetched reports and the undo, through Ansible itself."""

import json
import re
import shlex
import time

import pytest

from tests.database.nova import ago, new_uuid, once
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.seed import seed
from tests.lab.sql_server import PASSWORD

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


def advised(output):
    return shlex.split(re.findall(r"^ansible-playbook .*", output, re.MULTILINE)[-1])


def test_plan_of_a_subject_keeps_the_run_to_it_and_leaves_the_nightly_files_alone(nova, tmp_path):
    subject, other, unmapped = nova.instance(100), nova.instance(100, display_name="web"), nova.instance(mapped_to=None)
    passed(nova.playbook("audit", tmp_path, subject=subject.upper()))
    plan = tmp_path / "reports/subject-audit-latest.json"
    assert "the plan is about" in nova.playbook("run", tmp_path, plan=plan, subject=other).stdout
    passed(nova.playbook("run", tmp_path, plan=plan))
    assert nova.place(subject) == "gone"
    assert nova.place(other) == "main"
    assert "subject is not a server's UUID" in passed(nova.playbook("run", tmp_path, subject="Web"))
    assert nova.place(other) == "main"
    assert nova.run("instance_info", instance_uuids=[unmapped])["instances"][0]["mapping"] == "no_cell"
    assert {path.name.partition("-")[0] for path in (tmp_path / "reports").iterdir()} == {"subject"}


def test_limit_counts_the_archive_and_the_purge_together_and_the_export_has_both(nova, tmp_path):
    uuids = [nova.instance(100), nova.archived(100)]
    assert "A run would fail. 2 servers would be deleted permanently" in passed(
        nova.playbook("audit", tmp_path, max_purge=1)
    )
    assert report(tmp_path, "audit")["totals"]["purged_instances"] == 2
    assert nova.playbook("run", tmp_path, max_purge=1).returncode == 2
    assert [nova.place(uuid) for uuid in uuids] == ["shadow", "shadow"]
    assert nova.api_count(uuids[1]) == 3
    assert ["nova_cleanup_max_purge is 1" in problem for problem in report(tmp_path)["problems"]] == [True]
    uuids.append(nova.instance(100))
    passed(nova.playbook("run", tmp_path, max_purge=3, export_dir=tmp_path / "export"))
    lines = next((tmp_path / "export").iterdir()).read_text().splitlines()
    assert sorted(json.loads(line)["uuid"] for line in lines) == sorted(uuids)


def test_accepted_list_as_typed_in_yaml_passes_the_gate_keeps_evidence_and_names_stale_entries(nova, tmp_path):
    orphan, named, gone = nova.archived(100), nova.instance(100), nova.instance(100)
    (tmp_path / "vars.yml").write_text(
        "nova_cleanup_accepted:\n"
        f"  - {{kind: orphaned_mapping, reason: Ticket 12, until: {ago(-5):%Y-%m-%d}}}\n"
        f"  - {{id: 'release_volume:a:{named}', reason: 13}}\n"
        f"  - {{subject: {gone}, reason: Old, until: 2020-01-01}}\n"
    )
    passed(nova.playbook("run", tmp_path, "-e", f"@{tmp_path}/vars.yml", fail_on_findings=True))
    assert [nova.place(uuid) for uuid in (orphan, named, gone)] == ["shadow", "main", "gone"]
    run = report(tmp_path)
    assert run["verdict"].startswith("Cleanup: 1 finding accepted, 1 instance purged, 2 instances held back")
    ended, unused = run["notes"]
    assert f"{gone} ended on 2020-01-01" in ended
    assert f"{named} matches no finding" in unused
    metrics = (tmp_path / "reports/nova_cleanup_run.prom").read_text()
    assert 'outcome="accepted"} 1' in metrics
    assert 'needs_person{mode="run"} 0' in metrics


def test_nothing_is_purged_while_only_a_step_that_is_off_could_find_an_accepted_entrys_server(nova, tmp_path):
    leaky, other = nova.archived(100), nova.archived(100)
    by_volume = [{"subject": new_uuid(), "reason": "Ticket 1"}]
    passed(nova.playbook("run", tmp_path, accepted=by_volume))
    told = " ".join(report(tmp_path)["notes"])
    assert "that could remove records that an accepted finding needs" in told
    assert "remove it" not in told
    assert [nova.place(uuid) for uuid in (leaky, other)] == ["shadow", "shadow"]
    by_server = [{"subject": leaky, "kind": "leaked_attachment", "reason": "Ticket 1"}]
    passed(nova.playbook("run", tmp_path, accepted=by_server, fail_on_findings=True))
    assert [nova.place(uuid) for uuid in (leaky, other)] == ["shadow", "gone"]
    assert nova.api_count(leaky) == 3


def test_count_for_the_limit_is_not_cut_short_by_the_sweeps_budget(nova, tmp_path):
    uuid = nova.archived(100, mapped_to="nothing")
    with nova.through_proxy(hook := once("FROM `?shadow_instances`? t", lambda: time.sleep(7))) as proxied:
        limits = {"max_purge": 1, "sweep_max_runtime": "6s"}
        passed(nova.playbook("run", tmp_path, "--tags", "archive,shadow_purge", **limits, **proxied))
    assert hook.fired
    assert nova.place(uuid) == "gone"


@pytest.mark.extra
def test_reports_reach_the_controller_and_a_plan_goes_back_from_there(nova, tmp_path, ssh):
    """Relative paths start in different folders on the two sides, as they would on two machines."""
    reviewed, struck_out = (nova.instance(mapped_to=None) for _ in range(2))
    (tmp_path / "inventory.json").write_text(json.dumps({"all": {"hosts": {"node": ssh}}}, default=str))

    def play(name, **more):
        variables = nova.variables(tmp_path / "state", hosts="node", fetch_dir="artifacts", **more)
        command = ("ansible-playbook", f"stacktidy.cleanup.{name}", "-i", "inventory.json", "--tags", "mapping_repair")
        return ansible(*command, variables=variables, cwd=tmp_path, **NO_CA_BUNDLE)

    assert "On the controller" in passed(play("audit"))
    for name in ("audit-latest.json", "audit-latest.html", "audit-latest.csv"):
        assert (tmp_path / "artifacts" / name).read_bytes() == (tmp_path / "state/reports" / name).read_bytes()
    plan = json.loads((tmp_path / "artifacts/audit-latest.json").read_text())
    plan["findings"] = [finding for finding in plan["findings"] if finding["instance_uuid"] != struck_out]
    (tmp_path / "artifacts/audit-latest.json").write_text(json.dumps(plan))
    passed(play("run", plan="artifacts/audit-latest.json"))
    run = json.loads((tmp_path / "artifacts/run-latest.json").read_text())
    assert [(one["instance_uuid"], one["outcome"]) for one in run["findings"]] == [(reviewed, "done")]
    assert run["plan"]["path"] == str(tmp_path / "artifacts/audit-latest.json")


def test_fetch_folder_that_cannot_be_written_stops_the_run_before_any_change(nova, tmp_path):
    uuid = nova.instance(100)
    (tmp_path / "file").touch()
    done = nova.playbook("run", tmp_path, fetch_dir=tmp_path / "file/reports")
    assert done.returncode == 2
    assert "nova_cleanup_fetch_dir: Cannot write" in done.stdout
    assert nova.place(uuid) == "main"


@pytest.mark.extra
def test_undo_lists_previews_and_restores_by_its_own_commands_and_old_journals_are_pruned(nova, tmp_path):
    uuid, folder = nova.archived(70), tmp_path / "journals"
    folder.mkdir()
    for name in ("2020-01-01T000000Z.jsonl", "2020-01-02T000000Z.jsonl", "mine.jsonl"):
        (folder / name).touch()
    passed(nova.playbook("run", tmp_path, "--tags", "mapping_purge", keep_journals=2))
    older, journal, mine = sorted(folder.iterdir())
    assert older.name == "2020-01-02T000000Z.jsonl"
    assert mine.name == "mine.jsonl"
    assert nova.api_count(uuid) == 0
    remote = {**json.loads(journal.read_text()), "id": f"delete_volume:a:{uuid}", "rows": [], "remote": {"id": "a"}}
    journal.write_text(journal.read_text() + json.dumps(remote) + "\n")

    listing = passed(nova.playbook("undo", tmp_path))
    assert f"{journal.name}: 1 purge mapping, 1 delete volume (cannot be undone)" in listing
    preview = passed(ansible(*advised(listing), **NO_CA_BUNDLE))
    assert "3 rows would be put back" in preview
    assert "data were deleted permanently" in preview
    assert nova.api_count(uuid) == 0
    assert "changed=1" in passed(ansible(*advised(preview), **NO_CA_BUNDLE))
    assert nova.api_count(uuid) == 3
    assert "there is no journal latest" in nova.playbook("undo", tmp_path, undo_journal="latest").stdout


def test_command_of_a_story_has_no_password_and_says_what_it_lacks(nova, tmp_path):
    uuid, url = nova.instance(mapped_to=None), nova.server.url("nova_api")
    folder = tmp_path / "needs quotes {x}"
    told = passed(nova.playbook("explain", folder, subject=uuid, api_database_url=url, mapping_repair=False))
    assert PASSWORD not in told
    assert "Give these again: nova_cleanup_api_database_url." in told
    assert "Cinder: not checked." in told
    assert f"Fixed: broken mapping (server {uuid})." in passed(ansible(*advised(told), **NO_CA_BUNDLE))
    assert report(folder, "subject-run")["totals"]["done"] == 1
    assert nova.run("instance_info", instance_uuids=[uuid])["instances"][0]["mapping"] == "ok"


def test_story_reads_no_more_rows_of_a_larger_cloud_and_passes_over_each_shadow_table_once(nova):
    def rows_read(subject):
        def count():
            return sum(int(row["Value"]) for row in nova.sql("SHOW GLOBAL STATUS LIKE 'Handler_read_%next'"))

        before = count()
        assert nova.run("explain_info", subject=subject)["subject"]
        return count() - before

    small = rows_read(nova.instance(70, mapped_to=None))
    for table in ("instance_group_member", "instance_groups", "request_specs", "instance_mappings"):
        nova.sql(f"DELETE FROM {table}", cell="api")  # the seed inserts its own ids
    seed(nova.server, "cell2", 2000)
    assert rows_read(nova.instance(70, mapped_to=None)) < small + 500
    statements = []
    with nova.through_proxy(statements.append) as proxied:
        for subject in (nova.archived(), new_uuid()):
            statements.clear()
            nova.run("explain_info", subject=subject, **proxied)
            passes = re.findall(r"FROM (shadow_\w+) WHERE \(id BETWEEN", " ".join(statements))
            assert "shadow_instances" in passes
            assert len(passes) == len(set(passes))


def test_command_repeats_or_names_each_option_of_the_connection(nova, tmp_path):
    options = ("-c", "local", "--become-method", "su", "-T", "17", "-f", "3", "--ssh-common-args=-J 'a b'")
    secret = "--ssh-extra-args=-o ProxyCommand='sshpass -p hunter2 ssh'"
    told = passed(nova.playbook("explain", tmp_path, *options, secret, subject=nova.instance(mapped_to=None)))
    words = list(advised(told))
    repeated = {"--connection": "local", "--become-method": "su", "--timeout": "17", "--forks": "3"}
    assert {flag: words[words.index(flag) + 1] for flag in repeated} == repeated
    assert options[-1] in words
    assert "Give these again: --ssh-extra-args." in told
    assert "hunter2" not in told
