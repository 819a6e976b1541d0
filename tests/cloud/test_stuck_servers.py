import pytest

from tests.cloud.lab import by_instance
from tests.cloud.live import STUCK, VOLUMES, WITNESS, fail_to_delete, one, outage, run_sql, untouched
from tests.lab import services
from tests.lab.config import SQL, auth
from tests.lab.http_faults import failing, holding, meanwhile, sdk_requests
from tests.lab.processes import wait_for
from tests.lab.tenant import GONE

pytestmark = pytest.mark.usefixtures("moving")
FINISH = {"finish_deletes": True}
# For each task state: what our advice says a restart will do, and the server's status afterwards.
AT_RESTART = {
    "image_snapshot_pending": ("cancels the snapshot", "ACTIVE"),
    "spawning": ("puts the server into ERROR", "ERROR"),
    "rebuilding": ("puts the server into ERROR", "ERROR"),
    "powering-off": ("repeats the request", "ACTIVE"),  # a fake hypervisor forgets its guests, so none is stopped
    "reboot_started_hard": ("repeats the reboot, or ends the task", "ACTIVE"),
    "resize_prep": ("ends the task", "ACTIVE"),
}


def failed_delete(lab):
    fail_to_delete(lab, uuid := lab.boot(nova_ports=1))
    return uuid


@pytest.mark.extra
def test_stuck_servers_are_only_reported_and_the_restart_that_we_advise_cures_them(lab):
    deleting, soft = lab.boot(lab.new_volume()), lab.boot()
    tasks = {lab.boot(): task for task in AT_RESTART}
    with holding("cinder", "^DELETE .*/attachments/") as detach, holding("neutron", "^POST .*/ports") as plug:
        lab.call("nova", "DELETE", f"/servers/{deleting}")
        building = lab.boot(nova_ports=1, until=None)
        detach(), plug()
        services.crash("compute1")
    try:
        wait_for(lambda: lab.ports_of(building), "the request that outlived its host")
        lab.wait_for_refreshes()
        # Requests that the host never got.
        for uuid, task in (*tasks.items(), (soft, "soft-deleting")):
            SQL.query("UPDATE nova_cell1.instances SET task_state = %s WHERE uuid = %s", task, uuid)
        lab.call("nova", "DELETE", f"/servers/{deleting}")
        assert lab.run(STUCK, older_than="1h")["findings"] == []
        findings = {finding["instance_uuid"]: finding for finding in untouched(lab)}
        details = {"task_state": "deleting", "last_action": "delete", "error": None, "host_state": "up"}
        assert findings[deleting]["details"] == details
        assert "Restart nova-compute on compute1" in findings[deleting]["reason"]
        assert "restart nova-compute. The restart puts the server into ERROR" in findings[building]["reason"]
        for uuid, task in tasks.items():
            assert f"restart nova-compute. The restart {AT_RESTART[task][0]}" in findings[uuid]["reason"]
        assert f"openstack server set --state error {soft}" in findings[soft]["reason"]
        with lab.host_down("compute1"):
            assert "Bring compute1 back" in by_instance(lab.run(STUCK), "reason")[deleting]
    finally:
        services.start("compute1")
    lab.reach(deleting, GONE), lab.reach(building, "ERROR")
    for uuid, task in tasks.items():
        lab.reach(uuid, AT_RESTART[task][1])
    assert list(by_instance(lab.run(STUCK))) == [soft]
    lab.break_server(soft)
    lab.delete(soft)


@pytest.mark.extra
def test_no_reboot_and_no_reset_is_advised_where_it_would_do_harm(lab):
    sound, shelved, fragile = lab.boot(lab.new_volume()), lab.boot(), lab.boot(root := lab.new_volume(kind="rbd"))
    lab.lose_attachment(root)
    SQL.query("UPDATE nova_cell1.instances SET task_state = 'suspending'")
    stuck = "UPDATE nova_cell1.instances SET vm_state = %s, task_state = %s WHERE uuid = %s"
    SQL.query(stuck, "shelved", "unshelving", shelved)
    with failing("cinder", ".", 400):
        assert by_instance(lab.run(STUCK), "reason")[sound].startswith("Do not reboot")
    for task in ("suspending", "reboot_pending"):
        SQL.query(stuck, "active", task, fragile)
        reasons = by_instance(lab.run(STUCK), "reason")
        assert reasons[fragile].startswith("Do not reboot")
    assert "hard-reboot the server" in reasons[sound]
    assert "--state error" not in reasons[shelved]
    run_sql({"reason": reasons[shelved]})
    lab.act(shelved, "shelveOffload", "SHELVED_OFFLOADED")
    lab.break_server(sound), lab.break_server(fragile)
    assert one(lab.run(VOLUMES))["outcome"] == "done"
    for uuid in (sound, fragile):
        lab.reboot(uuid)
        assert len(lab.disks(uuid)) == 1


def test_no_restart_is_advised_for_a_stuck_delete_whose_ports_or_volumes_cannot_be_checked(lab):
    lab.boot(lab.new_volume(), nova_ports=1)
    SQL.query("UPDATE nova_cell1.instances SET task_state = 'deleting'")
    for service, requests in (("cinder", "."), ("neutron", "^GET .*/ports/")):
        with failing(service, requests, 400):
            reason = one(lab.run(STUCK))["reason"]
        assert "Do not restart nova-compute" in reason
        assert "could not be checked" in reason
    assert "Restart nova-compute on compute1" in one(lab.run(STUCK))["reason"]


