"""Neutron's ports and port bindings, and the network details that Nova's network info cache is built from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast
from urllib.parse import quote

from .._base.budget import BUDGET
from .._base.values import Json, chunks
from .ports import ACTIVE, HOST, INACTIVE, Curl, binding_path, freed, hosts_with, migrating_to, not_migrating
from .service import BAD_REQUEST, CONFLICT, NOT_FOUND, CloudError, Proxy, Service
from .shapes import Binding, FloatingIp, Port, Quota, Trunk

_FORBIDDEN, _STALE = 403, 412
_CROWDED_SHARE = 0.25
_IDS_IN_A_URL = 75  # some web servers refuse a request line of more than 4 kB

_BINDING_AGENTS = ("Open vSwitch", "OVN Controller", "Linux bridge", "NIC Switch", "Macvtap")
# Nova adds these keys to a port's binding profile, and removes them when it unbinds the port.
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
    def __init__(self, proxy: Proxy) -> None:
        self._api = Service("Neutron", proxy, None, "NeutronError")

    @property
    def curl(self) -> Curl:
        return Curl(self._api.url(""))

    def ports(self, fields: list[str], **filters: str | list[str]) -> Iterator[Port]:
        listed = self._api.pages("/ports", "ports", partial(_has_next, "ports"), fields=["id", *fields], **filters)
        return cast("Iterator[Port]", listed)

    def port(self, port_id: str) -> Port | None:
        return cast("Port | None", self._api.get_or_none(f"/ports/{port_id}", "port"))

    def network(self, network_id: str) -> Json:
        return dict(self._api.get(f"/networks/{network_id}", "network"))

    def subnets(self, ids: list[str]) -> list[Json]:
        """Return the subnets in Neutron's order, which is also their order in Nova's network info cache."""
        return list(self._api.pages("/subnets", "subnets", partial(_has_next, "subnets"), id=ids)) if ids else []

    def trunks(self) -> list[Trunk]:
        """List all trunks, because Neutron has no filter for a subport. Without that extension there are none."""
        if self._api.request("GET", "/extensions/trunk", accept=[NOT_FOUND]).status == NOT_FOUND:
            return []
        return cast("list[Trunk]", list(self._api.pages("/trunks", "trunks", partial(_has_next, "trunks"))))

    def floating_ips(self, **filters: str) -> list[FloatingIp]:
        """A cloud without routers answers 404, which means that there are none."""
        reply = self._api.request("GET", "/floatingips", query=filters, accept=[NOT_FOUND])
        return [] if reply.status == NOT_FOUND else list(self._api.field(reply, "floatingips"))

    def owned(self, kind: str, project_id: str) -> list[Json]:
        """Return a project's resources of one kind. Never ask for security groups: Neutron then creates one."""
        if self._api.request("GET", f"/{kind}", query={"limit": 1}, accept=[NOT_FOUND]).status == NOT_FOUND:
            return []
        return list(self._api.pages(f"/{kind}", kind, partial(_has_next, kind), project_id=project_id))

    def quotas(self, project_id: str) -> dict[str, Quota]:
        found = self._api.get(f"/quotas/{quote(project_id, safe='')}/details", "quota")
        return {name: Quota(one["used"], one["limit"]) for name, one in found.items()}

    def bindings(self, port: Port) -> list[Binding]:
        """Neutron shows bindings only for a port that belongs to a server, and only with some plugins."""
        if not port["device_owner"]:
            return []
        reply = self._api.request("GET", f"/ports/{port['id']}/bindings", accept=[BAD_REQUEST, NOT_FOUND])
        # Someone may have just freed the port. Our copy is then outdated, so Neutron refuses any write that uses it.
        if reply.status == BAD_REQUEST and (self.port(port["id"]) or {}).get("device_owner") == port["device_owner"]:
            raise CloudError(reply.summary)
        return [] if reply.status >= BAD_REQUEST else list(self._api.field(reply, "bindings"))

    def inactive_bindings(self, port: Port) -> list[str]:
        return hosts_with(self.bindings(port), INACTIVE)

    def bound_elsewhere(self, ports: Sequence[Port], hosts: Sequence[str]) -> set[str]:
        """Return the ids of the ports that have a binding on one of these hosts in addition to their active binding.

        Neutron's host filter also matches an inactive binding, but the port shows only its active host. So we list each
        host's ports, and look for ports that show another host. If one host has a large share of all ports, it is
        cheaper to ask about all the other ports by id.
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

    def delete_binding(self, port: Port, host: str, *, once: bool = False) -> bool:
        """Delete the port's binding on this host. Return False if Neutron's policy forbids that.

        The caller must check that the binding is inactive, because Neutron also deletes an active binding.
        """
        reply = self._api.request("DELETE", binding_path(port, host), accept=[_FORBIDDEN, NOT_FOUND], once=once)
        return reply.status != _FORBIDDEN

    def activate_binding(self, port: Port, host: str) -> bool:
        """Make the binding on this host the active one. Return False if Neutron's policy forbids that."""
        reply = self._api.request("PUT", f"{binding_path(port, host)}/activate", accept=[_FORBIDDEN, CONFLICT])
        if reply.status == _FORBIDDEN:
            return False
        reply.confirm(lambda: host in hosts_with(self.bindings(port), ACTIVE))
        return True

    def bind(self, port: Port, host: str) -> None:
        """Move the port's active binding to this host. Neutron refuses if the port has changed since it was read."""
        path, body = f"/ports/{port['id']}", {"port": {HOST: host}}
        reply = self._api.request("PUT", path, headers=_same(port), body=body, accept=[NOT_FOUND, _STALE])
        reply.confirm(lambda: (current := self.port(port["id"])) and current.get(HOST) == host)

    def clear_migrating_to(self, port: Port) -> bool:
        """Remove migrating_to from the port's binding profile. Return False if Neutron's policy forbids that.

        Neutron refuses the request if the port has changed since it was read.
        """
        path, accept = f"/ports/{port['id']}", [NOT_FOUND, _STALE, _FORBIDDEN]
        reply = self._api.request("PUT", path, headers=_same(port), body=not_migrating(port), accept=accept)
        if reply.status == _FORBIDDEN:
            return False
        reply.confirm(lambda: (current := self.port(port["id"])) and not migrating_to(current))
        return True

    def has_dead_agent(self, host: str) -> bool:
        """Return whether an agent that binds ports on this host is down. Each agent binds only its own kind of port."""
        reply = self._api.request("GET", "/agents", query={"host": host}, accept=[NOT_FOUND, _FORBIDDEN])
        binding = [one for one in reply.body.get("agents", ()) if one["agent_type"].startswith(_BINDING_AGENTS)]
        return not all(one["alive"] for one in binding)

    def unbind(self, port: Port) -> None:
        """Detach the port from its server. Neutron refuses if the port has changed since it was read."""
        update = freed(port)
        put = partial(self._api.request, "PUT", f"/ports/{port['id']}", headers=_same(port))
        profile, reply = port.get("binding:profile") or {}, None
        if profile.keys() & _NOVAS_PROFILE:
            rest = {key: value for key, value in profile.items() if key not in _NOVAS_PROFILE}
            reply = put(body={"port": {**update, "binding:profile": rest}}, accept=[NOT_FOUND, _STALE, _FORBIDDEN])
        # Neutron's default policy lets only the service role write a profile.
        if not reply or reply.status == _FORBIDDEN:
            reply = put(body={"port": update}, accept=[NOT_FOUND, _STALE])
        reply.confirm(lambda: (current := self.port(port["id"])) and not current["device_id"])

    def delete_port(self, port: Port) -> None:
        reply = self._api.request("DELETE", f"/ports/{port['id']}", headers=_same(port), accept=[NOT_FOUND, _STALE])
        reply.confirm(lambda: not self.port(port["id"]))


def _host_of(port: Port) -> str:
    return (port.get(HOST) or "").lower()


def _has_next(key: str, body: Json) -> bool:
    return any(link["rel"] == "next" for link in body.get(f"{key}_links", ()))


def _same(port: Port) -> dict[str, str]:
    return {"If-Match": f"revision_number={port['revision_number']}"}
