"""Servers whose state, host, request spec or volume is wrong. tests/real/test_stuck_servers.py has real guests."""

import json
from contextlib import ExitStack

import pytest

from tests.cloud.live import SERVERS, STUCK, VOLUMES, one, outage
from tests.cloud.stalled import (
    TWO_HOURS,
    ask,
    done,
    lose,
    lose_attach,
    lose_detach,
    lose_spec,
    only_spare_host,
    refused,
    reset,
    resize,
    state,
    statuses,
    summary,
    wait_until_idle,
)
from tests.hypervisors import inventory
from tests.lab.commands import passed, report
from tests.lab.config import NOVA_CONF, SPARE_HOST, SQL
from tests.lab.http_faults import failing
from tests.lab.nova_faults import held_at, losing
from tests.lab.nova_itself import nova_itself
from tests.lab.processes import LabError

METADATA = "nova_cell1.instance_system_metadata"


@pytest.fixture
def group(lab):
    body = {"server_group": {"name": "apart", "policy": "anti-affinity"}}
    uuid = lab.call("nova", "POST", "/os-server-groups", body, as_user=True)["server_group"]["id"]
    yield uuid
    lab.call("nova", "DELETE", f"/os-server-groups/{uuid}")


def snapshot_of(uuid):
    return SQL.value(f"SELECT value FROM {METADATA} WHERE `key` = 'shelved_image_id' AND instance_uuid = %s", uuid)


def spec_of(uuid, old, new):
    SQL.query("UPDATE nova_api.request_specs SET spec = REPLACE(spec, %s, %s) WHERE instance_uuid = %s", old, new, uuid)


def test_shelved_server_that_was_reset_unshelves_again_unless_its_snapshot_is_gone(lab):
    uuid, in_error, lost, healthy = servers = [lab.boot() for _ in range(4)]
    for each in servers:
        lab.shelve(each)
    reset(lab, uuid), reset(lab, in_error, "error"), reset(lab, lost)
    image = lab.server(uuid)["image"]["id"]
    # An unshelve that dies just after a failed spawn leaves this.
    SQL.query("UPDATE nova_cell1.instances SET image_ref = %s WHERE uuid = %s", snapshot_of(uuid), uuid)
    snapshots = [snapshot_of(each) for each in servers]
    SQL.query("UPDATE glance.images SET status = 'queued' WHERE id IN %s", snapshots)
    assert {found["reason_code"] for found in lab.run(SERVERS)["findings"]} == {"needs_person"}
    SQL.query("UPDATE glance.images SET status = 'active' WHERE id IN %s", snapshots)
    lab.admin.image.delete_image(snapshot_of(lost))
    refused(lab, uuid, "unshelve")
    assert summary(lab.converge(SERVERS)["findings"]) == sorted(
        [
            *done("restore_shelved_state", uuid),
            (in_error, "restore_shelved_state", "skipped"),
            (lost, "lost_shelved_state", "needs_person"),
        ]
    )
    assert summary(lab.run(SERVERS, subject=in_error)["findings"]) == done("restore_shelved_state", in_error)
    assert state(healthy) == state(in_error) == ("shelved_offloaded", None, None)
    lab.act(uuid, "unshelve", "ACTIVE")
    assert lab.server(uuid)["image"]["id"] == image


@pytest.mark.extra
@pytest.mark.since(28)
def test_cures_for_a_shelved_server_that_still_holds_something_work(lab):
    lab.shelve(uuid := lab.boot(lab.new_volume(), ports=[port := lab.new_port()]))
    reset(lab, uuid)
    lab.allocate(uuid, {lab.provider("compute1"): {"VCPU": 1}})
    lab.set_port_host(port, "compute1")
    assert one(lab.run(SERVERS))["command"] == f"openstack resource provider allocation delete {uuid}"
    lab.call("placement", "DELETE", f"/allocations/{uuid}")
    assert one(lab.run(SERVERS))["command"] == f"openstack port unset --host {port}"
    lab.set_port_host(port, None)
    assert summary(lab.run(SERVERS)["findings"]) == done("restore_shelved_state", uuid)
    lab.act(uuid, "unshelve", "ACTIVE")


