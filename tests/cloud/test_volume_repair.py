import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cloud.lab import TEARDOWN, by_instance, by_resource
from tests.cloud.live import (
    SERVERS,
    STUCK,
    VOLUMES,
    WITNESS,
    copy_record,
    delete_attachment,
    fail_to_delete,
    one,
    outage,
    run_sql,
    states,
    untouched,
)
from tests.database.nova import ago
from tests.lab import services
from tests.lab.config import NOVA_CONF, SPARE_HOST, SQL
from tests.lab.http_faults import failing, holding, meanwhile
from tests.lab.nova_databases import NovaDatabases
from tests.lab.paths import OLD
from tests.lab.processes import LabError, wait_for

RESERVE, COMPLETE = ("cinder", "^POST .*/attachments\\?"), ("cinder", "^POST .*/attachments/.*/action")
RECORDS = "nova_cell1.block_device_mapping"


def with_disk(lab, kind="rbd", name="data"):
    uuid, volume = lab.boot(), lab.new_volume(name, kind)
    lab.attach_volume(uuid, volume)
    return uuid, volume


def without_attachment(lab, kind="rbd"):
    uuid, volume = with_disk(lab, kind)
    lab.lose_attachment(volume)
    return uuid, volume


def fail_to_unshelve(lab, uuid):
    lab.act(uuid, "unshelve", "SHELVED_OFFLOADED")
    lab.wait_for_actions(uuid)
    last = lab.call("nova", "GET", f"/servers/{uuid}/os-instance-actions")["instanceActions"][0]
    assert last["action"] == "unshelve"
    assert last["message"] == "Error"


def refresh(reason, folder):
    (folder / "connector").write_text(json.dumps({"host": "compute1"}))
    command = re.search(r"nova-manage (\S+ refresh \S+ \S+)", reason)[1].split()
    NovaDatabases(SQL, config_file=NOVA_CONF).run_manage(*command, str(folder / "connector"))


def linked(lab, uuid, volume):
    return [lab.disks(uuid).get(volume)] == [attachment["id"] for attachment in lab.attachments(volume)]


def test_lost_attachment_costs_the_disk_without_us_and_not_with_us(lab, tmp_path):
    unmended, lost = without_attachment(lab)
    lab.reboot(unmended)
    # Since Nova 28, a reboot drops a disk that has no attachment.
    assert list(lab.disks(unmended)) == ([lost] if OLD else [])
    lab.delete(unmended)
    (running, data), (stopped, idle), (shelved, other) = with_disk(lab), with_disk(lab), with_disk(lab, None)
    broken = lab.boot(root := lab.new_volume(kind="rbd"))
    lab.act(stopped, "os-stop", "SHUTOFF"), lab.shelve(shelved), lab.break_server(broken)
    disks = {running: data, stopped: idle, shelved: other, broken: root}
    for volume in disks.values():
        lab.lose_attachment(volume)
    with pytest.raises(LabError, match="must be 'in-use'"):
        lab.detach_volume(running, data)
    fail_to_unshelve(lab, shelved)
    assert set(by_instance(lab.run(VOLUMES, older_than="1h"), "reason_code").values()) == {"too_recent"}
    with lab.host_down("compute1"):
        planned = by_instance(lab.run(VOLUMES, check_mode=True))
    assert [uuid for uuid, outcome in planned.items() if outcome == "planned"] == [shelved]

    calls = {volume: lab.backend_calls(volume) for volume in disks.values()}
    result = lab.converge(VOLUMES, journal=str(journal := tmp_path / "journal"))
    assert states(result) == dict.fromkeys(disks, ("lost_attachment", "done"))
    assert {volume: lab.backend_calls(volume) for volume in calls} == calls
    assert [lab.volume_status(volume) for volume in disks.values()] == ["in-use", "in-use", "reserved", "in-use"]
    assert "secret" not in journal.read_text() + json.dumps(result)
    undone = lab.run("journal_restore", journal=str(journal))
    assert not undone["changed"]
    assert ["never reverses a live server's repair" in entry["reason"] for entry in undone["irreversible"]] == [
        True
    ] * 4

    lab.act(shelved, "unshelve", "ACTIVE")
    for uuid, volume in disks.items():
        lab.reboot(uuid)
        assert linked(lab, uuid, volume)
    lab.detach_volume(running, data)
    assert [lab.volume_status(volume) for volume in (data, lost)] == ["available"] * 2


