"""What a guest may be using is released only on proof that the guest is gone. Time is no proof."""

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.lists import as_text

from tests.cloud.lab import TEARDOWN, by_resource
from tests.database.nova import ago, held
from tests.lab import services
from tests.lab.config import SPARE_HOST, SQL
from tests.lab.forked import run_module
from tests.lab.processes import wait_for
from tests.lab.tenant import GONE

SWEEPS = ("shelved_volume_cleanup", "port_cleanup", "allocation_cleanup")
EVERYTHING = ["volumes", "ports", "allocations"]
HELD, FREED = ["guest_may_run"] * 3, [None] * 3


def codes(lab, **options):
    return [finding["reason_code"] for sweep in SWEEPS for finding in lab.run(sweep, **options)["findings"]]


def edit(uuid, assignments):
    SQL.query(f"UPDATE nova_cell1.instances SET {assignments} WHERE uuid = %s", uuid)


def delete_locally(lab, uuid, host="compute1"):
    with lab.host_down(host):
        lab.delete(uuid, leaking=EVERYTHING)


@pytest.fixture
def server(lab):
    return lab.boot(lab.new_volume(), ports=[lab.new_port()])


@pytest.fixture
def answer(hypervisors, tmp_path):
    """Return a function that asks a real libvirt, and gives its list as this host's, as the role would."""

    def ask(host="compute1", days_ago=0):
        found = run_module("nova_hypervisor_info", {"libvirt_uri": hypervisors[0].uri})
        (tmp_path / "lists").write_text("".join(as_text(str(ago(days_ago)), [{**found, "name": host}])))
        return {"hypervisor_lists": tmp_path / "lists"}

    return ask


@pytest.mark.extra
def test_local_delete_of_a_server_that_was_marked_cleaned_is_held_until_its_host_answers(
    lab, server, answer, hypervisors
):
    (volume,) = lab.disks(server)
    edit(server, "cleaned = 1")  # as libvirt does after a shelve
    delete_locally(lab, server)
    lab.pass_time(31, server)
    assert codes(lab) == HELD
    assert list(held(lab.run("archive_deleted"))) == [server]
    assert codes(lab, **answer(days_ago=32)) == HELD
    assert codes(lab, **answer("compute2")) == HELD
    live = lab.boot()
    lab.pass_time(1, live)
    assert codes(lab, **answer()) == HELD  # a libvirt that lacks all of the host's live servers is not Nova's
    assert lab.backend_calls(volume) == []

    hypervisors[0].guest(live)
    assert codes(lab, **answer()) == FREED
    assert lab.backend_calls(volume) == TEARDOWN
    assert lab.run("archive_deleted", **answer())["counts"]["instances"] == 1


def test_host_that_has_removed_the_files_frees_the_rows_and_nothing_else(lab):
    """This host does not destroy forgotten guests, as with running_deleted_instance_action = log."""
    with lab.spare_host(), lab.host_down("compute1"):
        uuid = lab.boot(volume := lab.new_volume(), ports=[lab.new_port()])
    with services.frozen(SPARE_HOST):
        delete_locally(lab, uuid, SPARE_HOST)
        lab.pass_time(0.01, uuid)
    wait_for(lambda: SQL.value("SELECT cleaned FROM nova_cell1.instances"), "the host to remove the server's files")
    assert list(held(lab.run("archive_deleted"))) == [uuid]
    lab.pass_time(400, uuid)
    assert codes(lab) == HELD
    assert lab.run("archive_deleted")["counts"]["instances"] == 1
    assert codes(lab) == HELD
    assert lab.fail("instance_unarchive", instance_uuids=[uuid])["counts"]["refused"] == 1

    assert codes(lab, instance_uuids=[uuid], hold_down_hosts=False) == FREED
    assert lab.backend_calls(volume) == [f"terminate_connection {SPARE_HOST}", "remove_export"]


