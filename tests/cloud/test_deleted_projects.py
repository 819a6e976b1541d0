import pytest

from tests.cloud.lab import by_instance
from tests.lab.commands import passed, report
from tests.lab.config import SQL
from tests.lab.http_faults import failing, sdk_requests

MODULE = "deleted_project_info"


def give_to_new_project(lab, uuid, cell=1, **fields):
    project = lab.admin.identity.create_project(name=uuid, domain_id="default", **fields)
    SQL.query(f"UPDATE nova_cell{cell}.instances SET project_id = %s WHERE uuid = %s", project.id, uuid)
    return project


def test_live_server_of_a_deleted_project_is_reported_with_its_volumes_and_ports(lab, tmp_path):
    volume, port = lab.new_volume(), lab.new_port()
    ownerless, disabled, dead, _healthy = lab.boot(volume, ports=[port], cell=2), lab.boot(), lab.boot(), lab.boot()
    lab.delete(dead)
    give_to_new_project(lab, disabled, is_enabled=False)
    for uuid, cell in ((ownerless, 2), (dead, 1)):
        lab.admin.identity.delete_project(give_to_new_project(lab, uuid, cell))
    with sdk_requests("keystone") as requests:
        result = lab.converge(MODULE, include_unknown=True)
    (finding,) = result["findings"]
    assert finding["subject"] == {"type": "instance", "id": ownerless, "name": "server"}
    assert finding["details"] == {"server_name": "server", "volume_ids": [volume], "port_ids": [port]}
    assert sum(entry["request"].startswith("GET /v3/projects") for entry in requests) == 2 * 3, "a list and one proof"
    assert not lab.run(MODULE, cells=["cell1"])["findings"]

    done = lab.playbook("run", tmp_path, fail_on_findings=True)
    assert done.returncode == 2
    assert report(tmp_path)["ok"] is True
    assert by_instance(report(tmp_path), "kind") == {ownerless: "deleted_project"}

    lab.call("nova", "DELETE", f"/servers/{ownerless}")
    lab.reach(ownerless, "GONE")
    assert not lab.run(MODULE)["findings"]


@pytest.mark.parametrize(("pattern", "status"), [(r"/projects\?", 403), (r"/projects\?", 200), ("/projects/", 404)])
def test_refusal_or_a_proxys_own_answer_is_not_checked_and_never_a_finding(lab, pattern, status):
    SQL.query("UPDATE nova_cell1.instances SET project_id = 'unlisted' WHERE uuid = %s", lab.boot())
    with failing("keystone", f"^GET /v3{pattern}", status):
        result = lab.run(MODULE)
    assert result["findings"] == []
    assert result["complete"] is False
    assert f"Keystone answered {status}" in result["not_checked"]


@pytest.mark.extra
def test_login_that_cannot_list_projects_neither_fails_the_run_nor_holds_the_purge_back(lab, tmp_path):
    lab.delete(lab.boot())
    with failing("keystone", "^GET /v3/projects", 403):
        output = passed(lab.playbook("run", tmp_path))
    assert "deleted projects   not checked" in output
    assert report(tmp_path)["totals"]["purged_instances"] == 1
