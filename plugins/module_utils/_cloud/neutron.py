"""Neutron's ports, and what Nova's network cache says about them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .service import NOT_FOUND, Json, Service

_FORBIDDEN, _STALE = 403, 412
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

    def ports(self, fields: list[str], **filters: str) -> Iterator[Json]:
        return self._api.pages("/ports", "ports", _has_next, fields=["id", *fields], **filters)

    def port(self, port_id: str) -> Json | None:
        return self._api.get_or_none(f"/ports/{port_id}", "port")

    def network(self, network_id: str) -> Json:
        return dict(self._api.get(f"/networks/{network_id}", "network"))

    def subnet(self, subnet_id: str) -> Json:
        return dict(self._api.get(f"/subnets/{subnet_id}", "subnet"))

    def floating_ips(self, port_id: str) -> list[Json]:
        """A cloud without routers has no such list."""
        reply = self._api.request("GET", "/floatingips", query={"port_id": port_id}, accept=[NOT_FOUND])
        return [] if reply.status == NOT_FOUND else list(self._api.field(reply, "floatingips"))

    def unbind(self, port: Json) -> bool:
        """Whether we did. Not if the port has changed or gone since it was read."""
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
        if reply.status == _STALE and reply.repeated:  # the change may be our own first attempt
            current = self.port(port["id"])
            return bool(current and not current["device_id"])
        return reply.status not in (NOT_FOUND, _STALE)

    def delete_port(self, port: Json) -> bool:
        return self._api.delete(f"/ports/{port['id']}", headers=_same(port), refusals=[_STALE])


def _has_next(body: Json) -> bool:
    return any(link["rel"] == "next" for link in body.get("ports_links", ()))


def _same(port: Json) -> dict[str, str]:
    return {"If-Match": f"revision_number={port['revision_number']}"}