def test_rebuilt_request_spec_is_what_nova_had_and_lets_the_server_move(lab, moving, group):
    uuid, healthy = lab.boot(group=group), lab.boot()
    stored = {"hw_disk_bus": "scsi", "hw_video_ram": "8", "architecture": "x86_64", "hw_input_bus": None}
    for key, value in stored.items():
        insert = f"INSERT INTO {METADATA} SET deleted = 0, instance_uuid = %s, `key` = %s, value = %s"
        SQL.query(insert, uuid, f"image_{key}", value)
    cell = SQL.value("SELECT uuid FROM nova_api.cell_mappings WHERE name = 'cell1'")
    with nova_itself(NOVA_CONF) as ask_nova:
        novas = ask_nova("load", uuid, cell)["request_spec"]["nova_object.data"]
        lose_spec(uuid)
        refused(lab, uuid, "migrate")
        assert summary(lab.converge(SERVERS)["findings"]) == done("rebuild_request_spec", uuid)
        ours = ask_nova("load", uuid, cell)["request_spec"]["nova_object.data"]
    for field in ("availability_zone", "project_id", "user_id", "is_bfv", "scheduler_hints", "instance_group"):
        assert ours[field] == novas[field]
    properties = ours["image"]["nova_object.data"]["properties"]["nova_object.data"]
    assert properties.items() >= {"hw_disk_bus": "scsi", "hw_video_ram": 8, "hw_architecture": "x86_64"}.items()
    assert lab.live_migrate(uuid) == "completed"
    with lab.spare_host():
        resize(lab, uuid)

    for old, new in (('"az1"', '"az2"'), ('"az2"', '"renamed"')):
        spec_of(healthy, old, new)
        assert summary(lab.run(SERVERS)["findings"]) == [(healthy, "blocking_request_spec", "needs_person")]


@pytest.mark.extra
def test_cures_for_a_spec_that_blocks_every_move_work(lab, moving, group):
    zoned, member = lab.boot(), lab.boot(group=group)
    spec_of(zoned, '"az1"', '"az2"')
    ungrouped = "UPDATE nova_api.request_specs SET spec = JSON_SET(spec, '$.\"nova_object.data\".instance_group', NULL)"
    SQL.query(ungrouped)
    assert lab.live_migrate(zoned) == lab.live_migrate(member, ends_in="ERROR") == "error"
    reset(lab, member)
    commands = {found["instance_uuid"]: found["command"] for found in lab.run(SERVERS)["findings"]}
    assert commands[zoned].endswith(f"server unshelve --availability-zone az1 {zoned}")
    assert commands[member] == f"openstack server group delete {group}"
    lab.shelve(zoned), lab.act(zoned, "unshelve", "ACTIVE", {"availability_zone": "az1"}), lab.wait_for_actions(zoned)
    lab.call("nova", "DELETE", f"/os-server-groups/{group}")
    assert lab.run(SERVERS)["findings"] == []
    assert lab.live_migrate(zoned) == lab.live_migrate(member) == "completed"


def test_lost_detach_is_rolled_back_and_a_lost_attach_is_reported(lab):
    uuid, (detaching, healthy, reserved) = lab.boot(), (lab.new_volume() for _ in range(3))
    lab.attach_volume(uuid, detaching), lab.attach_volume(uuid, healthy)
    lose_attach(lab, uuid, reserved), lose_detach(lab, uuid, detaching)
    assert lab.run(VOLUMES)["findings"] == []
    with pytest.raises(LabError, match="400"):
        lab.detach_volume(uuid, detaching)
    lab.pass_time(TWO_HOURS, uuid)
    calls = lab.backend_calls(detaching)
    found = {each["resource"]: (each["kind"], each["outcome"]) for each in lab.converge(VOLUMES)["findings"]}
    assert found == {detaching: ("stuck_detach", "done"), reserved: ("stuck_attach", "skipped")}
    assert lab.backend_calls(detaching) == calls
    lab.call("nova", "DELETE", f"/servers/{uuid}/os-volume_attachments/{detaching}", as_user=True)
    lab.wait_for_volume(detaching, "available")


@pytest.mark.extra
def test_cure_for_a_detaching_volume_that_no_detach_explains_works(lab):
    lab.attach_volume(uuid := lab.boot(), volume := lab.new_volume())
    SQL.query("UPDATE cinder.volumes SET status = 'detaching', updated_at = '2020-01-01' WHERE id = %s", volume)
    assert one(lab.converge(VOLUMES))["command"] == f"openstack volume set --state in-use {volume}"
    lab.call("cinder", "POST", f"/volumes/{volume}/action", {"os-reset_status": {"status": "in-use"}})
    lab.detach_volume(uuid, volume)
    lab.wait_for_volume(volume, "available")


