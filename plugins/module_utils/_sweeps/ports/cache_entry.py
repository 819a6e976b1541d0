"""Builds an entry of the network info cache in the same way as Nova does when it heals the cache. It does no I/O."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._base.result import Values
from ..._base.values import Json
from ..._cloud.shapes import FloatingIp, Port
from ..._db.config import NovaConfig
from ..._nova.network_cache import FLAG, CacheEntry

_DEVICE_NAME_LENGTH = 14
_NOVA_30 = 67  # its version in the services table
_TUNNELS = ("vxlan", "gre", "geneve")


def with_entry(entries: list[CacheEntry], entry: CacheEntry, plug_order: Mapping[str, int]) -> list[CacheEntry]:
    """Return the entries with `entry` at its original position, because the order is that of the guest's interfaces."""
    last = float("inf")
    own = plug_order.get(entry["id"], last)
    place = next((n for n, other in enumerate(entries) if plug_order.get(other["id"], last) > own), len(entries))
    return [*entries[:place], entry, *entries[place:]]


class HostSettings(NamedTuple):
    """The options of a compute host that Nova writes into each entry."""

    ovs_bridge: str
    injected: bool
    knows_enable_dhcp: bool
    """Whether its Nova surely reads `enable_dhcp`. An older Nova tells a guest to use DHCP only for a `dhcp_server`."""


def host_settings(config: NovaConfig, neighbours: Sequence[CacheEntry], service_version: int) -> HostSettings:
    """Return the host's settings. A controller's nova.conf often lacks them, so use the host's other entries too."""
    bridge, injected = config.get("neutron", "ovs_bridge"), config.get("DEFAULT", "flat_injected")
    for entry in neighbours:
        network = entry.get("network") or {}
        injected = injected or str((network.get("meta") or {}).get("injected", ""))
        if entry.get("ovs_interfaceid") and "bridge_name" not in (entry.get("details") or {}):
            bridge = bridge or network.get("bridge")
    knows_enable_dhcp = service_version >= _NOVA_30 or _rely_on_enable_dhcp(neighbours)
    return HostSettings(bridge or "br-int", (injected or "").lower() in ("true", "yes", "on", "1"), knows_enable_dhcp)


def _rely_on_enable_dhcp(entries: Sequence[CacheEntry]) -> bool:
    """Nova 27 to 29 share one service version, and only their later point releases know `enable_dhcp`."""
    subnets = (subnet for entry in entries for subnet in (entry.get("network") or {}).get("subnets") or ())
    metas = [subnet.get("meta") or {} for subnet in subnets]
    return all("enable_dhcp" in meta for meta in metas) and any(
        meta["enable_dhcp"] and not meta.get("dhcp_server") for meta in metas
    )


class PortNetwork(NamedTuple):
    network: Json
    subnets: list[Json]
    floating_ips: list[FloatingIp]
    dhcp_ports: list[Port]


def build_entry(port: Port, around: PortNetwork, settings: HostSettings, *, preserve: bool) -> CacheEntry:
    network, subnets, floating, dhcp_ports = around
    # As Nova does, use the first address of the last DHCP port.
    dhcp_servers = {ip["subnet_id"]: ip["ip_address"] for dhcp in dhcp_ports for ip in reversed(dhcp["fixed_ips"])}
    if not settings.knows_enable_dhcp:  # such a Nova names the gateway if a subnet has DHCP but no DHCP port, as on OVN
        dhcp_servers = {**{one["id"]: one["gateway_ip"] for one in subnets if one["enable_dhcp"]}, **dhcp_servers}
    bridge, on_ovs = _bridge(port, settings.ovs_bridge)
    physnets = [segment.get("provider:physical_network") for segment in network.get("segments") or [network]]
    meta = {
        "injected": settings.injected,
        "tenant_id": network["project_id"],
        "mtu": network.get("mtu"),
        "physical_network": next(filter(None, physnets), None),
        "tunneled": network.get("provider:network_type") in _TUNNELS,
        **({"should_create_bridge": True} if port.get("binding:vif_type") == "bridge" else {}),
    }
    return {
        "id": port["id"],
        "address": port["mac_address"],
        "network": {
            "id": network["id"],
            "bridge": bridge,
            "label": network["name"],
            "subnets": [_subnet(subnet, port, floating, dhcp_servers.get(subnet["id"])) for subnet in subnets],
            "meta": meta,
        },
        "type": port.get("binding:vif_type"),
        "details": port.get("binding:vif_details") or {},
        "devname": f"tap{port['id']}"[:_DEVICE_NAME_LENGTH],
        "ovs_interfaceid": port["id"] if on_ovs else None,
        "qbh_params": None,
        "qbg_params": None,
        "active": port["admin_state_up"] is False or port["status"] == "ACTIVE",
        "vnic_type": port.get("binding:vnic_type", "normal"),
        "profile": port.get("binding:profile") or {},
        FLAG: preserve,
        "delegate_create": True,
        "meta": {},
    }


def _bridge(port: Port, ovs_bridge: str) -> tuple[str | None, bool]:
    kind, details = port.get("binding:vif_type"), port.get("binding:vif_details") or {}
    if kind in ("ovs", "agilio_ovs") or (kind == "vhostuser" and details.get("vhostuser_ovs_plug")):
        return details.get("bridge_name", ovs_bridge)[:_DEVICE_NAME_LENGTH], True
    if kind == "bridge" or (kind == "vhostuser" and details.get("vhostuser_fp_plug")):
        return details.get("bridge_name", f"brq{port['network_id']}")[:_DEVICE_NAME_LENGTH], False
    return (port["network_id"] if kind == "dvs" else None), False


def _subnet(subnet: Json, port: Port, floating: list[FloatingIp], dhcp_server: str | None) -> Values:
    addresses = [ip["ip_address"] for ip in port["fixed_ips"] if ip["subnet_id"] == subnet["id"]]
    optional = {"ipv6_address_mode": subnet.get("ipv6_address_mode"), "dhcp_server": dhcp_server}
    return {
        "cidr": subnet["cidr"],
        "dns": [_ip(address, "dns") for address in subnet["dns_nameservers"]],
        "gateway": _ip(subnet["gateway_ip"], "gateway"),
        "ips": [
            {
                **_ip(address, "fixed"),
                "floating_ips": [
                    _ip(ip["floating_ip_address"], "floating") for ip in floating if ip["fixed_ip_address"] == address
                ],
            }
            for address in addresses
        ],
        "routes": [
            {"cidr": route["destination"], "gateway": _ip(route["nexthop"], "gateway"), "interface": None, "meta": {}}
            for route in subnet["host_routes"]
        ],
        "version": subnet["ip_version"],
        "meta": {"enable_dhcp": subnet["enable_dhcp"], **{name: value for name, value in optional.items() if value}},
    }


def _ip(address: str | None, kind: str) -> Values:
    version = ipaddress.ip_address(address).version if address else None
    return {"address": address, "type": kind, "version": version, "meta": {}}