def test_failed_rollback_of_a_move_is_mended_with_the_connected_attachment_and_its_details(lab):
    uuid, volume = with_disk(lab, None, "per-host")
    (connected,) = lab.attachments(volume)
    with failing("cinder", "^(DELETE .*/attachments/|POST .*/attachments/.*/action)", 500, after_effect=True):
        assert lab.live_migrate(uuid) != "completed"

    def target():
        text = SQL.value(f"SELECT connection_info FROM {RECORDS} WHERE volume_id = %s", volume)
        return json.loads(text)["data"]["target_iqn"]

    assert not linked(lab, uuid, volume)
    assert target() == "compute3"
    with outage("block_device_mapping"):
        assert not lab.fail(VOLUMES)["changed"]
    assert one(lab.converge(VOLUMES))["action"] == "relink_volume"
    lab.reboot(uuid)
    assert lab.disks(uuid) == {volume: connected["id"]}
    assert target() == "compute1"
    assert "terminate_connection compute1" not in lab.backend_calls(volume)


def test_interrupted_reattach_leaves_the_server_no_worse_and_the_next_run_finishes(lab):
    uuid, volume = with_disk(lab)
    for stage, attachments in ((RESERVE, 0), ("block_device_mapping", 1), (COMPLETE, 1)):
        lab.lose_attachment(volume)
        with outage(stage):
            assert lab.fail(VOLUMES)["changed"] == bool(attachments)
        assert list(lab.disks(uuid)) == [volume]
        assert len(lab.attachments(volume)) == attachments
        if stage == COMPLETE:
            lab.reboot(uuid)
        # Our own writes must not make the server count as recently changed.
        SQL.query(
            "UPDATE nova_cell1.instances SET updated_at = '2020-01-01';"
            "UPDATE nova_cell1.instance_actions SET start_time = '2020-01-01'"
        )
        assert one(lab.run(VOLUMES, older_than="1h" if attachments else "0"))["outcome"] == "done"
        assert linked(lab, uuid, volume)
        assert lab.volume_status(volume) == "in-use"
    lab.lose_attachment(volume)
    # Repeating this request would create a second attachment.
    with failing(*RESERVE, after_effect=True):
        assert one(lab.run(VOLUMES))["outcome"] == "done"
    assert linked(lab, uuid, volume)


def test_server_that_nova_is_working_on_has_no_finding(lab):
    uuid, _volume = without_attachment(lab)
    unfinished = "UPDATE nova_cell1.instance_actions_events SET finish_time = %s WHERE event LIKE '%%attach_volume'"
    SQL.query(unfinished, None)
    assert lab.run(VOLUMES)["findings"] == []
    SQL.query(unfinished, ago(0))

    def compare():
        return lab.run("volume_mismatch_info")["findings"]

    assert len(compare()) == 1
    # What Cinder says may be outdated, if an action has started since we read the server.
    assert meanwhile("cinder", f"instance_id={uuid}", compare, lambda: lab.act(uuid, "pause", "PAUSED")) == []


