"""A server's block device mappings, and the edits that a repair makes to them. It does no I/O."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from ..._base.result import Values
from ..._base.times import now
from ..._base.values import Json
from ..._cloud.attachments import Attachment
from ..._cloud.shapes import Volume
from .server import Edit, Server

BLOCK_DEVICES = "block_device_mapping"
NO_CONNECTION = ("", "null", "{}")
LOST, UNRECORDED, DUPLICATE = "missing_attachment", "missing_block_device", "duplicate_block_device"

_TYPE = "driver_volume_type"
_HOSTS_OWN = ("device_path", "multipath_id")


class BlockDevice(NamedTuple):
    id: int
    volume_id: str
    attachment_id: str | None
    """None for a mapping from before Queens."""
    connection_info: str | None
    """This contains passwords, so it is never shown or written to the journal."""
    root: bool
    created: datetime | None
    changed: datetime | None
    deleted_with_server: bool

    @property
    def connected(self) -> bool:
        return (self.connection_info or "") not in NO_CONNECTION

    @property
    def blank(self) -> bool:
        return not (self.attachment_id or self.connected)

    @property
    def legacy(self) -> bool:
        """Return whether the disk was attached before Queens, so that the mapping names no attachment."""
        return self.connected and not self.attachment_id

    @property
    def connection(self) -> Json:
        try:
            parsed = json.loads(self.connection_info or "{}")
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) and isinstance(parsed.get("data"), dict) else {}

    @property
    def is_rbd(self) -> bool:
        """Return whether this is a Ceph disk.

        Ceph has no export for each host, so such a disk keeps working without its attachment.
        """
        return self.connection.get(_TYPE) == "rbd"

    def shown(self) -> Values:
        return {"id": self.id, "volume_id": self.volume_id, "attachment_id": self.attachment_id}

    def removal(self) -> Edit:
        """Return the edit that marks the mapping as deleted, in the same way as Nova does."""
        return self._edit(deleted=self.id, deleted_at=now().replace(microsecond=0))

    def pointing_at(self, attachment_id: str, details: Json) -> Edit:
        """Return the edit that points the mapping at this attachment.

        A hard reboot connects with the mapping's own copy of the connection details, so the edit updates that copy too.
        """
        edit = self._edit(attachment_id=attachment_id, updated_at=now().replace(microsecond=0))
        if not details or (wanted := self._connection_with(details)) == self.connection:
            return edit
        return edit._replace(new={**edit.new, "connection_info": json.dumps(wanted)})

    def _connection_with(self, details: Json) -> Json:
        data, stored = {key: value for key, value in details.items() if key != _TYPE}, self.connection.get("data", {})
        if self.connection.get(_TYPE) != details.get(_TYPE) or {**stored, **data} != stored:
            return {**self.connection, _TYPE: details.get(_TYPE), "data": data, "serial": self.volume_id}
        # The last host that connected wrote its own device path here. Without a path, libvirt finds the disk by its
        # serial number. A few drivers need the path to extend the disk, and get it again at the next hard reboot.
        kept = {key: value for key, value in stored.items() if key not in _HOSTS_OWN}
        return {"serial": self.volume_id, **self.connection, "data": {**kept, **data}}

    def _edit(self, **new: object) -> Edit:
        expected = {"deleted": 0, "connection_info": self.connection_info}
        if self.attachment_id or "attachment_id" in new:
            expected["attachment_id"] = self.attachment_id
        return Edit(self.id, expected, new)


class AttachedVolume(NamedTuple):
    id: str
    body: Volume | None
    """None if the volume no longer exists."""
    own: list[Attachment]
    others: list[Attachment]


def endangered_by_reboot(server: Server, devices: Iterable[BlockDevice]) -> str | None:
    """Return why a reboot would delete an attachment, even if Cinder has one for each of these mappings."""
    if any(device.legacy for device in devices) and server.reboot_drops_attachments:
        return "a block device mapping from before Queens names no attachment"
    return None


def disagreement(recorded: Collection[str | None], attached: Collection[str]) -> tuple[str, str] | None:
    """Return the kind of finding and its evidence, if Nova and Cinder disagree about one server and volume.

    The arguments are the attachment ids on each side. Block device mappings from before Queens have no such id.
    """
    if not attached:
        return (LOST, "Nova has a block device mapping, but Cinder has no attachment") if recorded else None
    if not recorded:
        return UNRECORDED, "Cinder has an attachment, but Nova has no block device mapping"
    if set(recorded) - {None} - set(attached):
        return LOST, "Nova's block device mapping names an attachment that Cinder does not have"
    if len(attached) > len(recorded):
        return UNRECORDED, "Cinder has an extra attachment that Nova's block device mapping does not name"
    if None in recorded and len(recorded) > len(attached):
        return LOST, "Nova has more block device mappings than Cinder has attachments"
    return None
