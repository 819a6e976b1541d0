"""A Cinder attachment, combined from the attachment list and the volume. Each of them shows only a part of it."""

from __future__ import annotations

from typing import NamedTuple

from .._base.reasons import Code, Reason
from .._base.result import Values
from .._base.values import as_uuid
from .cinder import Cinder
from .shapes import AttachmentEntry, Volume


class Attachment(NamedTuple):
    id: str
    volume_id: str
    server: str | None
    status: str
    host: str | None
    """Cinder names the host only after an attach with a connector is complete."""

    @classmethod
    def of(cls, listed: AttachmentEntry, volume: Volume | None) -> Attachment:
        hosts = {one["attachment_id"]: one["host_name"] for one in (volume["attachments"] if volume else ())}
        id_ = listed["id"]
        return cls(id_, listed["volume_id"], as_uuid(listed["instance"]), listed["status"], hosts.get(id_))

    @property
    def connected(self) -> bool:
        """Whether the volume may be connected. The storage can be connected before the attach is complete."""
        return not self.reserved

    @property
    def reserved(self) -> bool:
        return self.status == "reserved"

    @property
    def bare(self) -> bool:
        """Whether the attachment is complete but has no host. Either we created it, or it is older than Queens."""
        return self.status == "attached" and not self.host

    def shown(self) -> Values:
        return {"id": self.id, "volume_id": self.volume_id, "instance": self.server, "status": self.status}


def backend_down(cinder: Cinder, volume: Volume) -> Reason | None:
    """Return a reason if the volume cannot be disconnected or deleted, because its backend would never answer."""
    if not (backend := cinder.backend_down(volume)):
        return None
    return Reason(
        Code.BACKEND_DOWN,
        f"The storage backend {backend} of volume {volume['id']} is down, so Cinder could not finish the change. Start "
        "its cinder-volume, and run again. If the backend is gone for good, accept this finding.",
    )
