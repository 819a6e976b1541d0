"""Reads the facts about one live server for the rules. Each request is made only when needed, and once."""

from __future__ import annotations

from functools import cached_property

from ..._base.values import as_uuid
from ..._cloud.attachments import Attachment
from ..._cloud.cloud import Cloud
from ..._cloud.placement import Consumer
from ..._cloud.ports import HOST, server_of
from ..._cloud.shapes import AttachmentEntry, Port
from ..._db.rows import RowChange, read, swap
from ..._db.session import Record
from ..._engine import sight
from ..._engine.fix import OvertakenError, Stage
from ..._engine.nova_sweep import Context
from ..._hypervisors.witness import WITHOUT_LIBVIRT
from ..._nova.compute_services import Hosts, conductors_are_up
from ..._nova.migrations import End
from ..._nova.network_cache import CacheEntry, parse
from .actions import Timeline
from .block_devices import AttachedVolume, BlockDevice
from .extra import Extra
from .rules import OVERTAKEN
from .server import Edits, Server
from .server_rows import block_devices_of, edit_rows, extra_of, history_of, require_unchanged, system_metadata_of
from .sightings import Located, locate
from .whereabouts import ATTACHMENT, BINDING, Signs, Whereabouts, by_moves

PORT_FIELDS = ["device_id", "device_owner", "name", HOST, "binding:profile", "binding:vif_type", "resource_request"]


class Neighbours:
    def __init__(self, context: Context, server: Server) -> None:
        self.context = context
        self.server = server
        self._volumes: dict[str, AttachedVolume] = {}

    @property
    def cloud(self) -> Cloud:
        return self.context.services.cloud()

    @cached_property
    def hosts(self) -> Hosts:
        return self.context.census.hosts(self.server.cell)

    @cached_property
    def history(self) -> Timeline:
        return history_of(self.server)

    @cached_property
    def extra(self) -> Extra:
        return extra_of(self.server)

    @cached_property
    def system_metadata(self) -> dict[str, str]:
        return system_metadata_of(self.server)

    @cached_property
    def request_spec(self) -> Record | None:
        return next(iter(read(self.context.deployment.api, "request_specs", [self.server.uuid])), None)

    @cached_property
    def conductors_up(self) -> bool:
        return conductors_are_up(self.context.deployment, self.server.cell)

    def located(self, *, excused: str | None = None) -> Located:
        server, hypervisors, hosts = self.server, self.context.census.hypervisors, set[str]()
        # A resize can take a guest to another cell.
        named = {(host or "").lower() for move in server.moves.all for host in (move.source, move.destination)}
        for cell in self.context.deployment.cells if hypervisors.lists else ():
            there = self.context.census.hosts(cell)
            if cell is server.cell:
                hosts |= (there.up | there.down) - {row[0] for row in cell.db.rows(WITHOUT_LIBVIRT)}
            hosts |= (there.up | there.down) & {*named, (server.host or "").lower()}
        return locate(server, hypervisors, hosts, excused=excused)

    def editing(self, edits: Edits, unfinished: str) -> Stage:
        """Return the stage that makes these edits. Later stages then expect the server as it is after them."""

        def write() -> None:
            self.server = edit_rows(self.server, edits)

        return Stage(write, unfinished)

    def swapping(self, change: RowChange, unfinished: str) -> Stage:
        """Return the stage that changes one of the server's rows in the API database."""

        def write() -> None:
            require_unchanged(self.server)
            if not swap(self.context.deployment.api, [change]):
                raise OvertakenError(OVERTAKEN)

        return Stage(write, unfinished)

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

    @cached_property
    def whereabouts(self) -> Whereabouts:
        server, unshelved = self.server, None
        if server.moves.ended_elsewhere(server.host, server.launched):
            select = "SELECT MAX(start_time) FROM instance_actions WHERE instance_uuid = %s AND action = 'unshelve'"
            unshelved = server.cell.db.rows(select, [server.uuid])[0][0]
        return Whereabouts(server, self.hosts.up | self.hosts.down, self.context.census.hypervisors, unshelved)

    @cached_property
    def signs(self) -> Signs:
        """Ask the other services where the guest is, unless Nova's own records leave a doubt anyway."""
        server, failed = self.server, self.server.moves.failed
        if server.lost_evacuations or by_moves(self.whereabouts) or not (server.host or failed):
            return Signs()
        named = [(BINDING, port.get(HOST)) for port in self.ports]
        for device in (device for device in self.devices if device.attachment_id):
            named += (
                (ATTACHMENT, one.host) for one in self.volume(device.volume_id).own if one.id == device.attachment_id
            )
        if not failed:
            return Signs(named)
        if not self.consumer:
            return Signs(
                named, (), [move.name for move in failed if move.uuid and self.cloud.placement.consumer(move.name)]
            )
        select = "SELECT host, hypervisor_hostname FROM compute_nodes WHERE uuid IN %s"  # the deleted ones too
        cells = self.context.deployment.cells
        return Signs(named, [End(*row) for cell in cells for row in cell.db.rows_for(select, self.consumer.resources)])