def test_user_who_acts_between_our_look_and_our_write_wins(lab):
    uuid, volume = without_attachment(lab)
    result = meanwhile("nova", WITNESS, lambda: lab.run(VOLUMES), lambda: lab.act(uuid, "os-stop", "SHUTOFF"))
    assert one(result)["outcome"] == "skipped"
    assert lab.attachments(volume) == []
    result = meanwhile(*RESERVE, lambda: lab.run(VOLUMES), lambda: lab.delete(uuid))
    assert one(result)["reason_code"] == "changed"
    assert lab.volume_status(volume) == "available"

    # If Cinder's answer is lost too, the reservation may belong to the user's action, so this run keeps it.
    uuid, volume = without_attachment(lab)
    result = meanwhile(*RESERVE, lambda: lab.run(VOLUMES), lambda: lab.delete(uuid), lose_answer=True)
    assert result["changed"] is True
    assert one(result)["reason_code"] == "changed"
    assert lab.volume_status(volume) == "reserved"
    assert one(lab.run("shelved_volume_cleanup"))["outcome"] == "done"
    assert lab.volume_status(volume) == "available"

    uuid, volume = with_disk(lab)
    SQL.query(f"UPDATE {RECORDS} SET attachment_id = UUID() WHERE instance_uuid = %s AND volume_id = %s", uuid, volume)
    details = ("cinder", "^GET .*/attachments/detail")
    result = meanwhile(*details, lambda: lab.run(VOLUMES), lambda: lab.live_migrate(uuid))
    assert one(result)["reason_code"] == "changed"
    host = "SELECT attached_host FROM cinder.volume_attachment WHERE id = %s AND NOT deleted"
    assert SQL.value(host, lab.disks(uuid)[volume]) == SPARE_HOST


@pytest.mark.extra
def test_lost_export_is_reported_first_and_a_move_or_a_refresh_cures_it(lab, tmp_path):
    stray = lab.boot()
    lab.reserve(spare := lab.new_volume(), stray)
    (moved, first), (refreshed, second) = without_attachment(lab, None), without_attachment(lab, None)
    result = lab.converge(VOLUMES)
    assert [(finding["details"]["state"], finding["urgent"]) for finding in result["findings"]] == [
        *[("lost_export", True)] * 2,
        ("no_record", False),
    ]
    assert result["findings"] == lab.run("volume_mismatch_info")["findings"]
    reasons = by_instance(result, "reason")
    assert f"openstack server migrate --live-migration {moved}" in reasons[moved]
    assert lab.live_migrate(moved) == "completed"
    lab.act(refreshed, "os-stop", "SHUTOFF")
    refresh(reasons[refreshed], tmp_path)
    delete_attachment(lab, reasons[stray])
    assert lab.run(VOLUMES)["findings"] == []
    assert [lab.volume_status(volume) for volume in (first, second, spare)] == ["in-use", "in-use", "available"]


@pytest.mark.extra
def test_lost_export_of_a_server_that_does_not_run_has_a_cure_that_nova_allows(lab):
    disks = dict(with_disk(lab, None) for _ in range(4))
    stopped, broken, suspended, shelved = disks
    lab.act(stopped, "os-stop", "SHUTOFF"), lab.break_server(broken), lab.act(suspended, "suspend", "SUSPENDED")
    # Simulate a shelved server that shelved_offload_time keeps on its host.
    SQL.query("UPDATE nova_cell1.instances SET vm_state = 'shelved' WHERE uuid = %s", shelved)
    for volume in disks.values():
        lab.lose_attachment(volume)
    commands = {
        "set --state error": lab.break_server,
        "stop": lambda uuid: lab.act(uuid, "os-stop", "SHUTOFF"),
        "migrate": lambda uuid: (lab.move(uuid, "migrate", "VERIFY_RESIZE"), lab.act(uuid, "confirmResize", "SHUTOFF")),
        "shelve --offload": lambda uuid: lab.act(uuid, "shelveOffload", "SHELVED_OFFLOADED"),
    }
    for uuid, reason in by_instance(lab.run(VOLUMES), "reason").items():
        for command in re.findall(f"openstack server (.*?) {uuid}", reason):
            commands[command](uuid)
    assert [linked(lab, uuid, volume) for uuid, volume in disks.items()] == [True] * 4


