"""Builds a lost request spec, and reports one that stops its server from moving. It does no I/O."""

from __future__ import annotations

import json
import shlex
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..._base.reasons import needs_person
from ..._base.times import now
from ..._base.values import Json
from ..._db.rows import API, RowChange, plain
from ..._engine.verdict import ANY_AGE, Action, Facts, Report, report
from ..live.extra import Extra, parsed
from ..live.request_spec import fields_of, no_pci_requests, nova_object, special_hardware
from ..live.rules import Cure
from ..live.server import Server
from .facts import ServerWrites

REBUILD_SPEC = Action("rebuild_request_spec", destroys=False, loses=None, undo_note=None)
LOST_SPEC, BLOCKING_SPEC = "lost_request_spec", "blocking_request_spec"

# The older names of image properties that Nova still reads.
_RENAMED = {
    "architecture": "hw_architecture",
    "auto_disk_config": "hw_auto_disk_config",
    "bdm_v2": "img_bdm_v2",
    "bittorrent": "img_bittorrent",
    "cache_in_nova": "img_cache_in_nova",
    "hypervisor_type": "img_hv_type",
    "hypervisor_version_requires": "img_hv_requested_version",
    "ipxe_boot": "hw_ipxe_boot",
    "owner_id": "img_owner_id",
    "root_device_name": "img_root_device_name",
    "vm_mode": "hw_vm_mode",
}
# Nova turns these into lists, or into several properties.
_UNTRANSLATED = ("hw_numa_cpus", "hw_numa_mem", "img_mappings", "img_block_device_mapping", "vmware_", "xenapi_")


class SpecFacts(NamedTuple):
    server: Server
    spec: str | None
    extra: Extra
    system_metadata: Mapping[str, str]
    image: str | None = None
    from_volume: bool = False
    group: str | None = None
    """The UUID of the server group of which the server is a member."""
    zones: Mapping[str, Collection[str]] = {}
    """The hosts of each availability zone that has an aggregate."""
    has_build_request: bool = False

    @property
    def own_zones(self) -> list[str]:
        return sorted(zone for zone, hosts in self.zones.items() if (self.server.host or "").lower() in hosts)


def decide(facts: SpecFacts) -> Cure[ServerWrites] | Report | None:
    return _lost(facts) if facts.spec is None else _blocking(facts)


def _lost(facts: SpecFacts) -> Cure[ServerWrites] | Report | None:
    server = facts.server
    # The conductor deletes the request spec of a server that fails its second quota check. That server never runs.
    if server.state.vm_state == "error" and not (server.host or server.launched):
        return None
    evidence = "The server has no request spec, so Nova cannot resize, move, rebuild or unshelve it."
    about = Facts(LOST_SPEC, evidence, ANY_AGE)
    if why := _why_not(facts):
        reason = needs_person(
            f"The request spec is not built again, because {why}. Copy the server's request_specs row from a backup of "
            "the API database, or boot a new server from a snapshot of this server."
        )
        return Report(about, reason, about_live=True)
    zone = next(iter(facts.own_zones), None)
    about = about._replace(details={"zone": zone, "group": facts.group}).adding(
        "Nova's other records do not say whether the owner asked for a zone, so a new spec "
        f"{f'keeps the server in {zone}' if zone else 'names no zone'}. Scheduler hints other than the server group "
        "cannot be recovered."
    )
    row = {"created_at": now().replace(microsecond=0), "instance_uuid": server.uuid, "spec": _built(facts, zone)}
    writes = ServerWrites(spec=RowChange(API, "request_specs", None, plain(row)))
    return Cure(about, REBUILD_SPEC, "build a request spec from the server's own rows", {"request_spec": None}, writes)


def _image_keys(facts: SpecFacts) -> dict[str, str]:
    """libvirt stores NULL for a device that a guest lacks. Nova cannot load a spec that has such an empty value."""
    pairs = facts.system_metadata.items()
    return {key.removeprefix("image_"): text for key, text in pairs if text and key.startswith("image_")}


