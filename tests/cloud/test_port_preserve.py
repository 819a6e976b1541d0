import json
import time

import pytest

from tests.cloud.lab import by_resource
from tests.lab import services
from tests.lab.commands import finish_module, succeeded
from tests.lab.config import SQL
from tests.lab.http_faults import sdk_requests
from tests.lab.processes import wait_for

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
    """Scenario 24, with Nova's own heal, and a hot-plugged port that only the ledger can tell from Nova's."""
    ledger = tmp_path / "ledger.json"
    with services.healing("compute2"):
        unprotected, doomed, _ = with_both_ports(lab, cell=2)
        uuid, mine, novas = with_both_ports(lab, cell=2)
        novas_plugged = hot_plug(lab, uuid, net_id=lab.network)
        plugged = hot_plug(lab, uuid, port_id=lab.new_port(name=""))
        # As if the user had made it in the very second of the attach.
        lab.set_port_created(plugged, "(SELECT MAX(start_time) FROM nova_cell2.instance_actions_events)")
        assert lab.run(PRESERVE, ledger=ledger)["findings"] == []
        for server, count in ((unprotected, 2), (uuid, 4)):

            def healed_without_flags(server=server, count=count):
                flags = lab.flags(server, 2)
                if any(flags.values()):  # a heal in flight may bring the flags back
                    lab.set_cache(server, [], 2, at_once=True)
                return list(flags.values()) == [False] * count

            wait_for(healed_without_flags, "the heal")
    lab.delete(unprotected)
    assert lab.port(doomed) is None
    before = lab.cache(uuid, 2)
    assert sources(lab.run(PRESERVE, check_mode=True)) == {mine: "time"}
    assert sources(lab.converge(PRESERVE, ledger=ledger)) == {mine: "ledger", plugged: "ledger"}
    assert lab.cache(uuid, 2) == [{**entry, "preserve_on_delete": entry["id"] in (mine, plugged)} for entry in before]
    lab.delete(uuid)
    assert [lab.port(port)["device_id"] for port in (mine, plugged)] == ["", ""]
    assert (lab.port(novas), lab.port(novas_plugged)) == (None, None)


def test_shelved_server_gets_its_addresses_back_and_its_users_port_outlives_it(lab):
    """Scenario 25."""
    uuid, mine, novas = with_both_ports(lab)
    lab.shelve(uuid)
    addresses = lab.server(uuid)["addresses"]
    lab.set_cache(uuid, [])
    assert lab.server(uuid)["addresses"] == {}
    assert set(by_resource(lab.converge(PRESERVE), "action").values()) == {"restore_port"}
    assert (lab.server(uuid)["addresses"], lab.flags(uuid)) == (addresses, {mine: True, novas: False})
    lab.act(uuid, "unshelve", "ACTIVE")
    lab.delete(uuid)
    assert (lab.port(mine)["device_id"], lab.port(novas)) == ("", None)


@pytest.mark.parametrize("loss", ["UPDATE {} SET network_info = NULL", "DELETE FROM {}"])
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
    assert lab.cache(uuid) == novas_own
    assert lab.run("journal_restore", journal=tmp_path / "journal")["counts"]["done"] == 1
    assert lab.state() == lost


def test_port_that_now_belongs_to_another_server_is_not_flagged(lab, tmp_path):
    """Scenario 26."""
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
    uuid = lab.boot(ports=[first := lab.new_port(), second := lab.new_port(), third := lab.new_port()])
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
    assert "busy (rebooting)" in by_resource(result, "reason")[mine]


def test_fix_that_a_refresh_overwrites_is_made_again(lab):
    uuid, mine, _ = with_both_ports(lab)
    lab.lose_flags(uuid)
    process = lab.start(PRESERVE)
    wait_for(lambda: lab.flags(uuid)[mine], "the first write")
    lab.lose_flags(uuid, at_once=True)
    assert (by_resource(succeeded(finish_module(process))), lab.flags(uuid)[mine]) == ({mine: "done"}, True)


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