@pytest.mark.parametrize("status", ["error", "failed"])
@pytest.mark.extra
def test_destination_of_a_failed_move_must_answer_too(lab, server, answer, status):
    move = "INSERT nova_cell1.migrations SET instance_uuid = %s, status = %s, source_compute = 'compute1', deleted = 0"
    SQL.query(f"{move}, dest_compute = %s, migration_type = 'live-migration'", server, status, SPARE_HOST)
    lab.delete(server, leaking=EVERYTHING)
    lab.pass_time(31, server)
    assert codes(lab) == HELD
    assert codes(lab, **answer()) == HELD
    assert codes(lab, **answer(SPARE_HOST)) == FREED


def test_finding_names_the_host_of_the_resource_as_well_as_that_of_the_server(lab, server):
    delete_locally(lab, server)
    SQL.query("UPDATE cinder.volume_attachment SET attached_host = 'compute2'")
    assert lab.run("shelved_volume_cleanup")["waiting_for_hosts"] == {server: ["compute1", "compute2"]}


def test_server_that_was_deleted_by_sql_is_held(lab, server):
    lab.boot()
    edit(server, "cleaned = 1, deleted = IF(id = 1, 2, 1), deleted_at = UTC_TIMESTAMP(), vm_state = 'deleted'")
    lab.pass_time(0.1, server)
    assert codes(lab) == HELD
    edit(server, "power_state = 0, deleted = id, terminated_at = deleted_at")
    assert codes(lab) == HELD


def test_local_delete_during_a_build_is_held(lab):
    volume = lab.new_volume()
    with services.frozen("cinder-volume"):
        uuid = lab.boot(volume, until=None)
        claimed = "SELECT 1 FROM nova_cell1.instances WHERE task_state = 'block_device_mapping' AND host IS NOT NULL"
        wait_for(lambda: SQL.value(claimed), "the build to wait for Cinder")
        services.crash("compute1")
    try:
        with lab.host_down("compute1"):
            lab.delete(uuid, leaking=["allocations"], wait=False)  # the build's action never ends
        lab.pass_time(31, uuid)
        assert by_resource(lab.run("allocation_cleanup"), "reason_code") == {uuid: "guest_may_run"}
        assert list(held(lab.run("archive_deleted"))) == [uuid]
    finally:
        services.start("compute1")


def test_ordinary_delete_is_not_held_even_with_its_host_down_and_its_history_gone(lab, server):
    lab.delete(server, leaking=EVERYTHING)
    with lab.host_down("compute1"):
        for table in (None, "instance_actions_events", "instance_actions"):
            SQL.query(f"DELETE FROM nova_cell1.{table}") if table else None
            assert codes(lab, check_mode=True) == FREED
        assert lab.run("archive_deleted")["counts"]["instances"] == 1
        assert codes(lab) == FREED


@pytest.mark.parametrize("lost", [[], ["instance_actions_events"], ["instance_actions_events", "instance_actions"]])
@pytest.mark.extra
def test_delete_from_any_ordinary_state_is_not_held(lab, server, lost):
    stopped, paused, errored, shelved, unshelved, resized, reverted, moved, forced = (lab.boot() for _ in range(9))
    lab.act(stopped, "os-stop", "SHUTOFF"), lab.act(paused, "pause", "PAUSED"), lab.break_server(errored)
    for uuid in (server, shelved, unshelved):  # Nova marks only those that boot from an image as shelved
        lab.shelve(uuid)
    lab.act(unshelved, "unshelve", "ACTIVE")
    for uuid in (resized, reverted):
        lab.act(uuid, "resize", "VERIFY_RESIZE", {"flavorRef": "small"})
        lab.wait_for_actions(uuid)
    lab.act(reverted, "revertResize", "ACTIVE")
    lab.move(moved, "os-migrateLive", block_migration="auto")
    lab.soft_delete(forced)
    lab.act(forced, "forceDelete", GONE)
    unplaced = lab.boot(flavor="impossible", until="ERROR")
    for uuid in (server, stopped, paused, errored, shelved, unshelved, resized, reverted, moved, unplaced):
        lab.wait_for_actions(uuid)
        lab.delete(uuid)
    for table in lost:
        SQL.query(f"DELETE FROM nova_cell1.{table}")
    for module in ("archive_deleted", "shadow_purge"):
        result = lab.run(module, older_than="0")
        assert (result["counts"]["instances"], held(result)) == (11, {})