def _why_not(facts: SpecFacts) -> str | None:
    if not facts.extra.flavor("cur"):
        return "the server's own copy of its flavor cannot be read"
    if hardware := special_hardware(facts.extra):
        return f"the server has {hardware}"
    if odd := [key for key in _image_keys(facts) if key.startswith(_UNTRANSLATED)]:
        return f"we cannot translate the image property {min(odd)}"
    if any(move.open for move in facts.server.moves.all):
        return "a migration of the server has not ended"
    return "the server still has a build request" if facts.has_build_request else None


def _image(facts: SpecFacts) -> Json:
    keys = _image_keys(facts)
    properties: Json = {new: keys[old] for old, new in _RENAMED.items() if old in keys}
    properties.update((key, text) for key, text in keys.items() if key.startswith(("hw_", "img_", "os_")))
    if traits := [key.removeprefix("trait:") for key in keys if key.startswith("trait:") and keys[key] == "required"]:
        properties["traits_required"] = sorted(traits)
    image: Json = {name: keys[name] for name in ("container_format", "disk_format") if keys.get(name)}
    image.update({name: int(keys[name]) if keys.get(name, "").isdecimal() else 0 for name in ("min_disk", "min_ram")})
    image.update({"id": facts.image} if facts.image else {})
    return nova_object("ImageMeta", "1.8", {**image, "properties": nova_object("ImageMetaProps", "1.20", properties)})


def _built(facts: SpecFacts, zone: str | None) -> str:
    server, group = facts.server, facts.group
    limits = dict.fromkeys(("numa_topology", "vcpu", "disk_gb", "memory_mb"))
    fields = {
        **server.owner,
        **dict.fromkeys(("ignore_hosts", "force_hosts", "force_nodes", "retry", "requested_destination")),
        "instance_uuid": server.uuid,
        "num_instances": 1,
        "availability_zone": zone,
        "is_bfv": facts.from_volume,
        "flavor": facts.extra.flavor("cur"),
        "image": _image(facts),
        "numa_topology": parsed(facts.extra.numa_topology) or None,
        "pci_requests": no_pci_requests(server.uuid),
        "limits": nova_object("SchedulerLimits", "1.0", limits),
        "instance_group": nova_object("InstanceGroup", "1.11", {"uuid": group}) if group else None,
        "scheduler_hints": {"group": [group]} if group else {},
    }
    return json.dumps(nova_object("RequestSpec", "1.11", fields))


def _blocking(facts: SpecFacts) -> Report | None:
    fields, server = fields_of(facts.spec), facts.server
    zone = fields.get("availability_zone")
    if fields and facts.group and not fields.get("instance_group"):
        reason = needs_person(
            "Do not move or resize the server yet. If its members can do without the group, delete the group. They "
            "keep running where they are. To do that, run:",
            f"openstack server group delete {facts.group}",
        )
        evidence = (
            f"The server is a member of the server group {facts.group}, but its request spec has no group. So every "
            "move fails, and a migration puts the server into ERROR."
        )
        return report(BLOCKING_SPEC, evidence, reason, ANY_AGE, group=facts.group)
    # A host with no zone of its own is in the default zone, which has no aggregate and whose name we do not know.
    if not (server.host and zone and (zone in facts.zones or facts.own_zones)) or zone in facts.own_zones:
        return None
    evidence = (
        f"The server's request spec names the zone {zone}, but its host {server.host} is not in that zone. So every "
        'move takes the server to that zone, or fails with "No valid host".'
    )
    own = next(iter(facts.own_zones), None)
    reason = needs_person(
        f"If {server.host} belongs in {zone}, put it back into that zone. Otherwise an unshelve can change the "
        "zone. It stops the server for a while. Shelve the server, wait until it is SHELVED_OFFLOADED, and run:",
        f"openstack --os-compute-api-version {'2.77' if own else '2.91'} server unshelve "
        f"{f'--availability-zone {shlex.quote(own)}' if own else '--no-availability-zone'} {server.uuid}",
    )
    return report(BLOCKING_SPEC, evidence, reason, ANY_AGE, zone=zone)
