import json
import re

import pytest

from tests.cloud.lab import by_resource
from tests.cloud.live import bindings_need_service_role, run_curl, run_sql
from tests.database.nova import new_uuid
from tests.lab.config import SPARE_HOST, SQL
from tests.lab.http_faults import failing, meanwhile, sdk_requests
from tests.lab.paths import OLD

PORTS = "port_cleanup"


def shelved_with_novas_ports(lab, count, ports=(), cell=1):
    """Creates a shelved server with ports made by Nova.

    Backdates its create request, because real builds are slower.
    """
    uuid = lab.boot(ports=ports, nova_ports=count, cell=cell)
    novas = sorted(set(lab.ports_of(uuid)) - set(ports))
    lab.shelve(uuid)
    SQL.query(
        f"UPDATE nova_cell{cell}.instance_actions SET start_time = start_time - INTERVAL 10 SECOND "
        "WHERE action = 'create' AND instance_uuid = %s",
        uuid,
    )
    return uuid, novas


def delete_without_neutron(lab, uuid, cell=1):
    """Deletes the server and leaks its ports.

    Marks them as preserved first: Nova ignores a failure to unbind a port, but not a failure to delete one.
    """
    lab.set_cache(uuid, [{**entry, "preserve_on_delete": True} for entry in lab.cache(uuid, cell)], cell)
    lab.delete(uuid, leaking=["ports"])


def test_leaked_port_can_be_used_again_and_live_servers_keep_theirs(lab):
    mine, other, shelved_port = lab.new_port(), lab.new_port(), lab.new_port()
    dead, shelved = lab.boot(ports=[mine, other]), lab.boot(ports=[shelved_port])
    lab.shelve(shelved)
    profile = {"pci_slot": "0000:81:00.1", "users": "own"}
    SQL.query("UPDATE neutron.ml2_port_bindings SET profile = %s WHERE host <> ''", json.dumps(profile))
    lab.delete(dead, leaking=["ports"])
    assert lab.port(mine)["device_id"] == dead
    lab.run(PORTS, cloud="service", only=[f"unbind_port:{other}:{dead}"])
    assert by_resource(lab.converge(PORTS, delete_ports=True, include_unknown=True), "action") == {mine: "unbind_port"}
    fields = ("device_id", "device_owner", "binding:host_id", "dns_name", "binding:profile")
    assert [lab.port(other)[field] for field in fields] == ["", "", "", "", {"users": "own"}]
    # Only an old Neutron lets a plain admin write the profile.
    assert [lab.port(mine)[field] for field in fields] == ["", "", "", "", {"users": "own"} if OLD else profile]
    lab.boot(ports=[mine], cell=2)
    lab.act(shelved, "unshelve", "ACTIVE")


def test_only_ports_that_nova_provably_made_are_deleted(lab, tmp_path):
    mine = lab.new_port(name="")
    uuid, (novas, renamed, parent, in_ledger) = shelved_with_novas_ports(lab, 4, [mine])
    lab.call("neutron", "PUT", f"/ports/{renamed}", {"port": {"name": "adopted"}})
    lab.call("neutron", "POST", "/trunks", {"trunk": {"port_id": parent}}, as_user=True)
    lab.run("port_preserve", ledger=tmp_path / "ledger", ports=[in_ledger], instance_uuids=[])
    delete_without_neutron(lab, uuid)
    lab.run("archive_deleted")
    assert set(by_resource(lab.run(PORTS, check_mode=True), "action").values()) == {"unbind_port"}
    assert set(
        by_resource(lab.run(PORTS, check_mode=True, delete_ports=True, clock_skew="30s"), "action").values()
    ) == {"unbind_port"}
    lab.converge(PORTS, delete_ports=True, ledger=tmp_path / "ledger")
    assert lab.port(novas) is None
    assert [lab.port(port)["device_id"] for port in (mine, renamed, parent, in_ledger)] == [""] * 4


