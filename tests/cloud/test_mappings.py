import re

import pytest

from tests.cloud.lab import by_instance
from tests.database.nova import ago
from tests.lab import services
from tests.lab.commands import passed, report
from tests.lab.config import SQL
from tests.lab.processes import wait_for
from tests.lab.tenant import GONE

REPAIR = "instance_mapping_repair"
BOLD = {"include_unknown": True}


@pytest.mark.extra
def test_verify_instance_goes_from_4_to_1_and_live_servers_stay_at_0(lab):
    live, dead = lab.boot(), lab.boot(cell=2)
    lab.delete(dead)
    SQL.query(
        "CREATE OR REPLACE TABLE nova_api.kept AS SELECT * FROM nova_api.instance_mappings WHERE instance_uuid = %s",
        dead,
    )
    lab.run("archive_deleted")
    SQL.query("INSERT INTO nova_api.instance_mappings SELECT * FROM nova_api.kept; DROP TABLE nova_api.kept")
    assert lab.verify_instance(dead) == 4
    assert by_instance(lab.converge("instance_mapping_purge")) == {dead: "done"}
    assert lab.verify_instance(dead) == 1
    assert lab.verify_instance(live) == 0


def test_server_that_the_api_cannot_show_is_untouched_then_repaired_and_deleted(lab):
    volume, port = lab.new_volume(), lab.new_port()
    missing, no_cell, wrong_cell = lab.boot(volume, delete_on_termination=True, ports=[port]), lab.boot(), lab.boot()
    SQL.query("DELETE FROM nova_api.instance_mappings WHERE instance_uuid = %s", missing)
    point = (
        "UPDATE nova_api.instance_mappings SET cell_id = (SELECT id FROM nova_api.cell_mappings WHERE name = %s) "
        "WHERE instance_uuid = %s"
    )
    SQL.query(point, "none", no_cell), SQL.query(point, "cell2", wrong_cell)
    servers = (missing, no_cell, wrong_cell)
    assert [lab.server(uuid)["status"] for uuid in servers] == [GONE] * 3
    before = lab.state()
    lab.run("shelved_volume_cleanup", delete_volumes=True, **BOLD), lab.run("port_cleanup", delete_ports=True, **BOLD)
    lab.run("allocation_cleanup", **BOLD), lab.run("instance_mapping_purge", **BOLD), lab.run("archive_deleted")
    assert lab.state() == before
    assert by_instance(lab.converge("instance_mapping_repair")) == dict.fromkeys(servers, "done")
    assert [lab.server(uuid)["status"] for uuid in servers] == ["ACTIVE"] * 3
    lab.delete(missing)
    lab.wait_for_volume(volume, GONE)
    assert lab.port(port)["device_id"] == ""
    assert lab.allocations(missing) == {}


def test_server_that_its_owner_deleted_stays_gone_and_the_steps_finish_the_delete(lab):
    volume, log = lab.new_volume(), services.process("nova-conductor").log
    start = len(log.read_text())
    SQL.query(
        "CREATE TRIGGER nova_api.outage BEFORE UPDATE ON nova_api.instance_mappings FOR EACH ROW "
        "IF NEW.cell_id IS NOT NULL THEN SIGNAL SQLSTATE '45000'; END IF"
    )
    try:
        uuid = lab.boot(volume, until=None)
        wait_for(lambda: "user-defined exception" in log.read_text()[start:], "the conductor to fail")
        lab.call("nova", "DELETE", f"/servers/{uuid}", as_user=True)
    finally:
        SQL.query("DROP TRIGGER nova_api.outage")
    SQL.query("UPDATE nova_cell1.instances SET created_at = created_at - INTERVAL 2 HOUR")
    (finding,) = lab.converge(REPAIR)["findings"]
    assert finding["kind"] == "unfinished_delete"
    assert lab.server(uuid)["status"] == GONE
    SQL.query(re.search("UPDATE .*;", finding["reason"])[0], database="nova_api")
    lab.delete(uuid)
    assert lab.run(REPAIR)["findings"] == []
    assert lab.allocations(uuid) == {}
    assert lab.volume_status(volume) == "available"


def test_revived_and_half_deleted_servers_survive_and_are_named_in_every_report(lab, tmp_path):
    revived, half_deleted, mismatched = lab.boot(), lab.boot(), lab.boot(lab.new_volume())
    lab.delete(revived)
    revive = "deleted = 0, deleted_at = NULL, vm_state = 'stopped'"
    for uuid, edit in ((revived, revive), (half_deleted, "vm_state = 'deleted'")):
        SQL.query(f"UPDATE nova_cell1.instances SET {edit} WHERE uuid = %s", uuid)
    SQL.query("DELETE FROM cinder.volume_attachment")
    expected = {revived: "revived_server", half_deleted: "half_deleted_server", mismatched: "missing_attachment"}
    for name, variables in (("audit", {}), ("run", {"plan": tmp_path / "reports/audit-latest.json"}), ("run", {})):
        passed(lab.playbook(name, tmp_path, "--skip-tags=port_preserve,ports,allocations", **variables))
        found = report(tmp_path, name)
        named = [finding for finding in found["findings"] + found["left_by_plan"] if finding["action"] == "report"]
        # Deleting the revived server also removed its allocation.
        kinds = sorted((finding["instance_uuid"], finding["kind"]) for finding in named)
        assert kinds == sorted([*expected.items(), (revived, "missing_allocation")])
        page = (tmp_path / f"reports/{name}-latest.html").read_text()
        assert all(uuid in page for uuid in expected)
    assert len(lab.call("nova", "GET", "/servers/detail", as_user=True)["servers"]) == 3
    lab.delete(half_deleted), lab.delete(revived)
    assert lab.run(REPAIR)["findings"] == []
    assert lab.allocations(half_deleted) == {}


@pytest.mark.extra
def test_archived_server_leaves_the_usage_report_and_the_audit_warns_of_it(lab, tmp_path):
    def billed():
        period = f"start={ago(1).isoformat()}&end={ago(-1).isoformat()}"
        usage = lab.call("nova", "GET", f"/os-simple-tenant-usage/{lab.project_id}?{period}")["tenant_usage"]
        return [server["instance_id"] for server in usage.get("server_usages", ())]

    lab.delete(uuid := lab.boot())
    assert wait_for(billed, "the second of its launch to pass") == [uuid]
    passed(lab.playbook("audit", tmp_path, "--tags=archive"))
    assert "usage report" in report(tmp_path, "audit")["notes"][0]
    lab.run("archive_deleted")
    assert billed() == []
