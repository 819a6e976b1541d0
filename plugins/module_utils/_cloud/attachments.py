"""A Cinder attachment, from the attachment list and the volume, which each show a part of it. It does no I/O."""

from __future__ import annotations

import shlex
from datetime import datetime
from typing import NamedTuple

from .._base.reasons import Code, Reason
from .._base.result import Values
from .._base.times import parse_date
from .._base.values import as_uuid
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


def last_change(volume: Volume) -> datetime:
    return parse_date(volume["updated_at"] or volume["created_at"], "Cinder's date")


def is_migrating(volume: Volume) -> bool:
    return volume.get("migration_status") not in (None, "success", "error")


def backend_down(volume: Volume, backend: str | None) -> Reason | None:
    """`backend` is the volume's backend if that is down. It would never answer a disconnect or a delete."""
    if not backend:
        return None
    return Reason(
        Code.BACKEND_DOWN,
        f"The storage backend {backend} of volume {volume['id']} is down, so Cinder could not finish the change. Start "
        "its cinder-volume, and run again. If the backend is gone for good, accept this finding.",
    )


def attachment_command(verb: str, *ids: str) -> str:
    """Return the client's command. Older clients do not find out the microversion by themselves."""
    return f"openstack --os-volume-api-version 3.27 volume attachment {verb} {' '.join(ids)}"


def service_delete_command(endpoint: str, attachment_id: str) -> str:
    """Return a curl command that deletes an attachment with a service token.

    Cinder lets only a service delete an attachment that Nova's block device mapping refers to.
    """
    headers = '-H "X-Auth-Token: $TOKEN" -H "X-Service-Token: $TOKEN" -H "OpenStack-API-Version: volume 3.44"'
    return f"curl {headers} -X DELETE {shlex.quote(f'{endpoint}/attachments/{attachment_id}')}"