def test_failed_delete_is_repeated_only_on_request_and_only_if_nothing_has_happened_since(lab):
    failed, locked, in_use = (failed_delete(lab) for _ in range(3))
    lab.soft_delete(restored := lab.boot())
    lab.act(restored, "restore", "ACTIVE")
    lab.break_server(restored)
    lab.act(locked, "lock", "ERROR")
    # Simulate a trimmed action history.
    SQL.query("UPDATE nova_cell1.instance_actions SET instance_uuid = NULL WHERE action = 'lock'")
    earlier = "UPDATE nova_cell1.instance_actions_events e JOIN nova_cell1.instance_actions a ON a.id = e.action_id"
    SQL.query(f"{earlier} SET e.finish_time = e.finish_time - INTERVAL 1 DAY WHERE a.instance_uuid = %s", in_use)
    result = lab.converge(STUCK)
    assert result["changed"] is False
    assert by_instance(result, "reason_code")[failed] == "not_asked"
    assert by_instance(result, "details")[failed]["error"] == "ServiceUnavailable"
    with lab.host_down("compute1"):
        assert not lab.run(STUCK, **FINISH)["changed"]
    assert not lab.run(STUCK, older_than="1h", **FINISH)["changed"]
    result = lab.converge(STUCK, **FINISH)
    assert by_instance(result, "reason_code") == {failed: None, locked: "locked", in_use: "taken_back"}
    assert [lab.server(uuid)["status"] for uuid in (failed, locked, in_use, restored)] == [GONE, *["ERROR"] * 3]


def test_repeated_delete_yields_to_a_user_and_is_sent_once(lab):
    uuid = failed_delete(lab)
    result = meanwhile("nova", WITNESS, lambda: lab.run(STUCK, **FINISH), lambda: lab.act(uuid, "lock", "ERROR"))
    assert result["changed"] is False
    assert lab.run(STUCK, **FINISH)["findings"] == []
    uuid = failed_delete(lab)
    with outage(("nova", "^DELETE")):
        assert not lab.fail(STUCK, **FINISH)["changed"]
    with failing("neutron", "^DELETE .*/ports/"):
        assert one(lab.fail(STUCK, **FINISH))["reason_code"] == "unfinished"
        lab.wait_for_actions(uuid)
    eager = {"auth": auth("admin", "admin"), "connect_retries": 2, "status_code_retries": 2}
    with failing("nova", "^DELETE", after_effect=True), sdk_requests("nova") as requests:
        assert one(lab.run(STUCK, cloud=eager, **FINISH))["outcome"] == "done"
    assert sum(entry["request"].startswith("DELETE") for entry in requests) == 1
    wait_for(lambda: lab.server(uuid)["status"] == GONE, "the delete")


def test_delete_is_not_repeated_while_it_would_take_a_port_from_another_server(lab):
    uuid = lab.boot(ports=[port := lab.new_port()], nova_ports=1)
    # Nova sends this request after it has freed the user's port.
    with failing("neutron", "^DELETE .*/ports/"):
        lab.call("nova", "DELETE", f"/servers/{uuid}", as_user=True)
        lab.reach(uuid, "ERROR")
        lab.wait_for_actions(uuid)
    assert one(lab.run(STUCK, check_mode=True, **FINISH))["outcome"] == "planned"
    # Use another cell. In the same cell, the old virtual interface row would block the port.
    replacement = lab.boot(ports=[port], cell=2)
    finding = one(lab.converge(STUCK, **FINISH))
    assert finding["reason_code"] == "port_reused"
    SQL.query("UPDATE nova_cell1.instances SET task_state = 'deleting' WHERE uuid = %s", uuid)
    assert "Do not delete the server yet" in one(lab.run(STUCK))["reason"]
    SQL.query("UPDATE nova_cell1.instances SET task_state = NULL")
    run_sql(finding)
    assert one(lab.run(STUCK, **FINISH))["outcome"] == "done"
    assert lab.port(port)["device_id"] == replacement


def test_delete_is_not_repeated_while_it_would_destroy_or_disconnect_a_rescued_volume(lab):
    volumes = rescued, reset, reused, forgotten = [lab.new_volume() for _ in range(4)]
    servers = [lab.boot(volume, delete_on_termination=volume != reused) for volume in volumes]
    for uuid in servers:
        fail_to_delete(lab, uuid)
    lab.lose_attachment(rescued), lab.lose_attachment(reused)
    SQL.query("UPDATE cinder.volumes SET status = 'available' WHERE id = %s", reset)
    lab.boot(reused)
    result = lab.run(STUCK, **FINISH)
    assert by_instance(result, "reason_code") == dict(zip(servers, [*["volume_reused"] * 3, None], strict=True))
    lab.wait_for_volume(forgotten, GONE)
    for finding in (finding for finding in result["findings"] if finding["reason_code"]):
        run_sql(finding)
    assert lab.run(STUCK, **FINISH)["counts"]["done"] == 3
    assert [lab.volume_status(volume) for volume in volumes] == ["available", "available", "in-use", GONE]


@pytest.mark.extra
def test_no_restart_is_advised_for_a_task_that_a_restart_leaves(lab):
    backup = lab.boot()
    lab.soft_delete(soft := lab.boot())
    for uuid, task in ((backup, "image_backup"), (soft, "restoring")):
        SQL.query("UPDATE nova_cell1.instances SET task_state = %s, deleted_at = NULL WHERE uuid = %s", task, uuid)
    with services.stopped("compute1"):
        pass
    reasons = by_instance(lab.run(STUCK), "reason")
    for uuid in (backup, soft):
        assert "A restart of nova-compute does not end this task" in reasons[uuid]
    run_sql({"reason": reasons[soft]})
    assert SQL.value("SELECT deleted_at FROM nova_cell1.instances WHERE uuid = %s", soft), "or Nova reclaims it at once"
    lab.act(soft, "restore", "ACTIVE")
