"""Explain, from the clues that users send: an address, a project, a group, or a server with no finding."""

import subprocess

import pytest

from tests.cloud.lab import by_resource
from tests.cloud.stalled import lose_attach, lose_detach, reset, resize
from tests.cloud.tickets import explain, follow
from tests.database.nova import ago, new_uuid
from tests.lab import services
from tests.lab.config import ENV, SQL, config_file
from tests.lab.http_faults import failing
from tests.lab.paths import OPENSTACK, STATE
from tests.lab.processes import run

VLAN = {"segmentation_type": "vlan", "segmentation_id": 7}


def kinds(ticket):
    return {finding["kind"] for finding in ticket["findings"]}


@pytest.mark.extra
def test_address_leads_to_its_server_and_a_shared_one_is_listed(lab):
    port = lab.new_port()
    server, (fixed,) = lab.boot(ports=[port]), lab.port(port)["fixed_ips"]
    lab.break_server(server)
    ticket = explain(lab, f" {fixed['ip_address']}/24")
    assert (ticket["subject"]["type"], ticket["subject"]["id"]) == ("port", port)
    assert f"Server {server} is in ERROR." in ticket["text"]
    assert "create on" in ticket["text"]
    trunk = {"port_id": lab.new_port(), "sub_ports": [{"port_id": (sub := lab.new_port()), **VLAN}]}
    lab.call("neutron", "POST", "/trunks", {"trunk": trunk}, as_user=True)
    assert "The port is a subport of the trunk" in explain(lab, sub)["text"]
    network = lab.admin.network.create_network(name="twin")
    try:
        lab.admin.network.create_subnet(
            network_id=network.id,
            ip_version=4,
            cidr=lab.admin.network.get_subnet(fixed["subnet_id"]).cidr,
            enable_dhcp=False,
        )
        twin = lab.admin.network.create_port(network_id=network.id, fixed_ips=[{"ip_address": fixed["ip_address"]}])
        several = explain(lab, fixed["ip_address"])
        assert several["subject"] is None
        assert {one["id"] for one in several["matches"]} == {port, twin.id}
        assert twin.id in lab.fail("port_cleanup", subject=fixed["ip_address"])["msg"]
        lab.admin.network.delete_port(twin)
    finally:
        lab.admin.network.delete_network(network)
    unknown = explain(lab, lab.network)
    assert unknown["subject"] is None
    assert "cannot tell what it is the id of" in unknown["text"]


@pytest.mark.extra
def test_volume_is_found_by_its_name_with_what_blocks_it(lab):
    server, volume = lab.boot(), lab.new_volume("files")
    body = {"snapshot": {"volume_id": volume, "name": "before"}}
    snapshot = lab.call("cinder", "POST", "/snapshots", body, as_user=True)["snapshot"]["id"]
    lab.attach_volume(server, volume)
    lab.call("nova", "POST", f"/servers/{server}/action", {"lock": {"locked_reason": "case 77"}})
    lab.call("cinder", "POST", f"/volumes/{volume}/action", {"os-reset_status": {"status": "available"}})
    ticket = explain(lab, "files")
    for said in ("it has 1 snapshot: before", "is available, although it is attached", "the lock is 'case 77'"):
        assert said in ticket["text"]
    assert explain(lab, snapshot)["subject"]["id"] == volume
    assert ticket["commands"] == [f"openstack volume set --state in-use {volume}"]
    lab.call("cinder", "POST", f"/volumes/{volume}/action", {"os-reset_status": {"status": "in-use"}})
    lab.call("nova", "POST", f"/servers/{server}/action", {"unlock": None})
    lab.detach_volume(server, volume)


