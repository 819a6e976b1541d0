"""What differs between the releases of ansible-core must not differ for a user. These run on each release."""

import json
import re
import shlex
import sys

import pytest

from tests.database.plays import ROLE, own_playbook, play, timer
from tests.lab import releases
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report

pytestmark = [pytest.mark.slow, pytest.mark.own_server]

BRACES = "a{{6*7}}b"
RUN = "stacktidy.cleanup.run"


def run_printed(command, folder):
    return passed(ansible(*shlex.split(command), cwd=folder, **NO_CA_BUNDLE))


def test_braces_in_the_names_of_hosts_servers_projects_and_paths_stay_text(nova, hypervisors, tmp_path):
    folder, controller, compute = tmp_path / BRACES, f"ctl-{BRACES}", f"cmp-{BRACES}"
    folder.mkdir()
    nova.service(compute, up=True)
    broken = nova.instance(mapped_to=None, display_name=f"{BRACES} {{% no", project_id=f"p-{BRACES}")
    held = hypervisors[0].guest(nova.instance(200, host=compute, display_name=BRACES))
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "ansible_host": "127.0.0.1"}
    groups = {"top": {"hosts": {controller: local}}, "compute": {"hosts": {compute: hypervisors[0].variables()}}}
    (folder / "hosts.json").write_text(json.dumps(groups))
    variables = nova.variables("state", hosts="top", hypervisors="compute", fetch_dir="fetched")
    (folder / "cleanup.yml").write_text(
        json.dumps(variables, default=str)[:-1] + f', nova_cleanup_name: !unsafe "{BRACES}"}}'
    )
    usual = "-i hosts.json -e @cleanup.yml"

    story = run_printed(f"ansible-playbook stacktidy.cleanup.explain {usual} -e nova_cleanup_subject={broken}", folder)
    audit = run_printed(f"ansible-playbook stacktidy.cleanup.audit {usual}", folder)
    run = run_printed(report(folder / "state", "audit")["apply_command"], folder)
    undo = run_printed(f"ansible-playbook stacktidy.cleanup.undo {usual}", folder)
    assert f"{BRACES} {{% no" in story
    assert "a42b" not in story + audit + run + undo
    result = json.loads((folder / "fetched/run-latest.json").read_text())
    assert (result["name"], result["totals"]["done"]) == (BRACES, 1)
    assert nova.place(held) == "main"
    assert [path.name for path in tmp_path.iterdir()] == [BRACES]


def test_value_that_equals_its_default_is_still_the_users(nova, tmp_path):
    """A plan's limit gives way to the user's, and never to a default."""
    for _ in range(2):
        nova.instance(mapped_to=None)
    passed(nova.playbook("audit", tmp_path / "state", "--tags", "mapping_repair", max_changes=1))
    plan = {"nova_cleanup_plan": tmp_path / "state/reports/audit-latest.json"}
    assert own_playbook(nova, tmp_path, [play(roles=[ROLE])], **plan).returncode == 2
    passed(own_playbook(nova, tmp_path, [play(roles=[ROLE], vars={"nova_cleanup_max_changes": 100})], **plan))
    assert report(tmp_path / "state")["totals"]["done"] == 2


def test_vaulted_templated_and_omitted_values_reach_the_run_and_the_timer(nova, tmp_path):
    vaulted, templated, free = (nova.archived(400) for _ in range(3))
    (tmp_path / "password").write_text("open")
    vault = ("--vault-password-file", tmp_path / "password")
    passed(ansible("ansible-vault", "encrypt_string", *vault, "--output", tmp_path / "secret", vaulted))
    (tmp_path / "cleanup.yml").write_text(
        f"theirs: [{templated}]\n"
        "nova_cleanup_exclude_instances: '{{ theirs + [secret] }}'\n"
        "nova_cleanup_export_dir: '{{ not_set | default(omit) }}'\n"
        "nova_cleanup_max_changes: '{{ 50 + 50 }}'\n"
        "nova_cleanup_archive: true\n"
        f"secret: {(tmp_path / 'secret').read_text()}"
    )
    given = ("-e", f"@{tmp_path}/cleanup.yml", *vault)
    passed(nova.playbook("run", tmp_path, *given))
    assert [nova.place(uuid) for uuid in (vaulted, templated, free)] == ["shadow", "shadow", "gone"]
    site = [play(roles=[f"{ROLE}_schedule", {"role": ROLE, "when": False}])]
    passed(own_playbook(nova, tmp_path, site, *given, **timer(tmp_path, config_dir=tmp_path)))
    stored = (tmp_path / "nova-cleanup.yml").read_text()
    assert re.findall(r"[0-9a-f-]{36}", stored) == [templated, vaulted]
    assert '"nova_cleanup_archive": true' in stored
    assert "nova_cleanup_volumes" not in stored
    assert "export_dir" not in stored


def test_tag_unsafe_on_a_dictionary_never_loses_a_hold(nova, tmp_path):
    uuid = nova.archived(400)
    (tmp_path / "cleanup.yml").write_text(
        f"nova_cleanup_schedule_variables: !unsafe {{nova_cleanup_exclude_instances: [{uuid}]}}"
    )
    variables = timer(tmp_path, config_dir=tmp_path)
    done = ansible(
        "ansible-playbook", "stacktidy.cleanup.schedule", "-e", f"@{tmp_path}/cleanup.yml", variables=variables
    )
    if done.returncode:
        assert "reads nova_cleanup_exclude_instances as empty" in done.stdout
        assert not (tmp_path / "nova-cleanup.yml").exists()
    else:
        assert uuid in (tmp_path / "nova-cleanup.yml").read_text()


def test_ansible_core_that_is_too_old_is_refused_before_any_change(nova, tmp_path):
    uuid, folder = nova.instance(200), releases.ansible_python("2.13").parent
    arguments = f"nova_config={nova.databases.config}"
    for done in (
        ansible(folder / "ansible-playbook", RUN, variables=nova.variables(tmp_path), cold=True),
        ansible(
            folder / "ansible", "localhost", "-m", "stacktidy.cleanup.nova_archive_deleted", "-a", arguments, cold=True
        ),
    ):
        assert done.returncode
        assert "needs ansible-core 2.14 or later, and this is 2.13" in " ".join(done.stdout.split())
    assert nova.place(uuid) == "main"
    assert list(tmp_path.iterdir()) == []
