import json
import time

import pytest

from tests.cloud.lab import by_resource
from tests.cloud.live import run_curl
from tests.cloud.strict import as_nova_reads, check_caches
from tests.lab import services
from tests.lab.commands import finish_module, succeeded
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.http_faults import sdk_requests
from tests.lab.processes import LabError, wait_for

PRESERVE = "port_preserve"


def sources(result):
    return {port: evidence.partition(":")[0] for port, evidence in by_resource(result, "evidence").items()}


def with_both_ports(lab, **options):
    mine = lab.new_port()
    uuid = lab.boot(ports=[mine], nova_ports=1, **options)
    (novas,) = set(lab.ports_of(uuid)) - {mine}
    return uuid, mine, novas


def hot_plug(lab, uuid, **what):
    time.sleep(1)  # Nova's dates cannot tell apart two actions in one second
    body = {"interfaceAttachment": what}
    port = lab.call("nova", "POST", f"/servers/{uuid}/os-interface", body, as_user=True)["interfaceAttachment"][
        "port_id"
    ]
    lab.wait_for_actions(uuid)
    return port


def test_users_ports_outlive_their_server_with_us_and_not_without(lab, tmp_path):
    """Uses Nova's own cache heal, and a hot-plugged port that only the ledger can tell apart from Nova's ports."""
    ledger = tmp_path / "ledger.json"
    unprotected, doomed, _ = with_both_ports(lab, cell=2)
    uuid, mine, novas = with_both_ports(lab, cell=2)
    novas_plugged = hot_plug(lab, uuid, net_id=lab.network)
    plugged = hot_plug(lab, uuid, port_id=lab.new_port(name=""))
    # As if the user had created the port in the same second as the attach.
    lab.set_port_created(plugged, "(SELECT MAX(start_time) FROM nova_cell2.instance_actions_events)")
    assert lab.run(PRESERVE, ledger=ledger)["findings"] == []
    for server in (unprotected, uuid):
        lab.set_cache(server, [], 2)
    with services.healing("compute2"):
        wait_for(lambda: lab.flags(unprotected, 2) and lab.flags(uuid, 2), "the heal")
    assert [list(lab.flags(server, 2).values()) for server in (unprotected, uuid)] == [[False] * 2, [False] * 4]
    lab.delete(unprotected)
    assert lab.port(doomed) is None
    before = lab.cache(uuid, 2)
    assert sources(lab.run(PRESERVE, check_mode=True)) == {mine: "time"}
    assert sources(lab.converge(PRESERVE, ledger=ledger)) == {mine: "ledger", plugged: "ledger"}
    assert lab.cache(uuid, 2) == [{**entry, "preserve_on_delete": entry["id"] in (mine, plugged)} for entry in before]
    lab.delete(uuid)
    assert [lab.port(port)["device_id"] for port in (mine, plugged)] == ["", ""]
    assert lab.port(novas) is None
    assert lab.port(novas_plugged) is None


@pytest.mark.extra
def test_shelved_server_gets_its_addresses_back_and_its_users_port_outlives_it(lab):
    uuid, mine, novas = with_both_ports(lab)
    lab.shelve(uuid)
    addresses = lab.server(uuid)["addresses"]
    lab.set_cache(uuid, [])
    assert lab.server(uuid)["addresses"] == {}
    assert set(by_resource(lab.converge(PRESERVE), "action").values()) == {"restore_port"}
    assert lab.server(uuid)["addresses"] == addresses
    assert lab.flags(uuid) == {mine: True, novas: False}
    lab.act(uuid, "unshelve", "ACTIVE")
    lab.delete(uuid)
    assert lab.port(mine)["device_id"] == ""
    assert lab.port(novas) is None


