import time

from tests.cloud.lab import by_resource, provider_of
from tests.database.nova import new_uuid
from tests.lab import services
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.http_faults import failing, meanwhile
from tests.lab.processes import wait_for

ALLOCATIONS = "allocation_cleanup"
SOME = {"VCPU": 1, "MEMORY_MB": 64}


def resized(lab):
    uuid = lab.boot()
    lab.act(uuid, "resize", "VERIFY_RESIZE", {"flavorRef": "small"})
    return uuid, SQL.value("SELECT uuid FROM nova_cell1.migrations WHERE instance_uuid = %s", uuid)


def confirm_while_placement_fails(lab, uuid):
    with failing("placement", "^(PUT|DELETE) /allocations/"):
        lab.call("nova", "POST", f"/servers/{uuid}/action", {"confirmResize": None})
        wait_for(lambda: lab.server(uuid)["status"] != "VERIFY_RESIZE", "the confirmation")
        lab.wait_for_actions(uuid)


def test_dead_servers_allocations_go_with_their_custom_classes_and_others_stay(lab):
    node = lab.provider("compute1")
    gpu, pool = provider_of(lab, "gpu", "CUSTOM_GPU", node), provider_of(lab, "addresses", "CUSTOM_ADDRESS")
    live, dead = lab.boot(), lab.boot()
    lab.allocate(dead, {node: SOME, gpu: {"CUSTOM_GPU": 1}})
    lab.delete(dead, leaking=["allocations"])
    purged, foreign = new_uuid(), [new_uuid() for _ in range(3)]
    lab.allocate(purged, {node: SOME})
    lab.allocate(foreign[0], {node: SOME}, kind="RESERVATION")
    lab.allocate(foreign[1], {pool: {"CUSTOM_ADDRESS": 1}})
    lab.allocate(foreign[2], {gpu: {"CUSTOM_GPU": 1}})
    result = lab.converge(ALLOCATIONS)
    assert by_resource(result) == {dead: "done", purged: "skipped"}
    assert result["findings"][0]["details"]["resources"] == {**SOME, "CUSTOM_GPU": 1}
    looked = {"include_unknown": True, "hold_down_hosts": False}
    assert by_resource(lab.run(ALLOCATIONS, older_than="1h", **looked)) == {purged: "skipped"}
    zun = lab.admin.identity.create_service(name="zun", type="container")
    try:
        assert lab.run(ALLOCATIONS, include_unknown=True)["findings"] == []
    finally:
        lab.admin.identity.delete_service(zun)
    assert by_resource(lab.run(ALLOCATIONS, include_unknown=True), "reason_code") == {purged: "guest_may_run"}
    assert by_resource(lab.run(ALLOCATIONS, **looked)) == {purged: "done"}
    assert [bool(lab.allocations(uuid)) for uuid in (dead, purged, live, *foreign)] == [False] * 2 + [True] * 4


def test_allocation_of_a_build_with_no_row_yet_is_kept(lab):
    with services.frozen("nova-conductor"):
        uuid = lab.boot(until=None)
        lab.allocate(uuid, {lab.provider("compute1"): SOME})
        assert lab.converge(ALLOCATIONS, include_unknown=True)["findings"] == []
        lab.call("placement", "DELETE", f"/allocations/{uuid}")  # so that the scheduler can make its own
    lab.reach(uuid, "ACTIVE")


def test_migration_keeps_its_allocation_until_it_has_ended(lab, tmp_path):
    uuid, migration = resized(lab)
    assert lab.converge(ALLOCATIONS, include_unknown=True)["findings"] == []
    confirm_while_placement_fails(lab, uuid)
    for status in ("running", "finished"):
        SQL.query("UPDATE nova_cell1.migrations SET status = %s", status)
        assert lab.run(ALLOCATIONS, include_unknown=True)["findings"] == []
    SQL.query("UPDATE nova_cell1.migrations SET status = 'confirmed'")
    with lab.host_down("compute1"):
        assert by_resource(lab.run(ALLOCATIONS), "reason_code")[migration] == "guest_may_run"
    # With heartbeats in memcached we ignore those in the database, so only Nova's API can say that a host is down.
    (tmp_path / "mc.conf").write_text("[DEFAULT]\nservicegroup_driver = mc\n")
    seen = "UPDATE nova_cell1.services SET last_seen_up = UTC_TIMESTAMP() - INTERVAL %s HOUR WHERE host = 'compute1'"
    with services.frozen("compute1"):
        time.sleep(1)  # for a heartbeat that was already sent
        SQL.query(seen, 1)
        result = lab.run(ALLOCATIONS, nova_config=[NOVA_CONF, tmp_path / "mc.conf"])
        SQL.query(seen, 0)
    assert by_resource(result, "reason_code")[migration] == "guest_may_run"
    # Nova's API must confirm what the database says, so make that request fail.
    with failing("nova", "/os-migrations"):
        assert by_resource(lab.fail(ALLOCATIONS)) == {migration: "failed"}
    assert by_resource(lab.converge(ALLOCATIONS), "kind") == {migration: "migration_allocation"}
    assert lab.allocations(uuid)
    assert lab.allocations(migration) == {}


def test_failed_migration_that_alone_covers_its_server_is_kept_until_the_server_is_gone(lab):
    uuid, migration = resized(lab)
    confirm_while_placement_fails(lab, uuid)
    lab.call("placement", "DELETE", f"/allocations/{uuid}")
    assert by_resource(lab.converge(ALLOCATIONS), "reason_code")[migration] == "needs_person"
    lab.delete(uuid, leaking=["allocations"])
    lab.run("archive_deleted")
    assert by_resource(lab.run(ALLOCATIONS), "instance_state") == {migration: "archived"}
    assert lab.allocations(migration) == {}


def test_allocation_on_a_host_that_the_server_has_left_is_only_reported(lab):
    uuid = lab.boot()
    lab.allocate(uuid, {lab.provider("compute1"): SOME, lab.provider("compute2"): SOME})
    (finding,) = lab.converge(ALLOCATIONS, include_unknown=True)["findings"]
    assert finding["kind"] == "misplaced_allocation"
    assert finding["action"] == "report"
    assert len(lab.allocations(uuid)) == 2


def test_allocation_that_changes_just_before_the_write_is_kept(lab):
    uuid, node = new_uuid(), lab.provider("compute1")
    lab.allocate(uuid, {node: SOME})
    result = meanwhile(
        "placement",
        "^PUT /allocations/",
        lambda: lab.run(ALLOCATIONS, include_unknown=True, hold_down_hosts=False),
        lambda: lab.allocate(uuid, {node: {"VCPU": 2}}),
    )
    assert result["changed"] is False
    assert lab.allocations(uuid)[node]["resources"] == {"VCPU": 2}


def test_placement_without_consumer_types_is_served(lab):
    lab.delete(uuid := lab.boot(), leaking=["allocations"])
    with failing("placement", "^GET /allocations/", 406, once=True):
        assert by_resource(lab.run(ALLOCATIONS)) == {uuid: "done"}
