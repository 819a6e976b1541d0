"""Reads and builds the JSON of a request spec, with which Nova schedules each move of a server. It does no I/O."""

from __future__ import annotations

import json
import re

from ..._base.values import Json
from .extra import DATA, Extra, parsed

_SPECIAL_NUMA = re.compile(r'"cpu_policy":\s*"(dedicated|mixed)"|"cpu_pinning_raw":\s*\{\s*"|"pagesize":\s*-?\d')


def nova_object(name: str, version: str, data: Json) -> Json:
    """Nova loads an object of an older version, so each version here is that of Rocky."""
    return {"nova_object.name": name, "nova_object.namespace": "nova", "nova_object.version": version, DATA: data}


def no_pci_requests(uuid: str | None) -> Json:
    return nova_object("InstancePCIRequests", "1.1", {"requests": [], "instance_uuid": uuid})


def fields_of(text: str | None) -> Json:
    """Return an empty object for a spec that cannot be read."""
    found = parsed(text).get(DATA)
    return found if isinstance(found, dict) else {}


def special_hardware(extra: Extra) -> str | None:
    """Return what the server's own rows describe for its present host only, so that a spec must not copy it."""
    if extra.has_pci:
        return "PCI devices"
    if _SPECIAL_NUMA.search(extra.numa_topology or ""):
        return "pinned CPUs or huge pages"
    return "a device profile" if extra.has_device_profile else None


def with_current_flavor(text: str | None, extra: Extra) -> str | None:
    """Return the spec as it was before a resize, or None if it needs no change."""
    fields, current = fields_of(text), extra.flavor("cur")
    if not (fields and current) or (fields.get("flavor") or {}).get(DATA, {}).get("id") == current[DATA].get("id"):
        return None
    restored = {**fields, "flavor": current, "numa_topology": parsed(extra.numa_topology) or None}
    if fields.get("pci_requests"):  # they are the new flavor's. A server that has its own is never rolled back
        restored["pci_requests"] = no_pci_requests(fields.get("instance_uuid"))
    return json.dumps({**parsed(text), DATA: restored})
