import pytest

from tests.lab.config import SQL


@pytest.mark.extra
def test_trimmed_server_still_shows_its_fault_and_its_history_and_still_works(lab):
    uuid = lab.boot(ports=[port := lab.new_port()])
    for _ in range(2):
        lab.act(uuid, "reboot", "ACTIVE", {"type": "HARD"})
    lab.wait_for_actions(uuid)
    for message in ("older", "newest"):
        SQL.query(
            "INSERT INTO nova_cell1.instance_faults (instance_uuid, code, message, created_at, deleted) "
            "VALUES (%s, 500, %s, '2020-01-01', 0)",
            *(uuid, message),
        )
    counts = lab.run("history_trim", keep=1)["counts"]
    assert counts["actions"] == 1
    assert counts["faults"] == 1
    actions = lab.call("nova", "GET", f"/servers/{uuid}/os-instance-actions")["instanceActions"]
    assert [action["action"] for action in actions] == ["reboot", "create"]
    lab.lose_flags(uuid)
    assert lab.run("port_preserve")["counts"]["done"] == 1, "the evidence of the port's origin is still there"
    lab.break_server(uuid)
    assert lab.server(uuid)["fault"]["message"] == "newest"
    lab.act(uuid, "reboot", "ACTIVE", {"type": "HARD"})
    lab.delete(uuid)
    assert lab.port(port)
    assert lab.run("archive_deleted")["counts"]["instances"] == 1
