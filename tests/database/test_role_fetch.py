"""Reports that are fetched to the controller, and plans that come from there."""

import json

import pytest

from tests.lab.commands import NO_CA_BUNDLE, ansible, passed

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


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
