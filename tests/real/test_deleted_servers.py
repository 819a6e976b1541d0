"""What deleted servers left is cleaned up beside real guests that look alike."""

import pytest

from tests.cloud.lab import by_instance, by_resource
from tests.cloud.live import STUCK, fail_to_delete
from tests.lab.config import SQL
from tests.lab.processes import wait_for
from tests.lab.real import ceph, hosts
from tests.lab.tenant import GONE
from tests.real.lab import each


def test_dead_servers_volumes_ports_and_allocations_serve_again_and_live_look_alikes_keep_theirs(lab):
    dead_shelved, shelved, dead, running = lab.guests(4)
    each(lab.shelve, [dead_shelved.uuid, shelved.uuid])
    for guest in (dead_shelved, dead):
        lab.delete(guest.uuid, leaking=["volumes", "ports", "allocations"])
    assert [lab.volume_status(guest.volume) for guest in (dead_shelved, dead)] == ["reserved", "in-use"]
    for module in ("shelved_volume_cleanup", "port_cleanup"):
        assert by_instance(lab.run(module)) == {dead_shelved.uuid: "done", dead.uuid: "done"}
    assert by_instance(lab.run("allocation_cleanup")) == {dead.uuid: "done"}
    lab.act(shelved.uuid, "unshelve", "ACTIVE")
    lab.survive(shelved, running, *each(lab.successor, [dead_shelved, dead]))


def test_only_the_volume_and_the_port_that_were_meant_to_go_are_deleted(lab):
    doomed, live = lab.guests(2, delete_on_termination=True, nova_ports=1)
    kept = lab.guest()
    (novas,) = set(lab.ports_of(doomed.uuid)) - {doomed.port}
    for guest in (doomed, kept):
        lab.delete(guest.uuid, leaking=["volumes", "every port"])
    assert {doomed.volume, live.volume, kept.volume} <= set(ceph.volumes())
    deleted = lab.run("shelved_volume_cleanup", delete_volumes=True)
    assert by_instance(deleted, "action") == {doomed.uuid: "delete_volume", kept.uuid: "release_volume"}
    # Builds are slower in a real cloud, so there a port is created well after the request.
    SQL.query("UPDATE nova_cell1.instance_actions SET start_time = start_time - INTERVAL 10 SECOND")
    ports = lab.run("port_cleanup", delete_ports=True)
    assert by_resource(ports, "action") == {novas: "delete_port", doomed.port: "unbind_port", kept.port: "unbind_port"}
    lab.wait_for_volume(doomed.volume, GONE)
    assert doomed.volume not in ceph.volumes()
    assert lab.port(novas) is None
    lab.survive(live, lab.successor(kept))


@pytest.mark.extra
def test_archive_and_purge_take_the_dead_with_their_mappings_and_a_live_server_gets_its_mapping_back(lab):
    dead, unmapped, live = lab.guests(3)
    lab.delete(dead.uuid)
    SQL.query("DELETE FROM nova_api.instance_mappings WHERE instance_uuid = %s", unmapped.uuid)
    assert lab.server(unmapped.uuid)["status"] == GONE
    assert lab.run("archive_deleted")["counts"]["instances"] == 1
    lab.run("instance_mapping_purge", include_unknown=True)
    assert lab.run("shadow_purge")["counts"]["instances"] == 1
    lab.run("history_trim")
    assert by_instance(lab.run("instance_mapping_repair"), "action") == {unmapped.uuid: "repair_mapping"}
    for table in ("instance_mappings", "request_specs"):
        rows = SQL.query(f"SELECT instance_uuid FROM nova_api.{table}")
        assert {row["instance_uuid"] for row in rows} == {unmapped.uuid, live.uuid}
    lab.survive(unmapped, live)


@pytest.mark.extra
def test_failed_delete_is_finished_and_a_server_in_error_lives_on(lab):
    failed, broken = lab.guests(2)
    fail_to_delete(lab, failed.uuid)
    lab.break_server(broken.uuid)
    assert by_instance(lab.run(STUCK, finish_deletes=True)) == {failed.uuid: "done"}
    wait_for(lambda: failed.uuid not in hosts.guests("compute1", "--all"), "the guest to go")
    lab.wait_for_volume(failed.volume, "available")
    lab.survive(broken, lab.successor(failed))
