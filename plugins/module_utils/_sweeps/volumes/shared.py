"""Checks whether releasing a deleted server's attachment could disconnect the volume from a running server.

Cinder tells the storage driver to unmap the volume from the attachment's host, and then to remove its export. Only a
driver that supports multiattach looks for other users first, and each driver counts them in its own way.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._cloud.attachments import Attachment
from ..._engine.named_hosts import same_host


def other_user(
    own: Attachment, others: Sequence[Attachment], recorded: Mapping[str, str], *, multiattach: bool
) -> str | None:
    """Return the server or attachment that may depend on the connection of `own`, or None.

    `others` are the attachments of all servers that may be alive. `recorded` has the host of each live server whose
    block device mapping names the volume.
    """

    def apart(host: str | None) -> bool:
        return bool(multiattach and own.host and host and not same_host(own.host, host))

    for server, host in recorded.items():
        if not any(other.server == server for other in others) or (own.connected and not apart(host)):
            return f"server {server}"
    for other in others:
        if own.connected and other.connected and not apart(other.host):
            return f"server {other.server}" if other.server else f"attachment {other.id}"
    return None
