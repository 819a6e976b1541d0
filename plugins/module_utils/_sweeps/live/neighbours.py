"""Reads what Cinder, Neutron and Placement have for one server. Each request is made only when needed, and once."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from ..._base.values import as_uuid
from ..._cloud.attachments import Attachment
from ..._cloud.neutron import HOST, server_of
from ..._cloud.placement import Consumer
from ..._cloud.shapes import AttachmentEntry, Port, Volume
from ..._engine import sight
from ..._engine.nova_sweep import Context
from ..._nova.compute_services import Hosts
from ..._nova.network_cache import CacheEntry, parse
from .block_devices import BlockDevice, block_devices_of
from .server import Server

PORT_FIELDS = ["device_id", "device_owner", "name", HOST, "binding:profile", "binding:vif_type", "resource_request"]


class AttachedVolume(NamedTuple):
    id: str
    body: Volume | None
    """None if the volume no longer exists."""
    own: list[Attachment]
    others: list[Attachment]


class Neighbours:
    def __init__(self, context: Context, server: Server) -> None:
        self.context = context
        self.server = server
        self.cloud = context.services.cloud()
        self._volumes: dict[str, AttachedVolume] = {}

    @cached_property
    def hosts(self) -> Hosts:
        return self.context.census.hosts(self.server.cell)

    @cached_property
    def devices(self) -> list[BlockDevice]:
        return block_devices_of(self.server) if self.context.services.has_cinder else []

    @cached_property
    def ports(self) -> list[Port]:
        listed = list(self.cloud.neutron.ports(PORT_FIELDS, device_id=self.server.uuid))
        if not listed:
            self.context.services.require_sight(sight.require_neutron)
        return [port for port in listed if server_of(port) == self.server.uuid]

    @cached_property
    def cache(self) -> list[CacheEntry]:
        """Return the entries of the server's network info cache. A damaged cache has none."""
        select = "SELECT network_info FROM instance_info_caches WHERE instance_uuid = %s"
        return [one for (text,) in self.server.cell.db.rows(select, [self.server.uuid]) for one in parse(text) or ()]

    @cached_property
    def consumer(self) -> Consumer | None:
        return self.cloud.placement.consumer(self.server.uuid)

    @cached_property
    def attachments(self) -> list[AttachmentEntry]:
        listed = self.cloud.cinder.attachments(instance_id=self.server.uuid) if self.context.services.has_cinder else ()
        own = [one for one in listed if as_uuid(one["instance"]) == self.server.uuid]
        if self.devices and not own:
            self.context.services.require_sight(sight.require_cinder)
        return own

    @property
    def unrecorded_volumes(self) -> list[str]:
        """Return the volumes that have an attachment for this server, but no block device mapping."""
        return sorted({one["volume_id"] for one in self.attachments} - {device.volume_id for device in self.devices})

    def volume(self, volume_id: str) -> AttachedVolume:
        if volume_id not in self._volumes:
            listed = {one["id"]: one for one in self.cloud.cinder.attachments(volume_id=volume_id)}
            body = self.cloud.cinder.volume(volume_id)
            if not (body and listed):
                self.context.services.require_sight(sight.require_cinder)
            found = [Attachment.of(listed[id_], body) for id_ in sorted(listed)]
            own = [one for one in found if one.server == self.server.uuid]
            self._volumes[volume_id] = AttachedVolume(volume_id, body, own, [one for one in found if one not in own])
        return self._volumes[volume_id]

    def providers_of(self, host: str | None, node: str | None) -> set[str]:
        """Return the provider UUIDs of a host's compute nodes, including the deleted nodes."""
        cells = (cell for cell in self.context.deployment.cells if host)
        select = "SELECT uuid, hypervisor_hostname FROM compute_nodes WHERE host = %s"
        return {uuid for cell in cells for uuid, name in cell.db.rows(select, [host]) if node in (None, name)}