def test_project_and_group_are_told_and_a_run_for_the_project_leaves_others_alone(lab, tmp_path):
    body = {"server_group": {"name": "pair", "policy": "anti-affinity"}}
    group = lab.call("nova", "POST", "/os-server-groups", body, as_user=True)["server_group"]["id"]
    member = lab.boot(group=group)
    ours, theirs = lab.boot(), lab.boot(cell=2)
    for server in (ours, theirs):
        lab.delete(server, leaking=["allocations"])
    SQL.query("UPDATE nova_cell2.instances SET project_id = 'another'")
    before = lab.state()
    assert f"Members: server ({member}), active, on compute1" in explain(lab, group)["text"]
    lab.call("nova", "DELETE", f"/os-server-groups/{group}")
    ticket = explain(lab, "project:DEMO")
    assert lab.state() == before
    assert ticket["subject"] == {"type": "project", "id": lab.project_id, "name": "demo"}
    assert ticket["not_checked"] == {}
    assert list(by_resource(ticket)) == [ours]
    assert f"In state active: 1: server ({member})" in ticket["text"]
    assert "instances: 1 used of" in ticket["text"]
    follow(lab, ticket["command"], tmp_path)
    assert (bool(lab.allocations(ours)), bool(lab.allocations(theirs))) == (False, True)


def test_deleted_project_is_found_by_what_it_has_left(lab):
    project = new_uuid().replace("-", "")
    port, volume = lab.new_port(project_id=project, security_groups=[]), lab.new_volume()
    SQL.query("UPDATE cinder.volumes SET project_id = %s", project)
    SQL.query("DELETE FROM neutron.securitygroups WHERE project_id = %s", project)
    told = explain(lab, project)["text"]
    assert "so it was deleted" in told
    assert f"Left: volumes in Cinder: data ({volume}), 1 GiB" in told
    assert f"Left: ports in Neutron: mine ({port})" in told
    assert not SQL.value("SELECT 1 FROM neutron.securitygroups WHERE project_id = %s", project)


def test_old_service_rows_are_named_while_novas_api_is_down(lab, estate):
    estate.service("attic", seen=ago(400))
    estate.service("oldctl", seen=ago(400))
    SQL.query("UPDATE nova_cell1.services SET version = 50 WHERE host IN ('attic', 'oldctl')")
    SQL.query("UPDATE nova_cell1.services SET `binary` = 'nova-conductor' WHERE host = 'oldctl'")
    with failing("nova", ".", 403):
        attic, controller = explain(lab, "attic"), explain(lab, "oldctl")
    assert "disable_compute_service_check_for_ffu" in attic["text"]
    assert attic["commands"] == [
        "openstack --os-compute-api-version 2.53 compute service set --down attic nova-compute"
    ]
    assert "The nova-conductor row of oldctl" in controller["text"]
    assert "old nova-compute row: attic." in controller["text"]


@pytest.mark.extra
def test_cure_for_an_old_service_row_lets_novas_api_start(lab, estate, tmp_path):
    def api_starts(settings=""):
        (tmp_path / "more.conf").write_text(settings)
        files = f"{ENV['OS_NOVA_CONFIG_FILES']};{tmp_path}/more.conf"
        start = [OPENSTACK / "bin/python", "-c", "import nova.wsgi.osapi_compute"]
        done = subprocess.run(
            start, env={**ENV, "OS_NOVA_CONFIG_FILES": files}, capture_output=True, text=True, check=False
        )
        assert not done.returncode or "TooOldComputeService" in done.stderr + done.stdout, done.stderr
        return not done.returncode

    estate.service("attic", seen=ago(400))
    SQL.query("UPDATE nova_cell1.services SET version = 50 WHERE host = 'attic'")
    assert not api_starts()
    assert api_starts("[workarounds]\ndisable_compute_service_check_for_ffu = true\n")
    lab.set_service("attic", forced_down=True)
    assert api_starts()


@pytest.mark.extra
def test_floating_ip_leads_to_its_port_and_server(lab):
    network = lab.admin.network
    outside = network.create_network(name="outside", is_router_external=True)
    network.create_subnet(network_id=outside.id, ip_version=4, cidr="203.0.113.0/24", enable_dhcp=False)
    port = lab.new_port()
    router = network.create_router(external_gateway_info={"network_id": outside.id})
    inside = network.create_port(network_id=lab.network).id
    network.add_interface_to_router(router, port=inside)
    floating = network.create_ip(floating_network_id=outside.id, port_id=port, project_id=lab.project_id)
    try:
        lab.delete(lab.boot(ports=[port]), leaking=["ports"])
        for clue in (floating.id, floating.floating_ip_address):
            ticket = explain(lab, clue)
            assert ticket["subject"] == {"type": "floating_ip", "id": floating.id, "name": floating.floating_ip_address}
            assert list(by_resource(ticket)) == [port]
        assert by_resource(lab.run("port_cleanup", subject=floating.id)) == {port: "done"}
    finally:
        network.delete_ip(floating)
        network.remove_interface_from_router(router, port=inside)
        network.delete_router(router)
        network.delete_network(outside)


