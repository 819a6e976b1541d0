"""One of Cinder's attachments, from the two views that each show a part of it."""

from __future__ import annotations

from typing import NamedTuple

from .._base.values import as_uuid
from .._cloud.service import Json


class Attachment(NamedTuple):
    id: str
    volume_id: str
    server: str | None
    status: str
    host: str | None
    """Cinder names it only once an attach with a connector is complete."""

    @classmethod
    def of(cls, listed: Json, volume: Json | None) -> Attachment:
        hosts = {one["attachment_id"]: one["host_name"] for one in (volume["attachments"] if volume else ())}
        id_ = listed["id"]
        return cls(id_, listed["volume_id"], as_uuid(listed["instance"]), listed["status"], hosts.get(id_))

    @property
    def connected(self) -> bool:
        """Or it may be: the storage can have been told before the attach is complete."""
        return not self.reserved

    @property
    def reserved(self) -> bool:
        return self.status == "reserved"

    @property
    def bare(self) -> bool:
        """Complete, with no host: one that we have made, or one from before Queens."""
        return self.status == "attached" and not self.host

    def shown(self) -> Json:
        return {"id": self.id, "volume_id": self.volume_id, "instance": self.server, "status": self.status}
