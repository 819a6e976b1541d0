from tests.cloud.lab import by_instance
from tests.lab.config import SQL
from tests.lab.tenant import GONE

BOLD = {"include_unknown": True}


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
    assert (lab.verify_instance(dead), lab.verify_instance(live)) == (1, 0)


def test_server_that_the_api_cannot_show_is_untouched_then_repaired_and_deleted(lab):
    """Scenario 22."""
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
    assert (lab.port(port)["device_id"], lab.allocations(missing)) == ("", {})
