"""Tests the role and the playbooks through Ansible itself, with only the database steps."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.database.nova import deletes_from
from tests.lab.commands import ansible, passed, report, warnings
from tests.lab.paths import ROOT
from tests.lab.processes import HOST, free_port, run

pytestmark = [pytest.mark.slow, pytest.mark.own_server]

PROGRESS = re.compile(r"cell1: \d+ of 20 instances, \d+ a second, 0:00:\d\d left")


def test_default_run_discards_archives_purges_and_sums_up_in_one_screen(nova, tmp_path):
    uuids = [nova.instance(100), nova.instance(70), nova.instance(2), nova.archived(100), nova.instance(mapped_to=None)]
    output = passed(nova.playbook("run", tmp_path, env={"ANSIBLE_SHOW_CUSTOM_STATS": "true"}))
    assert [nova.place(uuid) for uuid in uuids] == ["gone", "shadow", "main", "gone", "main"]
    assert [nova.api_count(uuid) for uuid in uuids] == [0, 0, 3, 0, 3]
    summary = re.search(r'"msg": \[\n(.*?)\n    \]', output, re.DOTALL)[1].splitlines()
    assert "Cleanup: 2 findings fixed, 1 server archived, 2 servers purged, 27 rows" in summary[0]
    assert len(summary) <= 24
    assert warnings(output) == []
    assert '"purged_instances": 2' in output.partition("CUSTOM STATS")[2]


def test_audit_changes_nothing_whatever_the_variables_say(nova, tmp_path):
    nova.instance(100), nova.archived(100)
    before = nova.snapshot()
    passed(nova.playbook("audit", tmp_path, audit=False))
    passed(nova.playbook("run", tmp_path, audit=True))
    passed(nova.playbook("run", tmp_path, "--check"))
    (tmp_path / "play.yml").write_text(
        "[{hosts: localhost, gather_facts: false, check_mode: true, roles: [stacktidy.cleanup.nova_cleanup]}]"
    )
    passed(ansible("ansible-playbook", tmp_path / "play.yml", variables=nova.variables(tmp_path)))
    assert nova.snapshot() == before
    assert len(list(tmp_path.glob("reports/*-2*.json"))) == 4
    assert report(tmp_path, "audit")["totals"]["purged_instances"] == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["--tags", "archive"],
        pytest.param(["--skip-tags", "shadow_purge"], marks=pytest.mark.extra),
        pytest.param(["-e", "nova_cleanup_shadow_purge=false"], marks=pytest.mark.extra),
    ],
)
def test_archive_does_not_discard_when_the_purge_is_left_out(nova, tmp_path, arguments):
    uuid = nova.instance(100)
    passed(nova.playbook("run", tmp_path, *arguments))
    assert nova.place(uuid) == "shadow"


def test_relative_paths_start_where_the_command_was_given(nova, tmp_path):
    broken = nova.instance(mapped_to=None)
    shutil.copy(nova.variables(tmp_path)["nova_cleanup_nova_config"][0], tmp_path / "nova.conf")
    variables = nova.variables("state", nova_config="nova.conf")
    passed(ansible("ansible-playbook", "stacktidy.cleanup.run", variables=variables, cwd=tmp_path))
    (journal,) = tmp_path.glob("state/journals/*")
    assert report(tmp_path / "state")["totals"]["done"] == 1
    assert broken in journal.read_text()


def test_metrics_can_go_to_a_folder_of_their_own(nova, tmp_path):
    passed(nova.playbook("run", tmp_path / "state", metrics_dir=tmp_path / "exporter"))
    assert [path.name for path in (tmp_path / "exporter").iterdir()] == ["nova_cleanup_run.prom"]
    assert 'nova_cleanup_success{mode="run"} 1' in (tmp_path / "exporter/nova_cleanup_run.prom").read_text()
    assert not list(tmp_path.glob("state/**/*.prom"))


def test_purge_age_below_the_archive_age_warns(nova, tmp_path):
    assert "nothing will be kept" in passed(nova.playbook("run", tmp_path, purge_older_than="7d"))
    assert "nothing will be kept" in report(tmp_path)["notes"][0]


def test_failures_are_reported_and_stop_every_purge(nova, tmp_path):
    old, archived = nova.instance(100), nova.archived(100)
    assert nova.playbook("run", tmp_path, nova_config=["/nonexistent"]).returncode == 2
    assert report(tmp_path)["problems"] == [
        "Cannot read the Nova config /nonexistent: No such file or directory. Fix the cause, then run again. "
        "Check that nova_cleanup_nova_config names the files that nova-api reads."
    ]
    nova.set_cell("cell2", database_connection=nova.server.url("nova_cell2", free_port()))
    assert nova.playbook("run", tmp_path).returncode == 2
    (problem,) = report(tmp_path)["problems"]
    assert problem.startswith("Cell cell2: Can't connect")
    assert nova.place(old) == "shadow"
    assert nova.place(archived) == "shadow"
    assert nova.api_count(archived) == 3
    assert 'nova_cleanup_success{mode="run"} 0' in (tmp_path / "reports/nova_cleanup_run.prom").read_text()


def test_plan_fixes_its_dates_steps_and_findings(nova, tmp_path):
    reviewed, old, young = nova.archived(70), nova.instance(70), nova.instance(10)
    excluded = nova.instance(100)
    passed(nova.playbook("audit", tmp_path, mapping_repair=False, exclude_instances=excluded))
    later, broken = nova.archived(70), nova.instance(mapped_to=None)
    plan = tmp_path / "reports/audit-latest.json"
    passed(nova.playbook("run", tmp_path, plan=plan, archive_older_than="0", purge_older_than="0"))
    assert [nova.place(uuid) for uuid in (reviewed, old, young, excluded)] == ["shadow", "shadow", "main", "main"]
    assert nova.api_count(reviewed) == 0
    assert nova.api_count(later) == 3
    assert nova.run("instance_info", instance_uuids=[broken])["instances"][0]["mapping"] == "no_cell"
    document = json.loads(plan.read_text())
    for change, cause in (
        ({"mode": "run"}, "report of a run"),
        ({"ok": False}, "audit that failed"),
        ({"steps": {"archive": {**document["steps"]["archive"], "status": "incomplete"}}}, "ran out of time"),
        ({"version": 2}, "format version 2"),
        ({"cells": document["cells"][:2]}, "does not cover cell2"),
        ({"findings": [{}]}, "damaged"),
        ({"deployment": ["other"]}, "from another cloud"),
    ):
        (tmp_path / "edited.json").write_text(json.dumps({**document, **change}))
        assert cause in nova.fail("plan_info", plan=tmp_path / "edited.json")["msg"]
    before = nova.snapshot()
    assert nova.playbook("run", tmp_path, plan=tmp_path / "edited.json", archive_older_than="0").returncode == 2
    assert nova.snapshot() == before
    assert "from another cloud" in report(tmp_path)["problems"][0]


def test_hosts_take_their_own_cells_at_once_and_share_one_report(nova, tmp_path):
    cells = {"one": ["cell0", "cell1"], "two": ["cell2"], "spare": ["cell2"]}
    hosts = {name: {"nova_cleanup_cells": own} for name, own in cells.items()}
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    (tmp_path / "inventory.json").write_text(json.dumps({"controllers": {"hosts": hosts, "vars": local}}))
    for cell in ("cell0", "cell1", "cell2"):
        nova.instance(70, cell), nova.archived(100, cell)

    def together(statement):
        """Make cell1's archive wait until another host has archived cell2."""
        if deletes_from("instances", [statement]):
            nova.server.process.wait_until(lambda: not nova.count("instances", "cell2"), 30)

    with nova.through_proxy(together) as proxied:
        output = passed(
            nova.playbook("run", tmp_path, "-i", tmp_path / "inventory.json", hosts="controllers", **proxied)
        )
    result = report(tmp_path)
    assert [cell["name"] for cell in result["steps"]["archive"]["cells"]] == ["cell0", "cell1", "cell2"]
    assert [result["totals"][name] for name in ("done", "archived_instances", "purged_instances")] == [3, 3, 3]
    (lines,) = re.findall(r"Purge orphaned mappings\] \*+\n(.*?)\n\n.*?Purge the shadow", output, re.DOTALL)
    assert sorted(lines.splitlines()) == ["changed: [one]", "skipping: [spare]", "skipping: [two]"]
    assert len(list(tmp_path.glob("reports/run-2*.json"))) == 1


