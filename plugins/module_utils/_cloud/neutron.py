"""Neutron's ports, and what Nova's network cache says about them."""

from __future__ import annotations

import json
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from .._base.budget import BUDGET
from .._base.values import chunks
from .service import NOT_FOUND, Json, Service

HOST, ACTIVE, INACTIVE = "binding:host_id", "ACTIVE", "INACTIVE"
_FORBIDDEN, _STALE = 403, 412
_CROWDED_SHARE = 0.25
_IDS_IN_A_URL = 75  # some web servers take no request line of more than 4 kB
_BINDING_AGENTS = ("Open vSwitch", "OVN Controller", "Linux bridge", "NIC Switch", "Macvtap")
# Nova puts these into a port's binding profile, and takes them out when it unbinds.
_NOVAS_PROFILE = (
    "allocation",
    "arq_uuid",
    "card_serial_number",
    "device_mac_address",
    "migrating_to",
    "pci_slot",
    "pci_vendor_info",
    "pf_mac_address",
    "physical_network",
    "vf_num",
)


class Neutron:
    def __init__(self, proxy: Callable[[], Any]) -> None:
        self._api = Service("Neutron", proxy, None)

    def ports(self, fields: list[str], **filters: str | list[str]) -> Iterator[Json]:
        return self._api.pages("/ports", "ports", partial(_has_next, "ports"), fields=["id", *fields], **filters)

    def port(self, port_id: str) -> Json | None:
        return self._api.get_or_none(f"/ports/{port_id}", "port")

    def network(self, network_id: str) -> Json:
        return dict(self._api.get(f"/networks/{network_id}", "network"))

    def subnets(self, ids: list[str]) -> list[Json]:
        """In Neutron's order, which Nova keeps in its cache."""
        return list(self._api.pages("/subnets", "subnets", partial(_has_next, "subnets"), id=ids)) if ids else []

    def floating_ips(self, port_id: str) -> list[Json]:
        """A cloud without routers has no such list."""
        reply = self._api.request("GET", "/floatingips", query={"port_id": port_id}, accept=[NOT_FOUND])
        return [] if reply.status == NOT_FOUND else list(self._api.field(reply, "floatingips"))

    def bindings(self, port: Json) -> dict[str, str]:
        """Each one's status, by its host. Neutron shows them only for a server's port, and only with some plugins."""
        if not port["device_owner"]:
            return {}
        reply = self._api.request("GET", f"/ports/{port['id']}/bindings", accept=[NOT_FOUND])
        bindings = [] if reply.status == NOT_FOUND else self._api.field(reply, "bindings")
        return {binding["host"]: binding["status"] for binding in bindings}

    def inactive_bindings(self, port: Json) -> list[str]:
        return [host for host, status in self.bindings(port).items() if status == INACTIVE]

    def bound_elsewhere(self, ports: Sequence[Json], hosts: Sequence[str]) -> set[str]:
        """The ids of those that have a binding on one of these hosts, beside their active one.

        Neutron's filter by host matches an inactive binding too, while the port shows its active host. So each host's
        ports are listed. For a host that has much of the cloud, it is less work to ask about all other ports by id.
        """
        ids_on = defaultdict(list)
        for port in ports:
            ids_on[_host_of(port)].append(port["id"])
        crowded = [host for host in hosts if len(ids_on[host.lower()]) > len(ports) * _CROWDED_SHARE]
        found: set[str] = set()
        for host in (host for host in hosts if host not in crowded):
            BUDGET.check()
            found.update(port["id"] for port in self.ports([HOST], **{HOST: host}) if _host_of(port) != host.lower())
        for own, ids in ids_on.items():
            others = [host for host in crowded if host.lower() != own]
            for some in chunks(ids if others else (), _IDS_IN_A_URL):
                BUDGET.check()
                found.update(port["id"] for port in self.ports([], id=some, **{HOST: others}))
        return found

    def delete_binding(self, port: Json, host: str, *, once: bool = False) -> bool:
        """False if Neutron's policy forbids it. Neutron would delete an active binding just as readily."""
        reply = self._api.request("DELETE", _binding(port, host), accept=[_FORBIDDEN, NOT_FOUND], once=once)
        return reply.status != _FORBIDDEN

    def clear_migrating_to(self, port: Json) -> bool:
        """False if Neutron's policy forbids it. Refused if the port has changed since it was read."""
        path, accept = f"/ports/{port['id']}", [NOT_FOUND, _STALE, _FORBIDDEN]
        reply = self._api.request("PUT", path, headers=_same(port), body=_not_migrating(port), accept=accept)
        if reply.status == _FORBIDDEN:
            return False
        reply.confirm(lambda: (current := self.port(port["id"])) and not migrating_to(current))
        return True

    def cannot_bind_on(self, host: str) -> bool:
        """Whether the agents that bind ports there are all down. Some plugins have none."""
        reply = self._api.request("GET", "/agents", query={"host": host}, accept=[NOT_FOUND, _FORBIDDEN])
        binding = [one for one in reply.body.get("agents", ()) if one["agent_type"].startswith(_BINDING_AGENTS)]
        return bool(binding) and not any(one["alive"] for one in binding)

    def clear_command(self, port: Json) -> str:
        body = ["-H", "Content-Type: application/json", "-d", json.dumps(_not_migrating(port))]
        return _curl(["-X", "PUT", *body, self._api.url(f"/ports/{port['id']}")])

    def binding_commands(self, port: Json, delete: list[str], create: str | None = None) -> str:
        """What a person with the service role would run. The openstack client has no commands for bindings."""
        requests = [["-X", "DELETE", self._api.url(_binding(port, host))] for host in delete]
        if create:
            body = ["-H", "Content-Type: application/json", "-d", json.dumps({"binding": {"host": create}})]
            requests.append([*body, self._api.url(f"/ports/{port['id']}/bindings")])
        return "; ".join(map(_curl, requests))

    def unbind(self, port: Json) -> None:
        """Refused if the port has changed since it was read."""
        update: Json = {"device_id": "", "device_owner": "", "binding:host_id": None}
        # As in Nova: a name that it gave would keep the port from the next server, but a user's own record stays.
        if port.get("dns_name") and not self.network(port["network_id"]).get("dns_domain"):
            update["dns_name"] = ""
        put = partial(self._api.request, "PUT", f"/ports/{port['id']}", headers=_same(port))
        profile, reply = port.get("binding:profile") or {}, None
        if profile.keys() & _NOVAS_PROFILE:
            rest = {key: value for key, value in profile.items() if key not in _NOVAS_PROFILE}
            reply = put(body={"port": {**update, "binding:profile": rest}}, accept=[NOT_FOUND, _STALE, _FORBIDDEN])
        # Neutron's default policy lets only the service role write a profile.
        if not reply or reply.status == _FORBIDDEN:
            reply = put(body={"port": update}, accept=[NOT_FOUND, _STALE])
        reply.confirm(lambda: (current := self.port(port["id"])) and not current["device_id"])

    def delete_port(self, port: Json) -> None:
        reply = self._api.request("DELETE", f"/ports/{port['id']}", headers=_same(port), accept=[NOT_FOUND, _STALE])
        reply.confirm(lambda: not self.port(port["id"]))


def migrating_to(port: Json) -> str | None:
    """The destination that a live migration has written into the port's profile."""
    return (port.get("binding:profile") or {}).get("migrating_to")


def _host_of(port: Json) -> str:
    return (port.get(HOST) or "").lower()


def _not_migrating(port: Json) -> Json:
    return {"port": {"binding:profile": {k: v for k, v in port["binding:profile"].items() if k != "migrating_to"}}}


def _curl(arguments: list[str]) -> str:
    return f'curl -H "X-Auth-Token: $TOKEN" {shlex.join(arguments)}'


def _binding(port: Json, host: str) -> str:
    return f"/ports/{port['id']}/bindings/{quote(host, safe='')}"


def _has_next(key: str, body: Json) -> bool:
    return any(link["rel"] == "next" for link in body.get(f"{key}_links", ()))


def _same(port: Json) -> dict[str, str]:
    return {"If-Match": f"revision_number={port['revision_number']}"}