def test_failed_swap_goes_through_all_four_modules_unchanged_and_its_cure_works(lab):
    (uuid, old), new = with_disk(lab), lab.new_volume(kind="rbd")
    SQL.query("UPDATE cinder.volumes SET migration_status = 'success'")  # Nova swaps only for Cinder's migrations
    with failing("cinder", "^DELETE .*/attachments/", 500, after_effect=True):
        lab.service.compute.put(
            f"/servers/{uuid}/os-volume_attachments/{old}", json={"volumeAttachment": {"volumeId": new}}
        )
        failed = "SELECT 1 FROM nova_cell1.instance_actions_events WHERE result = 'Error'"
        wait_for(lambda: SQL.value(failed), "the swap to fail")
    findings = {finding["details"]["state"]: finding for finding in untouched(lab)}
    assert set(findings) == {"failed_swap", "no_record"}
    assert list(lab.disks(uuid)) == [old]
    # Either sign of the failed swap is enough to detect it.
    for hide, back in (
        (
            "nova_cell1.instance_actions SET action = 'x' WHERE action = 'swap_volume'",
            "action = 'swap_volume' WHERE action = 'x'",
        ),
        (
            f"cinder.volume_attachment SET deleted = 1 WHERE volume_id = '{new}'",
            f"deleted = 0 WHERE volume_id = '{new}'",
        ),
    ):
        SQL.query(f"UPDATE {hide}")
        assert lab.run(VOLUMES)["findings"][0]["details"]["state"] == "failed_swap"
        SQL.query(f"UPDATE {hide.split()[0]} SET {back}")
    SQL.query("UPDATE nova_cell1.instance_actions SET start_time = start_time - INTERVAL 1 MINUTE")
    run_sql(findings["failed_swap"])
    assert one(lab.run(VOLUMES))["outcome"] == "done"
    lab.reboot(uuid)
    assert linked(lab, uuid, new)
    assert new in SQL.value(
        f"SELECT JSON_VALUE(connection_info, '$.data.name') FROM {RECORDS} WHERE volume_id = %s", new
    )


@pytest.mark.extra
def test_new_volume_of_a_swap_that_runs_for_hours_or_fails_at_its_end_is_not_called_spare(lab):
    (uuid, old), new = with_disk(lab), lab.new_volume(kind="rbd")
    SQL.query("UPDATE cinder.volumes SET migration_status = 'success', created_at = created_at - INTERVAL 1 DAY")
    swap = {"json": {"volumeAttachment": {"volumeId": new}}, "raise_exc": True}
    with failing("cinder", "^DELETE .*/attachments/", 400):
        lab.service.compute.put(f"/servers/{uuid}/os-volume_attachments/{old}", **swap)
        failed = "SELECT 1 FROM nova_cell1.instance_actions_events WHERE result = 'Error'"
        wait_for(lambda: SQL.value(failed), "the swap to fail")
    assert linked(lab, uuid, old)
    SQL.query("UPDATE nova_cell1.instance_actions SET start_time = start_time - INTERVAL 2 HOUR")
    for state in ("result = NULL, finish_time = NULL", "result = 'Error', finish_time = start_time"):
        SQL.query(f"UPDATE nova_cell1.instance_actions_events SET {state} WHERE event = 'compute_swap_volume'")
        (finding,) = untouched(lab)
        assert "Do not stop or reboot the server" in finding["reason"]
        assert finding["urgent"]
    run_sql({"reason": finding["reason"].replace("OLD_VOLUME_ID", old)})
    delete_attachment(lab, by_resource(lab.run(VOLUMES), "reason")[old])
    assert one(lab.run(VOLUMES))["outcome"] == "done"
    assert linked(lab, uuid, new)
    assert lab.volume_status(old) == "available"


