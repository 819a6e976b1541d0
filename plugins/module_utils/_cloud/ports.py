"""What a port says about its server, and the requests that change a port. It does no I/O."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from typing import Final, NamedTuple, cast
from urllib.parse import quote

from .._base.host_names import is_host
from .._base.result import Values
from .._base.values import as_uuid
from .shapes import Binding, Port

HOST: Final = "binding:host_id"

ACTIVE, INACTIVE = "ACTIVE", "INACTIVE"

# The ports of containers look like compute ports, but do not belong to Nova.
_OTHER_OWNERS = ("compute:kuryr", "compute:zun")


def server_of(port: Port) -> str | None:
    """Return the UUID of the server that the port names. A port that Nova is still setting up has no owner yet."""
    owner = port["device_owner"] or "compute:"
    if not owner.startswith("compute:") or owner in _OTHER_OWNERS:
        return None
    return as_uuid(port["device_id"])


def migrating_to(port: Port) -> str | None:
    """Return the destination host that a live migration wrote into the port's binding profile."""
    return (port.get("binding:profile") or {}).get("migrating_to")


def hosts_with(bindings: Sequence[Binding], status: str) -> list[str]:
    return [one["host"] for one in bindings if one["status"] == status]


def freed(port: Port) -> Values:
    """Return the update that frees a port. Nova wrote its DNS name, and no other server can boot with that name."""
    return {"device_id": "", "device_owner": "", HOST: None, **({"dns_name": ""} if port.get("dns_name") else {})}


def not_migrating(port: Port) -> Values:
    return {"port": {"binding:profile": {k: v for k, v in port["binding:profile"].items() if k != "migrating_to"}}}


def binding_path(port: Port, host: str) -> str:
    return f"/ports/{port['id']}/bindings/{quote(host, safe='')}"


class Curl(NamedTuple):
    """Words the commands for a person. The openstack client cannot change bindings, nor always free a port."""

    endpoint: str

    def free(self, port: Port) -> str:
        return self._update(port, {"port": freed(port)})

    def clear_migrating_to(self, port: Port) -> str:
        return self._update(port, not_migrating(port))

    def activate(self, port: Port, host: str) -> str:
        return _curl(["-X", "PUT", f"{self.endpoint}{binding_path(port, host)}/activate"])

    def delete_bindings(self, port: Port, hosts: Sequence[str]) -> str:
        return "; ".join(_curl(["-X", "DELETE", self.endpoint + binding_path(port, host)]) for host in hosts)

    def bind_again(
        self, port: Port, bindings: Sequence[Binding], delete: Sequence[str], host: str, cached: Values | None = None
    ) -> str:
        """`cached` is the port's entry in Nova's network info cache.

        Neutron copies nothing into a new binding, so an SR-IOV port would lose its type and its PCI slot.
        """
        model = cast("Binding", next((one for one in bindings if is_host(one["host"], host)), cached) or {})
        vnic_type = next(filter(None, (one.get("vnic_type") for one in (model, *bindings))), "normal")
        profile = {key: value for key, value in (model.get("profile") or {}).items() if key != "migrating_to"}
        body = _json_arguments({"binding": {"host": host, "vnic_type": vnic_type, "profile": profile}})
        create = host and _curl([*body, f"{self.endpoint}/ports/{port['id']}/bindings"])
        return "; ".join(filter(None, (self.delete_bindings(port, delete), create)))

    def _update(self, port: Port, body: Values) -> str:
        return _curl(["-X", "PUT", *_json_arguments(body), f"{self.endpoint}/ports/{port['id']}"])


def _json_arguments(body: Values) -> list[str]:
    return ["-H", "Content-Type: application/json", "-d", json.dumps(body)]


def _curl(arguments: list[str]) -> str:
    return f'curl -H "X-Auth-Token: $TOKEN" {shlex.join(arguments)}'