@pytest.mark.extra
def test_other_services_ports_are_never_findings(lab):
    dead = lab.boot()
    lab.delete(dead)
    for owner in ("network:dhcp", "Octavia", "trunk:subport", "manila:share", "compute:kuryr", "baremetal:none"):
        lab.new_port(device_id=dead, device_owner=owner)
    lab.new_port(name="octavia-lb-vrrp-1", device_id=dead, device_owner="compute:nova")
    lab.new_port(device_id=new_uuid())
    lab.new_port(device_id="no uuid", device_owner="compute:nova")
    lab.new_port(device_id=lab.boot().upper(), device_owner="compute:nova")
    half_built = lab.new_port(device_id=dead)
    assert by_resource(lab.converge(PORTS, include_unknown=True, delete_ports=True)) == {half_built: "done"}


@pytest.mark.extra
def test_port_that_vanishes_mid_run_does_not_stop_the_others(lab):
    ports = [lab.new_port() for _ in range(3)]
    lab.delete(lab.boot(ports=ports), leaking=["ports"])
    first = lab.run(PORTS, check_mode=True)["findings"][0]["resource"]
    result = meanwhile(
        "neutron", "^PUT", lambda: lab.run(PORTS), lambda: lab.call("neutron", "DELETE", f"/ports/{first}")
    )
    assert by_resource(result) == {port: "skipped" if port == first else "done" for port in ports}
    assert [lab.port(port)["device_id"] for port in ports if port != first] == ["", ""]


def test_port_that_is_taken_just_before_the_write_stays_with_its_new_server(lab):
    port = lab.new_port()
    lab.delete(lab.boot(ports=[port]), leaking=["ports"])
    live = lab.boot()
    take = {"port": {"device_id": live}}
    result = meanwhile(
        "neutron", "^PUT", lambda: lab.run(PORTS), lambda: lab.call("neutron", "PUT", f"/ports/{port}", take)
    )
    assert result["changed"] is False
    assert lab.port(port)["device_id"] == live


def test_unbind_that_times_out_after_taking_effect_is_a_change(lab, tmp_path):
    port = lab.new_port()
    lab.delete(uuid := lab.boot(ports=[port]), leaking=["ports"])
    with failing("neutron", "^PUT", 504, once=True, after_effect=True):
        assert by_resource(lab.run(PORTS, journal=tmp_path / "journal")) == {port: "done"}
    assert json.loads((tmp_path / "journal").read_text())["remote"]["port"]["device_id"] == uuid


def bind(lab, port, host):
    lab.service.network.post(f"/ports/{port}/bindings", json={"binding": {"host": host}}, raise_exc=True)


def test_inactive_binding_goes_first_or_the_port_is_left_with_the_commands(lab):
    ports = by_us, by_hand = [lab.new_port(), lab.new_port()]
    moving = lab.new_port()
    dead, _live = lab.boot(ports=ports), lab.boot(ports=[moving])
    for port in (*ports, moving):
        bind(lab, port, SPARE_HOST)
    lab.delete(dead, leaking=["ports"])
    before = lab.state()
    with bindings_need_service_role():
        result = lab.run(PORTS)
    assert by_resource(result) == dict.fromkeys(ports, "skipped")
    assert result["changed"] is False
    assert lab.state() == before
    assert result["held_instances"] == [dead]
    run_curl(lab, {"reason": by_resource(result, "reason")[by_hand]})
    with bindings_need_service_role():
        assert by_resource(lab.run(PORTS)) == {by_hand: "done", by_us: "skipped"}
    assert by_resource(lab.converge(PORTS, cloud="service")) == {by_us: "done"}
    spare = SQL.query("SELECT port_id FROM neutron.ml2_port_bindings WHERE status = 'INACTIVE'")
    assert spare == [{"port_id": moving}]
    with lab.spare_host(), lab.host_down("compute1"):
        assert lab.server(lab.boot(ports=ports))["OS-EXT-SRV-ATTR:host"] == SPARE_HOST