@pytest.mark.since(28)
@pytest.mark.extra
def test_disk_from_before_queens_loses_its_attachment_in_a_reboot_unless_our_advice_is_followed(lab, tmp_path):
    disks = dict(with_disk(lab, None) for _ in range(3))
    unmended, with_connector, bare = disks
    SQL.query(f"UPDATE {RECORDS} SET attachment_id = NULL")
    SQL.query(
        "UPDATE cinder.volume_attachment SET attached_host = NULL, connector = NULL, connection_info = NULL "
        "WHERE instance_uuid = %s",
        bare,
    )
    result = lab.converge(VOLUMES)
    assert states(result) == dict.fromkeys(disks, ("unnamed_attachment", "skipped"))
    assert all(by_instance(result, "urgent").values())
    SQL.query("UPDATE nova_cell1.instances SET task_state = 'suspending' WHERE uuid = %s", unmended)
    assert one(lab.run(STUCK))["reason"].startswith("Do not reboot")
    SQL.query("UPDATE nova_cell1.instances SET task_state = NULL")

    reasons = by_instance(result, "reason")
    run_sql({"reason": reasons[with_connector]})
    lab.act(bare, "os-stop", "SHUTOFF")
    refresh(reasons[bare], tmp_path)
    delete_attachment(lab, reasons[bare])
    lab.act(bare, "os-start", "ACTIVE")
    for uuid in disks:  # as the owner, because Nova lists only the attachments of the caller's project
        lab.call("nova", "POST", f"/servers/{uuid}/action", {"reboot": {"type": "HARD"}}, as_user=True)
        lab.reach(uuid, "ACTIVE")
    assert [lab.volume_status(volume) for volume in disks.values()] == ["available", "in-use", "in-use"]
    assert list(states(lab.run(VOLUMES))) == [unmended]


@pytest.mark.extra
def test_volume_that_has_changed_hands_or_was_never_the_servers_is_only_reported(lab):
    uuid, volume = without_attachment(lab)
    for change, back, expected in (
        (
            "cinder.volumes SET project_id = CONCAT('x', project_id)",
            "project_id = SUBSTR(project_id, 2)",
            "volume_reused",
        ),
        ("cinder.volumes SET migration_status = 'success'", "migration_status = NULL", "lost_export"),
        ("cinder.volumes SET status = 'error'", "status = 'available'", "lost_attachment"),
        ("nova_cell1.instances SET launched_at = NULL", "launched_at = created_at", "failed_build"),
    ):
        SQL.query(f"UPDATE {change}")
        assert states(lab.run(VOLUMES)) == {uuid: (expected, "skipped")}
        SQL.query(f"UPDATE {change.split()[0]} SET {back}")
    second = lab.boot(volume, cell=2)
    finding = one(lab.converge(VOLUMES))
    assert f"is now attached to server {second}" in finding["reason"]
    run_sql(finding)
    assert lab.run(VOLUMES)["findings"] == []
    assert linked(lab, second, volume)


@pytest.mark.extra
def test_half_made_attachment_and_half_deleted_server_are_reported_with_cures_that_work(lab):
    (uuid, volume), (doomed, _its_volume) = without_attachment(lab), without_attachment(lab)
    body = {"attachment": {"volume_uuid": volume, "instance_uuid": uuid, "connector": {"host": "compute1"}}}
    lab.call("cinder", "POST", "/attachments", body, as_user=True)
    fail_to_delete(lab, doomed)
    result = lab.converge(VOLUMES)
    assert states(result) == {uuid: ("unclear_attachment", "skipped"), doomed: ("failed_delete", "skipped")}
    lab.delete(doomed)
    delete_attachment(lab, by_instance(result, "reason")[uuid])
    assert one(lab.run(VOLUMES))["outcome"] == "done"
    assert linked(lab, uuid, volume)


@pytest.mark.extra
def test_duplicate_record_fails_an_unshelve_unless_it_is_removed_first(lab):
    (unmended, first), (mended, second) = with_disk(lab, None), with_disk(lab, None)
    for uuid, volume in ((unmended, first), (mended, second)):
        lab.shelve(uuid)
        # The copy names an attachment that does not exist.
        copy_record(uuid, volume, attachment_id=volume)
    assert one(lab.run(VOLUMES, instance_uuids=[mended]))["outcome"] == "done"
    lab.act(mended, "unshelve", "ACTIVE")
    fail_to_unshelve(lab, unmended)


