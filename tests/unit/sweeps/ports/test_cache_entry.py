"""tests/cloud/strict.py compares each entry that we write with the one that Nova builds."""

from types import SimpleNamespace

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.cache_entry import (
    HostSettings,
    PortNetwork,
    build_entry,
    host_settings,
    with_entry,
)

from tests.unit.facts import port, table

SUBNET = {
    "id": "s",
    "cidr": "10.0.0.0/24",
    "gateway_ip": "10.0.0.1",
    "enable_dhcp": True,
    "ip_version": 4,
    "dns_nameservers": [],
    "host_routes": [],
}
AROUND = PortNetwork({"id": "n", "name": "net", "project_id": "shop"}, [SUBNET], [], [])
NEW_HOST = HostSettings("br-int", injected=False, knows_enable_dhcp=True)


def entry(around=AROUND, settings=NEW_HOST, **changes):
    own = port(network_id="0123456789abcdef", mac_address="m", admin_state_up=True, status="ACTIVE", **changes)
    return build_entry(own, around, settings, preserve=True)


@table(
    ("changes", "bridge", "on_ovs"),
    {
        "Open vSwitch": ({}, "br-int", True),
        "its own bridge": ({"vif_details": {"bridge_name": "br-x"}}, "br-x", True),
        "Linux bridge": ({"vif_type": "bridge"}, "brq0123456789a", False),
        "SR-IOV": ({"vif_type": "hw_veb"}, None, False),
    },
)
def test_bridge(changes, bridge, on_ovs):
    built = entry(**changes)
    assert (built["network"]["bridge"], bool(built["ovs_interfaceid"])) == (bridge, on_ovs)


@table(
    ("dhcp_ports", "knows", "named"),
    {
        "DHCP agent": ([port()], False, "10.0.0.5"),
        "OVN on an old Nova": ([], False, "10.0.0.1"),
        "OVN on a new Nova": ([], True, None),
    },
)
def test_guest_is_told_to_use_dhcp(dhcp_ports, knows, named):
    built = entry(AROUND._replace(dhcp_ports=dhcp_ports), NEW_HOST._replace(knows_enable_dhcp=knows))
    assert built["network"]["subnets"][0]["meta"].get("dhcp_server") == named


def test_lost_entry_goes_back_to_its_place():
    entries = with_entry([{"id": "a"}, {"id": "c"}, {"id": "unordered"}], {"id": "b"}, {"a": 1, "b": 2, "c": 3})
    assert [entry["id"] for entry in entries] == ["a", "b", "c", "unordered"]


@pytest.mark.parametrize(
    ("service_version", "metas", "known"),
    [
        (67, [], True),
        (66, [], False),
        (66, [{"dhcp_server": "10.0.0.1"}], False),
        (66, [{"enable_dhcp": True}], True),
        (66, [{"enable_dhcp": True, "dhcp_server": "10.0.0.1"}], False),  # we write both if we are not sure
        (66, [{"enable_dhcp": True}, {"dhcp_server": "10.0.0.1"}], False),  # our 1.0.0 wrote the first entry
    ],
)
def test_host_is_taken_to_know_enable_dhcp_only_with_evidence(service_version, metas, known):
    neighbours = [{"network": {"subnets": [{"meta": meta}]}} for meta in metas]
    config = SimpleNamespace(get=lambda _section, _name: None)
    assert host_settings(config, neighbours, service_version).knows_enable_dhcp == known