@pytest.mark.extra
def test_port_with_no_binding_is_reported_with_a_cure_that_works(lab):
    port = lab.new_port()
    lab.delete(lab.boot(ports=[port]), leaking=["ports"])

    def lose_binding():
        lab.service.network.delete(f"/ports/{port}/bindings/compute1", raise_exc=True)

    # In the first run the binding is lost just before our write. In the second run it is missing from the start.
    overtaken, result = meanwhile("neutron", "^PUT", lambda: lab.run(PORTS), lose_binding), lab.run(PORTS)
    assert by_resource(overtaken, "reason_code") == {port: "changed"}
    assert by_resource(result, "reason_code") == {port: "needs_person"}
    run_curl(lab, {"reason": by_resource(result, "reason")[port]})
    assert by_resource(lab.run(PORTS)) == {port: "done"}


def test_freed_port_on_a_network_with_a_dns_domain_boots_another_server(lab):
    neutron = lab.admin.network
    network = next(neutron.networks(name="dns"), None) or neutron.create_network(
        name="dns", is_shared=True, dns_domain="example.org."
    )
    if not network.subnet_ids:
        neutron.create_subnet(network_id=network.id, ip_version=4, cidr="10.80.0.0/24", is_dhcp_enabled=False)
    ports = freed, kept = [lab.new_port(network_id=network.id, project_id=lab.project_id) for _ in range(2)]
    dead, _live = (lab.boot(ports=[port], name=name) for port, name in zip(ports, ("old", "live"), strict=True))
    lab.delete(dead, leaking=["ports"])
    assert lab.port(freed)["dns_name"] == "old"
    assert by_resource(lab.converge(PORTS)) == {freed: "done"}
    lab.boot(ports=[freed], name="new", cell=2)
    assert lab.port(kept)["dns_name"] == "live"


def test_bare_metal_port_stays_while_its_node_has_a_new_server(lab):
    lab.delete(dead := lab.boot())
    node, tenant = new_uuid(), lab.boot()
    binding = {"binding:vnic_type": "baremetal", "binding:host_id": node}
    port = lab.new_port(device_id=dead, device_owner="compute:nova", **binding)
    SQL.query("UPDATE nova_cell1.instances SET node = %s", node)
    (finding,) = lab.converge(PORTS, delete_ports=True, hold_down_hosts=False)["findings"]
    assert finding["action"] == "report"
    assert tenant in finding["reason"]
    SQL.query("UPDATE nova_cell1.instances SET node = 'compute1' WHERE uuid = %s", tenant)
    assert by_resource(lab.run(PORTS)) == {port: "done"}


def test_port_that_another_run_frees_first_is_skipped(lab):
    lab.delete(lab.boot(ports=[port := lab.new_port()]), leaking=["ports"])
    second = meanwhile("neutron", "^GET .*/bindings", lambda: lab.run(PORTS), lambda: lab.run(PORTS))
    assert by_resource(second, "reason_code") == {port: "gone"}
    assert second["changed"] is False


@pytest.mark.parametrize("requests", ["^GET .*/ports/", pytest.param("^PUT", marks=pytest.mark.extra)])
def test_service_that_fails_every_request_stops_the_sweep_early(lab, requests):
    lab.delete(dead := lab.boot())
    for _ in range(6):
        lab.new_port(device_id=dead, device_owner="compute:nova")
    with failing("neutron", requests), sdk_requests("neutron") as sent:
        result = lab.fail(PORTS, workers=2)
    assert "Neutron has failed 3 requests in a row" in result["msg"]
    assert sum(bool(re.search(requests, one["request"])) for one in sent) in (9, 12), "one more may be under way"
    assert result["held_instances"] == [dead]


@pytest.mark.extra
def test_port_of_a_server_that_was_deleted_by_sql_comes_with_the_cure_for_its_interface_row(lab):
    lab.boot(ports=[port := lab.new_port()])
    SQL.query("UPDATE nova_cell1.instances SET deleted = id, deleted_at = UTC_TIMESTAMP()")
    (finding,) = lab.run(PORTS, hold_down_hosts=False)["findings"]
    run_sql({"reason": finding["evidence"]})
    lab.boot(ports=[port])