def test_record_that_was_never_attached_goes_after_an_hour(lab):
    (uuid, used), volume = with_disk(lab, None), lab.new_volume()
    body = {"volumeAttachment": {"volumeId": volume}}
    # Microversion 2.101 leaves the work to the conductor. Before it, the API does the work while the user waits.
    version, worker = ("2.95", "nova-api") if OLD else ("2.101", "nova-conductor")
    with ThreadPoolExecutor(1) as pool, holding(*RESERVE) as arrival:
        request = {"json": body, "headers": {"OpenStack-API-Version": f"compute {version}"}}
        pool.submit(lab.demo.compute.post, f"/servers/{uuid}/os-volume_attachments", **request)
        arrival()
        under_way = one(lab.run(VOLUMES))
        services.crash(worker)
    services.start(worker)
    assert under_way["outcome"] == "skipped"
    assert under_way["reason_code"] == "busy"
    for action in (lab.attach_volume, lab.detach_volume):
        with pytest.raises(LabError, match="400"):
            action(uuid, volume)
    SQL.query(f"UPDATE {RECORDS} SET created_at = created_at - INTERVAL 1 HOUR, updated_at = NULL")
    duplicate = copy_record(uuid, used, attachment_id=None, connection_info=None)
    result = meanwhile(
        "nova",
        WITNESS,
        lambda: lab.run(VOLUMES, only=[f"drop_block_device:{used}:{uuid}"]),
        lambda: lab.act(uuid, "pause", "PAUSED"),
    )
    assert not result["changed"]
    with outage("block_device_mapping"):
        assert lab.fail(VOLUMES)["counts"]["failed"] == 2
    assert lab.converge(VOLUMES)["counts"]["done"] == 2
    assert SQL.value(f"SELECT deleted = id AND deleted_at IS NOT NULL FROM {RECORDS} WHERE id = %s", duplicate)
    lab.attach_volume(uuid, volume)
    lab.detach_volume(uuid, used)
    assert list(lab.disks(uuid)) == [volume]
    assert lab.backend_calls(used) == TEARDOWN


def test_duplicates_and_records_of_deleted_volumes_go_only_from_an_offloaded_server_and_never_for_a_root_disk(lab):
    def only(volume):
        return {"only": [f"drop_block_device:{volume}:{uuid}"]}

    (uuid, twice), gone = with_disk(lab, None), lab.new_volume()
    lab.attach_volume(uuid, gone)
    rooted = lab.boot(root := lab.new_volume())
    lab.shelve(rooted)
    copy_record(rooted, root)
    copy_record(uuid, twice)
    assert states(lab.converge(VOLUMES)) == dict.fromkeys((uuid, rooted), ("duplicate_record", "skipped"))
    run_sql(one(lab.run(VOLUMES, instance_uuids=[uuid])))
    lab.shelve(uuid)
    copy_record(uuid, twice, attachment_id=lab.reserve(twice, uuid))
    for volume in (gone, root):
        lab.lose_attachment(volume)
        lab.call("cinder", "DELETE", f"/volumes/{volume}")
        lab.wait_for_volume(volume, "GONE")
    with failing("cinder", f"^GET .*/volumes/{gone}", 404):  # a proxy's answer, and not Cinder's
        lab.fail(VOLUMES, **only(gone))
    locked = meanwhile(
        "nova", WITNESS, lambda: lab.run(VOLUMES, **only(gone)), lambda: lab.act(uuid, "lock", "SHELVED_OFFLOADED")
    )
    assert locked["changed"] is False
    assert gone in lab.disks(uuid)
    # The block device mapping is deleted, and its attachment is left for the next run.
    with outage(("cinder", "^DELETE")):
        assert lab.fail(VOLUMES, **only(twice))["changed"]
    result = lab.converge(VOLUMES)
    assert {finding["resource"]: finding["outcome"] for finding in result["findings"]} == {
        twice: "done",
        gone: "done",
        root: "skipped",
    }
    lab.act(uuid, "unshelve", "ACTIVE")
    assert list(lab.disks(uuid)) == [twice]
    assert linked(lab, uuid, twice)
    fail_to_unshelve(lab, rooted)