@pytest.mark.parametrize(
    "loss", [pytest.param("UPDATE {} SET network_info = NULL", marks=pytest.mark.extra), "DELETE FROM {}"]
)
def test_restored_cache_equals_novas_own_and_the_journal_undoes_it(lab, tmp_path, loss):
    mine = lab.new_port()
    outside = lab.admin.network.find_network("outside", ignore_missing=False).id
    lab.demo.network.create_ip(floating_network_id=outside, port_id=mine)
    uuid = lab.boot(ports=[mine], nova_ports=2)
    lab.act(uuid, "reboot", "ACTIVE", {"type": "HARD"})  # which refreshes the cache, now that the ports are active
    lab.wait_for_refreshes()
    novas_own = lab.cache(uuid)
    SQL.query(loss.format("nova_cell1.instance_info_caches"))
    lost = lab.state()
    lab.run(PRESERVE, journal=tmp_path / "journal")
    assert list(map(as_nova_reads, lab.cache(uuid))) == novas_own
    assert lab.run("journal_restore", journal=tmp_path / "journal")["counts"]["done"] == 1
    assert lab.state() == lost


@pytest.mark.extra
def test_port_that_now_belongs_to_another_server_is_not_flagged(lab, tmp_path):
    first, moved, _ = with_both_ports(lab)
    lab.run(PRESERVE, ledger=tmp_path / "ledger")
    stale = [{**entry, "preserve_on_delete": False} for entry in lab.cache(first)]
    lab.call("nova", "DELETE", f"/servers/{first}/os-interface/{moved}")
    wait_for(lambda: moved not in lab.flags(first), "the detach")
    lab.wait_for_actions(first)
    lab.boot(ports=[moved])
    lab.set_cache(first, stale)
    assert lab.run(PRESERVE, ledger=tmp_path / "ledger", ports=[moved], undecided="preserve")["findings"] == []
    assert lab.cache(first) == stale


def test_port_in_doubt_is_reported_until_the_operator_decides(lab):
    uuid = lab.boot(ports=[first := lab.new_port(""), second := lab.new_port(""), third := lab.new_port("")])
    for port in (first, second, third):
        lab.set_port_created(port, "(SELECT start_time - INTERVAL 1 SECOND FROM nova_cell1.instance_actions)")
    lab.lose_flags(uuid)
    lab.set_cache(uuid, lab.cache(uuid)[:2])
    assert set(sources(lab.run(PRESERVE, check_mode=True, clock_skew="0")).values()) == {"time"}
    result = lab.run(PRESERVE, ports=[first])
    assert sources(result) == {first: "ports", second: "undecided", third: "undecided"}
    assert lab.flags(uuid) == {first: True, second: False, third: True}
    assert by_resource(lab.run(PRESERVE, undecided="preserve")) == {second: "done"}


def test_busy_server_is_skipped_and_damaged_cache_is_reported(lab):
    busy, mine, _ = with_both_ports(lab)
    damaged = lab.boot(nova_ports=1)
    lab.lose_flags(busy)
    lab.set_cache(damaged, {"not": "a list"})
    SQL.query("UPDATE nova_cell1.instances SET task_state = 'rebooting' WHERE uuid = %s", busy)
    result = lab.converge(PRESERVE)
    assert sorted(by_resource(result, "kind").values()) == ["damaged_cache", "lost_preserve_flag"]
    assert by_resource(result, "reason_code")[mine] == "busy"


def test_fix_that_a_refresh_overwrites_is_made_again(lab):
    uuid, mine, _ = with_both_ports(lab)
    lab.lose_flags(uuid)
    process = lab.start(PRESERVE)
    wait_for(lambda: lab.flags(uuid)[mine], "the first write")
    lab.lose_flags(uuid, at_once=True)
    result = succeeded(finish_module(process))
    assert by_resource(result) == {mine: "done"}
    assert lab.flags(uuid)[mine]
    check_caches(lab, result["findings"])


def test_ledger_keeps_true_flags_and_drops_dead_servers(lab, tmp_path):
    ledger = tmp_path / "ledger"
    kept, leaky, gone = (lab.boot(ports=[lab.new_port()]) for _ in range(3))
    lab.run(PRESERVE, ledger=ledger, check_mode=True)
    assert not ledger.exists()
    assert not lab.run(PRESERVE, ledger=ledger)["changed"]
    lab.delete(leaky, leaking=["ports"]), lab.delete(gone), lab.lose_flags(kept)
    lab.run(PRESERVE, ledger=ledger, instance_uuids=[])
    document = json.loads(ledger.read_text())
    assert document["preserved"] == {uuid: lab.ports_of(uuid) for uuid in (kept, leaky)}
    for change, cause in (
        ({"version": 2}, "version 2"),
        ({"deployment": ["x"]}, "another cloud"),
        ({"preserved": 1}, "damaged"),
    ):
        ledger.write_text(text := json.dumps({**document, **change}))
        assert cause in lab.fail(PRESERVE, ledger=ledger)["msg"]
        assert ledger.read_text() == text