@pytest.mark.extra
def test_cure_for_a_quota_that_counts_too_much(lab):
    lab.new_volume()
    SQL.query("UPDATE cinder.quota_usages SET in_use = in_use + 5 WHERE resource = 'volumes'")
    (command,) = explain(lab, lab.project_id)["commands"]
    program, *words = command.split()
    run([program, *config_file("cinder"), *words], ENV, STATE)
    assert explain(lab, lab.project_id)["commands"] == []


def test_volume_of_a_stuck_build_leads_to_that_build(lab):
    volume = lab.new_volume()
    with services.frozen("nova-conductor"):
        server = lab.boot(volume, until=None)
        SQL.query("UPDATE nova_api.build_requests SET created_at = created_at - INTERVAL 9 DAY")
        lab.pass_time(9, server)
        ticket = explain(lab, volume)
    lab.reach(server, "ACTIVE")
    lab.wait_for_actions(server)
    assert kinds(ticket) == {"stuck_build_request"}


@pytest.mark.extra
def test_each_broken_server_gets_a_true_answer(lab):
    was_reset, hostless, misplaced, busy = (lab.boot() for _ in range(4))
    lab.shelve(was_reset)
    reset(lab, was_reset)
    SQL.query("UPDATE nova_cell1.instances SET host = 'nowhere' WHERE uuid = %s", hostless)
    SQL.query(
        "UPDATE nova_api.request_specs SET spec = REPLACE(spec, 'az1', 'az2') WHERE instance_uuid = %s", misplaced
    )
    detaching, reserved = lab.new_volume(), lab.new_volume()
    lab.attach_volume(busy, detaching)
    lose_detach(lab, busy, detaching)
    lose_attach(lab, busy, reserved)
    assert "is detaching, so Cinder refuses" in explain(lab, detaching)["text"]
    resized, failed, soft = lab.boot(), lab.boot(flavor="impossible", until="ERROR"), lab.boot()
    resize(lab, resized)
    lab.pass_time(60, busy, resized, soft)
    SQL.query("UPDATE cinder.volumes SET updated_at = updated_at - INTERVAL 60 DAY")
    SQL.query("UPDATE nova_cell0.instances SET updated_at = updated_at - INTERVAL 200 DAY")
    SQL.query("UPDATE nova_cell1.instances SET vm_state = 'soft-delete', deleted_at = updated_at WHERE uuid = %s", soft)
    for subject, kind, said in (
        (was_reset, "lost_shelved_state", "on no host, so nobody can use it"),
        (hostless, "wrong_host", "has no compute service"),
        (misplaced, "blocking_request_spec", "az2"),
        (detaching, "stuck_detach", "is detaching"),
        (reserved, "stuck_attach", "is reserved"),
        (resized, "old_resize", "until the resize is confirmed"),
        (failed, "old_failed_build", "is in ERROR"),
        (soft, "overdue_soft_delete", "can still be restored"),
    ):
        ticket = explain(lab, subject)
        assert kind in kinds(ticket), ticket["text"]
        assert said in ticket["text"]
        assert "nothing wrong" not in ticket["text"]


@pytest.mark.extra
def test_volume_that_is_offered_to_another_project_names_its_transfer(lab):
    body = {"transfer": {"volume_id": (volume := lab.new_volume())}}
    transfer = lab.call("cinder", "POST", "/os-volume-transfer", body, as_user=True)["transfer"]["id"]
    assert explain(lab, volume)["commands"] == [f"openstack volume transfer request delete {transfer}"]
    lab.call("cinder", "DELETE", f"/os-volume-transfer/{transfer}", as_user=True)
    assert lab.volume_status(volume) == "available"