def test_spare_reserved_attachment_goes_and_the_one_in_use_stays(lab):
    (unmended, kept), (uuid, volume) = with_disk(lab, None), with_disk(lab, None)
    lab.reserve(kept, unmended)
    lab.detach_volume(unmended, kept)
    assert lab.volume_status(kept) == "reserved"
    mine = {"instance_uuids": [uuid]}
    lab.reserve(volume, uuid)
    result = meanwhile("nova", WITNESS, lambda: lab.run(VOLUMES, **mine), lambda: lab.act(uuid, "os-stop", "SHUTOFF"))
    assert result["changed"] is False
    assert len(lab.attachments(volume)) == 2
    assert one(lab.converge(VOLUMES, **mine))["action"] == "drop_attachment"
    assert linked(lab, uuid, volume)
    assert lab.backend_calls(volume) == []
    lab.shelve(uuid)
    # Add a second reservation. An offloaded server's own attachment is also only reserved.
    lab.reserve(volume, uuid)
    assert one(lab.run(VOLUMES, **mine))["outcome"] == "done"
    assert linked(lab, uuid, volume)
    lab.detach_volume(uuid, volume)
    assert lab.volume_status(volume) == "available"


def test_healthy_look_alikes_are_no_findings(lab):
    (legacy, shared), second = with_disk(lab, "shared"), lab.boot()
    lab.attach_volume(second, shared)
    # From Nova 28 on, a missing attachment id causes a fault at the next reboot.
    if OLD:
        SQL.query(f"UPDATE {RECORDS} SET attachment_id = NULL WHERE instance_uuid = %s", legacy)
    lab.shelve(offloaded := lab.boot())
    lab.attach_volume(offloaded, lab.new_volume())
    SQL.query(f"UPDATE {RECORDS} SET attachment_id = NULL WHERE instance_uuid = %s", offloaded)  # as before Queens
    resizing = lab.boot(lab.new_volume(), nova_ports=1)
    SQL.query(f"UPDATE {RECORDS} SET volume_id = UPPER(volume_id) WHERE instance_uuid = %s", legacy)
    lab.move(resizing, "migrate", "VERIFY_RESIZE")
    with holding("cinder", "^DELETE .*/attachments/") as arrival:
        lab.call("nova", "DELETE", f"/servers/{second}/os-volume_attachments/{shared}")
        arrival()
        assert untouched(lab) == []
    lab.wait_for_actions(second)


@pytest.mark.extra
def test_shared_volume_and_server_that_failed_to_unshelve_are_reported_with_cures_that_work(lab):
    (uuid, shared), second = with_disk(lab, "shared"), lab.boot()
    lab.attach_volume(second, shared)
    SQL.query(f"UPDATE {RECORDS} SET attachment_id = UUID() WHERE instance_uuid = %s AND volume_id = %s", uuid, shared)
    hostless = lab.boot(root := lab.new_volume(kind="rbd"))
    lab.shelve(hostless), lab.break_server(hostless), lab.lose_attachment(root)
    result = lab.converge(VOLUMES)
    assert states(result) == {uuid: ("volume_shared", "skipped"), hostless: ("lost_export", "skipped")}
    run_sql({"reason": by_instance(result, "reason")[uuid]})
    assert one(lab.run(SERVERS, subject=hostless))["outcome"] == "done"
    with failing("neutron", "."):
        assert one(lab.run("volume_mismatch_info"))["instance_uuid"] == hostless
    assert one(lab.run(VOLUMES))["outcome"] == "done"
    lab.act(hostless, "unshelve", "ACTIVE")
    lab.reboot(uuid)
    assert list(lab.disks(uuid)) == [shared]
    assert len(lab.attachments(shared)) == 2

    lab.shelve(uuid)
    SQL.query("UPDATE cinder.volume_attachment SET deleted = 1 WHERE instance_uuid = %s", uuid)
    assert one(lab.run(VOLUMES))["reason"].endswith(f"volume attachment create {shared} {uuid}")
    lab.reserve(shared, uuid)
    run_sql(one(lab.run(VOLUMES)))
    lab.act(uuid, "unshelve", "ACTIVE")
    assert lab.run(VOLUMES)["findings"] == []
    assert len(lab.attachments(shared)) == 2