@pytest.mark.extra
def test_healthy_cloud_gives_no_findings_and_no_request_for_each_thing(lab):
    for cell in (1, 2):
        hot_plug(lab, lab.boot(lab.new_volume(), nova_ports=3, cell=cell), net_id=lab.network)
    sweeps = (PRESERVE, "port_cleanup", "shelved_volume_cleanup", "allocation_cleanup", "volume_mismatch_info")
    with (
        sdk_requests("neutron") as neutron,
        sdk_requests("cinder") as cinder,
        sdk_requests("placement") as placement,
        sdk_requests("nova") as nova,
    ):
        assert [lab.run(sweep, include_unknown=True)["findings"] for sweep in sweeps] == [[]] * 5
    requests = [entry["request"] for entry in (*neutron, *cinder, *placement, *nova)]
    assert any("/ports?" in request and "marker=" in request for request in requests)
    assert not [
        r
        for r in requests
        for one in ("/ports/", "/attachments/", "/volumes/", "/allocations/", "/servers/")
        if one in r
    ]


@pytest.mark.extra
def test_port_that_libvirt_could_not_plug_is_reported_and_stays_out_of_the_cache(lab):
    unbound, elsewhere, detached = ports = [lab.new_port() for _ in range(3)]
    uuid = lab.boot(ports=ports)
    claim = {"port": {"network_id": lab.network, "device_id": uuid, "device_owner": "compute:nova"}}
    never_plugged = lab.call("neutron", "POST", "/ports", claim, as_user=True)["port"]["id"]
    for port, host in ((unbound, ""), (elsewhere, "compute2")):
        lab.call("neutron", "PUT", f"/ports/{port}", {"port": {"binding:host_id": host}})
    SQL.query("UPDATE nova_cell1.virtual_interfaces SET deleted = id WHERE uuid = %s", detached)
    lab.set_cache(uuid, [])
    with pytest.raises(LabError, match="Unexpected vif_type=unbound"):
        lab.ask_nova("plug", lab.ask_nova("build_entry", never_plugged, True))
    result = lab.converge(PRESERVE)
    assert by_resource(result, "kind") == dict.fromkeys((*ports, never_plugged), "unplugged_port")
    assert "Do not reboot" in by_resource(result, "reason")[elsewhere]
    assert lab.cache(uuid) == []
    run_curl(lab, {"reason": by_resource(result, "reason")[never_plugged]}, lab.admin)
    assert lab.port(never_plugged)["device_id"] == ""


@pytest.mark.extra
def test_old_migration_or_task_does_not_keep_a_flag_from_being_mended(lab):
    uuid = lab.boot(ports=[mine := lab.new_port()])
    lab.move(uuid, "migrate", "VERIFY_RESIZE")
    lab.break_server(uuid), lab.act(uuid, "os-resetState", "ACTIVE", {"state": "active"})
    lab.lose_flags(uuid)
    assert by_resource(lab.run(PRESERVE), "reason_code") == {mine: "busy"}
    long_ago = "updated_at = updated_at - INTERVAL 2 YEAR"
    SQL.query(f"UPDATE nova_cell1.migrations SET {long_ago}")
    (finding,) = lab.run("allocation_cleanup")["findings"]
    assert finding["action"] == "report"
    assert "still marked finished" in finding["evidence"]
    SQL.query(f"UPDATE nova_cell1.instances SET task_state = 'rebooting', {long_ago}")
    assert by_resource(lab.run(PRESERVE)) == {mine: "done"}
    lab.delete(uuid)
    assert lab.port(mine)