def test_role_corrects_a_host_and_ends_a_task_on_two_looks_at_the_hypervisors(lab, moving, hypervisors, tmp_path):
    here, there = hypervisors
    moved = there.guest(lab.boot(volume := lab.new_volume(), ports=[port := lab.new_port()]), running=True)
    stuck, healthy = (here.guest(lab.boot(), running=True) for _ in range(2))
    with lab.spare_host(), losing("_post_live_migration", moved):
        lab.start_live_migration(moved)
    lose(lab, stuck, "reboot_instance", "reboot", {"type": "HARD"})
    lab.pass_time(TWO_HOURS, moved, stuck, healthy)
    before = lab.state()
    assert (lab.run(SERVERS)["findings"], lab.state()) == ([], before)

    hosts = inventory(tmp_path, compute1=here.variables(), **{SPARE_HOST: there.variables()})

    def run():
        lab.playbook(
            "run", tmp_path, *hosts, "--tags", "server_repair,migrations,guests", cloud="service", repair_live=True
        )
        lab.pass_time(TWO_HOURS, moved)
        return summary(found for found in report(tmp_path)["findings"] if found["step"] != "migrations")

    with outage(("neutron", "^PUT .*/activate")):
        assert run() == sorted([(moved, "correct_host", "failed"), *done("set_state", stuck)])
    assert (state(moved), state(stuck)) == (("active", None, SPARE_HOST), ("active", None, "compute1"))
    with losing("ComputeTaskManager.live_migrate_instance", moved):
        lab.start_live_migration(moved)
    lab.pass_time(TWO_HOURS, moved)
    assert (run(), state(moved)) == ([], ("active", "migrating", SPARE_HOST))
    reset(lab, moved), lab.pass_time(TWO_HOURS, moved)
    assert run() == done("correct_host", moved)
    assert (statuses(moved), lab.bindings(port)) == (["completed"], {SPARE_HOST: "ACTIVE"})
    assert [call for call in lab.backend_calls(volume) if "terminate" in call][-1] == "terminate_connection compute1"
    assert list(lab.claims(moved)) == [lab.provider(SPARE_HOST)]
    assert lab.live_migrate(moved) == "completed"


def test_server_whose_resize_failed_leaves_error_and_then_moves_with_its_own_size(lab, moving, hypervisors, tmp_path):
    here, there = hypervisors
    uuid = here.guest(lab.boot(ports=[lab.new_port()]), running=True)
    claims = lab.claims(uuid)
    with only_spare_host(lab), ExitStack() as neutron_is_down:
        with held_at("resize_instance", uuid) as wait:
            ask(lab, uuid, "resize", {"flavorRef": "small"})
            wait()
            lab.wait_for_actions(uuid)
            neutron_is_down.enter_context(failing("neutron", "^GET .*/ports", 400))
        wait_until_idle(uuid)
    lab.wait_for_actions(uuid), lab.pass_time(TWO_HOURS, uuid)
    assert (state(uuid), statuses(uuid)) == (("error", None, "compute1"), ["error"])
    hosts = inventory(tmp_path, compute1=here.variables(), **{SPARE_HOST: there.variables()})
    passed(lab.playbook("run", tmp_path, *hosts, "--tags", "server_repair", subject=uuid, repair_live=True))
    assert state(uuid) == ("active", None, "compute1")
    assert SQL.value("SELECT migration_context FROM nova_cell1.instance_extra WHERE instance_uuid = %s", uuid) is None
    assert lab.live_migrate(uuid) == "completed"
    assert list(lab.claims(uuid).values()) == list(claims.values())
    spec = json.loads(SQL.value("SELECT spec FROM nova_api.request_specs WHERE instance_uuid = %s", uuid))
    assert spec["nova_object.data"]["flavor"]["nova_object.data"]["name"] == "tiny"


@pytest.mark.extra
def test_old_resize_and_old_failed_build_need_no_person_and_an_overdue_soft_delete_does(lab, tmp_path):
    resized, failed, soft = lab.boot(), lab.boot(flavor="impossible", until="ERROR"), lab.boot()
    resize(lab, resized)
    lab.pass_time(31, resized, soft)
    SQL.query("UPDATE nova_cell0.instances SET updated_at = updated_at - INTERVAL 31 DAY")
    passed(lab.playbook("audit", tmp_path, "--tags", "stuck_servers", fail_on_findings=True))
    harmless = [(resized, "old_resize", "harmless"), (failed, "old_failed_build", "harmless")]
    assert summary(report(tmp_path, "audit")["findings"]) == sorted(harmless)
    (metric,) = (
        line
        for line in next(tmp_path.glob("reports/*.prom")).read_text().splitlines()
        if line.startswith("nova_cleanup_needs_person")
    )
    assert metric.endswith(" 0")
    SQL.query("UPDATE nova_cell1.instances SET vm_state = 'soft-delete', deleted_at = updated_at WHERE uuid = %s", soft)
    assert summary(lab.run(STUCK)["findings"]) == sorted([*harmless, (soft, "overdue_soft_delete", "needs_person")])
    # The findings' commands
    lab.act(resized, "confirmResize", "ACTIVE"), lab.delete(failed), lab.act(soft, "forceDelete", "GONE")
    assert lab.run(STUCK)["findings"] == []