def test_host_that_cannot_be_reached_fails_the_report(nova, tmp_path):
    hosts = {
        "here": {"ansible_connection": "local", "ansible_python_interpreter": sys.executable},
        "away": {"ansible_host": HOST, "ansible_port": free_port(), "ansible_ssh_verbosity": 3},
    }
    (tmp_path / "inventory.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    done = nova.playbook("run", tmp_path, "-i", tmp_path / "inventory.json", hosts="all")
    assert done.returncode
    (problem,) = report(tmp_path)["problems"]
    assert problem.startswith("Host away dropped out of the play, so its cells were left out.")
    assert "refused" in problem
    assert "debug1" not in problem


def test_python_that_cannot_load_our_code_is_named_as_the_problem(nova, tmp_path):
    (tmp_path / "csv.py").write_text("raise ImportError('this Python is too old')")
    play = {"hosts": "localhost", "gather_facts": False, "environment": {"PYTHONPATH": str(tmp_path)}}
    (tmp_path / "play.yml").write_text(json.dumps([{**play, "roles": ["stacktidy.cleanup.nova_cleanup"]}]))
    done = ansible("ansible-playbook", tmp_path / "play.yml", variables={"nova_cleanup_state_dir": tmp_path})
    assert done.returncode == 2
    assert "cannot start on localhost: this Python is too old" in done.stdout


@pytest.mark.extra
def test_role_works_over_ssh_and_leaves_no_temporary_folder(nova, ssh, tmp_path):
    old, archived = nova.instance(100), nova.archived(100)
    (tmp_path / "scratch").mkdir()
    play = {"hosts": "far", "gather_facts": False, "environment": {"TMPDIR": f"{tmp_path}/scratch"}}
    (tmp_path / "play.yml").write_text(json.dumps([{**play, "roles": ["stacktidy.cleanup.nova_cleanup"]}]))
    passed(
        ansible("ansible-playbook", "-i", "far,", tmp_path / "play.yml", variables={**ssh, **nova.variables(tmp_path)})
    )
    assert nova.place(old) == "gone"
    assert nova.place(archived) == "gone"
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.extra
def test_long_archive_shows_progress_ad_hoc_over_ssh(nova, ssh):
    for _ in range(20):
        nova.instance(70)
    arguments = f"nova_config={nova.databases.config} batch_size=1 workers=1 sleep=0.9"
    output = passed(
        ansible(
            "ansible",
            "far",
            "-i",
            "far,",
            "-m",
            "stacktidy.cleanup.nova_archive_deleted",
            "-a",
            arguments,
            variables=ssh,
        )
    )
    assert PROGRESS.search(output), output
    assert nova.count("shadow_instances") == 20, output


@pytest.mark.extra
def test_long_purge_shows_progress_in_a_playbook(nova, tmp_path):
    for _ in range(20):
        nova.archived(100, mapped_to="nothing")
    output = passed(nova.playbook("run", tmp_path, "--tags", "shadow_purge", batch_size=1, workers=1, sleep=0.9))
    assert PROGRESS.search(output), output
    assert nova.count("shadow_instances") == 0, output


def test_async_and_unquoted_yaml_values_work(nova, tmp_path):
    uuid = nova.instance(4000)
    (tmp_path / "play.yml").write_text(f"""
- hosts: localhost
  gather_facts: false
  module_defaults:
    group/stacktidy.cleanup.nova: {{nova_config: {nova.databases.config}}}
  tasks:
    - stacktidy.cleanup.nova_archive_deleted: {{before: 2024-01-01, progress_file: {tmp_path}/progress}}
      async: 60
      poll: 1
    - stacktidy.cleanup.nova_shadow_purge: {{older_than: 0}}
    - stacktidy.cleanup.nova_instance_mapping_purge: {{before: 2024-01-01 12:00:00+02:00}}
""")
    passed(ansible("ansible-playbook", tmp_path / "play.yml"))
    assert nova.place(uuid) == "gone"
    assert "cell1: 1 of 1 instances" in (tmp_path / "progress").read_text()


@pytest.mark.parametrize("source", [pytest.param("tarball", marks=pytest.mark.extra), "git"])
def test_installed_outside_the_checkout(nova, tmp_path, source):
    # Make a git repository from the working tree, so that the test also covers changes that are not committed.
    files = run(["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT).splitlines()
    repository = tmp_path / "repository"
    repository.mkdir()
    run(
        ["cp", "--parents", "--target-directory", repository, *(name for name in files if (ROOT / name).exists())],
        cwd=ROOT,
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "test"]):
        run(["git", *command], cwd=repository)
    elsewhere = {"cwd": tmp_path, "HOME": tmp_path, "ANSIBLE_COLLECTIONS_PATH": tmp_path / ".ansible/collections"}
    if source == "tarball":
        passed(ansible("ansible-galaxy", "collection", "build", ROOT, **elsewhere))
        (origin,) = tmp_path.glob("*.tar.gz")
        names = subprocess.check_output(["tar", "tf", origin], text=True).split()
        assert (
            sorted({name.split("/")[0] for name in names})
            == (
                "CHANGELOG.md FILES.json LICENSE MANIFEST.json README.md "
                "docs meta playbooks plugins requirements.txt roles"
            ).split()
        )
        assert not [name for name in names if "pycache" in name]
        passed(ansible("ansible-galaxy", "collection", "install", origin, **elsewhere))
    else:
        clone = tmp_path / "my clone"
        run(["git", "clone", "-q", repository, clone])
        (clone / ".build/ansible_collections/stacktidy").mkdir(parents=True)  # as `make demo` leaves it
        (clone / ".build/ansible_collections/stacktidy/cleanup").symlink_to("../../..")
        line = re.search(r"^    (ansible-galaxy .*)", (clone / "README.md").read_text(), re.MULTILINE)[1]
        env = {"HOME": tmp_path, "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
        subprocess.run(
            ["sh", "-c", line], cwd=clone, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    first, config = nova.instance(70), nova.databases.config
    passed(
        ansible(
            "ansible",
            "localhost",
            "-m",
            "stacktidy.cleanup.nova_archive_deleted",
            "-a",
            f"nova_config={config}",
            **elsewhere,
        )
    )
    second = nova.instance(70)
    variables = f"nova_cleanup_nova_config={config} nova_cleanup_cloud_steps=false nova_cleanup_state_dir={tmp_path}"
    passed(
        ansible(
            "ansible-playbook",
            "stacktidy.cleanup.run",
            "-e",
            variables,
            "-e",
            "nova_cleanup_cells=cell1,cell2",
            **elsewhere,
        )
    )
    assert nova.place(first) == "shadow"
    assert nova.place(second) == "shadow"