@pytest.mark.extra
def test_port_from_a_time_whose_actions_were_trimmed_is_in_doubt(lab):
    uuid, early, _novas = with_both_ports(lab)
    named, nameless = (hot_plug(lab, uuid, port_id=lab.new_port(name, age=-5)) for name in ("mine", ""))
    lab.lose_flags(uuid)
    for table in ("instance_actions_events", "instance_actions"):
        SQL.query(f"DELETE FROM nova_cell1.{table}")
        found = sources(lab.run(PRESERVE, check_mode=True))
        assert found == {early: "time", named: "marks", nameless: "undecided"}


@pytest.mark.extra
def test_cache_that_is_marked_deleted_is_reported_though_its_flags_are_intact(lab):
    lab.boot(ports=[mine := lab.new_port()])
    lab.wait_for_refreshes()
    SQL.query("UPDATE nova_cell1.instance_info_caches SET deleted = id")
    assert by_resource(lab.run(PRESERVE), "kind") == {mine: "damaged_cache"}


def test_restored_entry_has_the_hosts_own_bridge_and_injection(lab, tmp_path):
    """Both settings come from nova.conf if it has them, or else from the host's other cache entries.

    The lab compares the restored entry with the entry that Nova would build.
    """
    (settings := tmp_path / "host.conf").write_text("[DEFAULT]\nflat_injected = True\n[neutron]\novs_bridge = br-own\n")
    lab.host_settings = (settings,)
    first, second = lab.boot(nova_ports=1), lab.boot(nova_ports=1)
    for uuid, files in ((first, [NOVA_CONF, settings]), (second, [NOVA_CONF])):
        lab.set_cache(uuid, [])
        lab.run(PRESERVE, nova_config=files)
        (entry,) = lab.cache(uuid)
        assert entry["network"]["bridge"] == "br-own"
        assert entry["network"]["meta"]["injected"] is True


@pytest.mark.extra
def test_restored_entry_with_several_subnets_and_dhcp_ports_equals_novas(lab):
    neutron = lab.admin.network
    network = neutron.create_network(name="wide", is_shared=True).id
    cidrs = {"10.80.0.0/24": 4, "10.81.0.0/24": 4, "fd00:1::/64": 6}
    subnets = [neutron.create_subnet(network_id=network, cidr=c, ip_version=v).id for c, v in cidrs.items()]
    addresses = [{"subnet_id": subnet} for subnet in (*subnets, subnets[0])]
    for _ in range(2):
        neutron.create_port(network_id=network, name="dhcp", device_owner="network:dhcp", fixed_ips=addresses)
    port = lab.new_port(network_id=network, project_id=lab.project_id, fixed_ips=addresses)
    lab.set_cache(uuid := lab.boot(ports=[port]), [])
    assert by_resource(lab.run(PRESERVE)) == {port: "done"}
    assert len(lab.cache(uuid)[0]["network"]["subnets"]) == 3


@pytest.mark.extra
def test_novas_port_is_not_called_the_users_when_the_action_log_has_gaps(lab):
    """Nova 15 recorded no attach_interface, and a reschedule leaves an event that never ends."""
    uuid = lab.boot(nova_ports=1)
    time.sleep(3)
    plugged = hot_plug(lab, uuid, net_id=lab.network)
    actions, events = "nova_cell1.instance_actions", "nova_cell1.instance_actions_events"
    SQL.query(
        f"UPDATE {actions} SET instance_uuid = NULL WHERE action = 'attach_interface';"
        f"INSERT INTO {events} (event, action_id, start_time, deleted) SELECT event, action_id, finish_time, 0 "
        f"FROM {events} WHERE event LIKE '%build_and_run%';"
        "UPDATE nova_cell1.instances SET created_at = created_at - INTERVAL 1 HOUR"
    )
    assert by_resource(lab.converge(PRESERVE), "reason_code") == {plugged: "undecided"}


@pytest.mark.extra
def test_lost_cache_is_urgent_unless_the_server_is_offloaded(lab):
    running, shelved = lab.boot(nova_ports=1), lab.boot(nova_ports=1)
    lab.shelve(shelved)
    for uuid in (running, shelved):
        lab.set_cache(uuid, [])
    findings = lab.run(PRESERVE, check_mode=True)["findings"]
    assert {one["instance_uuid"]: one["urgent"] for one in findings} == {running: True, shelved: False}
