"""A run that is kept to one subject, through Ansible itself."""

import pytest

from tests.lab.commands import passed

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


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
