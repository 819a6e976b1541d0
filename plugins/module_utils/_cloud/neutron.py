"""Neutron's ports and port bindings, and the network details that Nova's network info cache is built from."""

from __future__ import annotations

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final, cast
from urllib.parse import quote

from .._base.budget import BUDGET
from .._base.host_names import is_host
from .._base.result import Values
from .._base.values import Json, as_uuid, chunks
from .service import BAD_REQUEST, NOT_FOUND, CloudError, Proxy, Service
from .shapes import Port

HOST: Final = "binding:host_id"
ACTIVE, INACTIVE = "ACTIVE", "INACTIVE"
_FORBIDDEN, _STALE = 403, 412
_CROWDED_SHARE = 0.25
_IDS_IN_A_URL = 75  # some web servers refuse a request line of more than 4 kB
# The ports of containers look like compute ports, but do not belong to Nova.
_OTHER_OWNERS = ("compute:kuryr", "compute:zun")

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

    def floating_ips(self, port_id: str) -> list[Json]:
        """Return the port's floating IPs. A cloud without routers answers 404, which means that there are none."""
        reply = self._api.request("GET", "/floatingips", query={"port_id": port_id}, accept=[NOT_FOUND])
        return [] if reply.status == NOT_FOUND else list(self._api.field(reply, "floatingips"))

    def bindings(self, port: Port) -> dict[str, str]:
        """Return the status of each port binding, by host.

        Neutron shows bindings only for a port that belongs to a server, and only with some plugins.
        """
        return {binding["host"]: binding["status"] for binding in self._bindings(port)}

    def _bindings(self, port: Port) -> list[Json]:
        if not port["device_owner"]:
            return []
        reply = self._api.request("GET", f"/ports/{port['id']}/bindings", accept=[BAD_REQUEST, NOT_FOUND])
        # Someone may have just freed the port. Our copy is then outdated, so Neutron refuses any write that uses it.
        if reply.status == BAD_REQUEST and (self.port(port["id"]) or {}).get("device_owner") == port["device_owner"]:
            raise CloudError(reply.summary)
        return [] if reply.status >= BAD_REQUEST else list(self._api.field(reply, "bindings"))

    def inactive_bindings(self, port: Port) -> list[str]:
        return [host for host, status in self.bindings(port).items() if status == INACTIVE]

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
        reply = self._api.request("DELETE", _binding(port, host), accept=[_FORBIDDEN, NOT_FOUND], once=once)
        return reply.status != _FORBIDDEN

    def clear_migrating_to(self, port: Port) -> bool:
        """Remove migrating_to from the port's binding profile. Return False if Neutron's policy forbids that.

        Neutron refuses the request if the port has changed since it was read.
        """
        path, accept = f"/ports/{port['id']}", [NOT_FOUND, _STALE, _FORBIDDEN]
        reply = self._api.request("PUT", path, headers=_same(port), body=_not_migrating(port), accept=accept)
        if reply.status == _FORBIDDEN:
            return False
        reply.confirm(lambda: (current := self.port(port["id"])) and not migrating_to(current))
        return True

    def has_dead_agent(self, host: str) -> bool:
        """Return whether an agent that binds ports on this host is down. Each agent binds only its own kind of port."""
        reply = self._api.request("GET", "/agents", query={"host": host}, accept=[NOT_FOUND, _FORBIDDEN])
        binding = [one for one in reply.body.get("agents", ()) if one["agent_type"].startswith(_BINDING_AGENTS)]
        return not all(one["alive"] for one in binding)

    def clear_command(self, port: Port) -> str:
        return self._update_command(port, _not_migrating(port))

    def how_to_free(self, port: Port) -> str:
        """Return the end of a sentence, with a command. Older openstack clients cannot free a port."""
        return f"put an admin's token into TOKEN, and run: {self._update_command(port, {'port': _freed(port)})}"

    def _update_command(self, port: Port, body: Values) -> str:
        return _curl(["-X", "PUT", *_json_arguments(body), self._api.url(f"/ports/{port['id']}")])

    def binding_commands(
        self, port: Port, delete: list[str], create: str | None = None, cached: Json | None = None
    ) -> str:
        """Return curl commands for a user with the service role. The openstack client cannot change bindings.

        `cached` is the port's entry in Nova's network info cache.
        """
        requests = [["-X", "DELETE", self._api.url(_binding(port, host))] for host in delete]
        if create:
            body = _json_arguments({"binding": self._new_binding(port, create, cached)})
            requests.append([*body, self._api.url(f"/ports/{port['id']}/bindings")])
        return "; ".join(map(_curl, requests))

    def _new_binding(self, port: Port, host: str, cached: Json | None) -> Values:
        """Neutron copies nothing into a new binding, so an SR-IOV port would lose its type and its PCI slot."""
        listed = self._bindings(port)
        model = next((one for one in listed if is_host(one["host"], host)), cached) or {}
        vnic_type = next(filter(None, (one.get("vnic_type") for one in (model, *listed))), "normal")
        profile = {key: value for key, value in (model.get("profile") or {}).items() if key != "migrating_to"}
        return {"host": host, "vnic_type": vnic_type, "profile": profile}

    def unbind(self, port: Port) -> None:
        """Detach the port from its server. Neutron refuses if the port has changed since it was read."""
        update = _freed(port)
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


def migrating_to(port: Port) -> str | None:
    """Return the destination host that a live migration wrote into the port's binding profile."""
    return (port.get("binding:profile") or {}).get("migrating_to")


def _freed(port: Port) -> Values:
    """Return the update that frees a port. Nova wrote its DNS name, and no other server can boot with that name."""
    return {"device_id": "", "device_owner": "", HOST: None, **({"dns_name": ""} if port.get("dns_name") else {})}


def _host_of(port: Port) -> str:
    return (port.get(HOST) or "").lower()


def _not_migrating(port: Port) -> Values:
    return {"port": {"binding:profile": {k: v for k, v in port["binding:profile"].items() if k != "migrating_to"}}}


def _json_arguments(body: Values) -> list[str]:
    return ["-H", "Content-Type: application/json", "-d", json.dumps(body)]


def _curl(arguments: list[str]) -> str:
    return f'curl -H "X-Auth-Token: $TOKEN" {shlex.join(arguments)}'


def _binding(port: Port, host: str) -> str:
    return f"/ports/{port['id']}/bindings/{quote(host, safe='')}"


def _has_next(key: str, body: Json) -> bool:
    return any(link["rel"] == "next" for link in body.get(f"{key}_links", ()))


def _same(port: Port) -> dict[str, str]:
    return {"If-Match": f"revision_number={port['revision_number']}"}


def server_of(port: Port) -> str | None:
    """Return the UUID of the server that the port names. A port that Nova is still setting up has no owner yet."""
    owner = port["device_owner"] or "compute:"
    if not owner.startswith("compute:") or owner in _OTHER_OWNERS:
        return None
    return as_uuid(port["device_id"])
