"""What we know about a live server whose state or host may be wrong, and the writes that mend it. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._cloud.attachments import Attachment
from ..._cloud.placement import Claim, Consumer, resources_of
from ..._cloud.ports import HOST
from ..._db.rows import RowChange
from ..._nova.compute_services import Hosts
from ..live.actions import Timeline
from ..live.extra import Extra
from ..live.server import NO_EDITS, Edits, Server
from ..live.sightings import Located
from ..migrations.leftovers import BoundPort
from ..migrations.rollback import RollbackDisk


class Standing(NamedTuple):
    server: Server
    history: Timeline
    hosts: Hosts
    located: Located
    extra: Extra = Extra()
    ports: Sequence[BoundPort] = ()
    disks: Sequence[RollbackDisk] = ()
    own: Consumer | None = None
    provider: str | None = None
    """The provider of the compute node that has the guest, or else of the one that Nova names."""
    on_other_nodes: Collection[str] = ()
    """The providers of `own` that belong to another compute node than that."""
    is_subject: bool = False

    def disk_away_from(self, host: str | None) -> RollbackDisk | None:
        """Return a disk whose block device mapping names no attachment that this host can be using."""

        def is_there(disk: RollbackDisk) -> bool:
            named = (one for one in disk.volume.own if disk.device.attachment_id in (one.id, None))
            return any(is_host(one.host, host) or one.bare for one in named)

        return next((disk for disk in self.disks if not is_there(disk)), None)

    @property
    def disagreeing(self) -> str | None:
        """The first of the other services' records that does not name Nova's host."""
        host = self.server.host
        for left in (left for left in self.ports if not is_host(left.port.get(HOST), host)):
            return f"port {left.port['id']} is not bound to {host}"
        if disk := self.disk_away_from(host) or next((disk for disk in self.disks if disk.volume.own[1:]), None):
            return f"volume {disk.volume.id} is not attached to {host} alone"
        if self.provider not in resources_of(self.own) or self.on_other_nodes:
            return f"its allocation is not on {host} alone"
        return None


class ServerWrites(NamedTuple):
    """The writes, in their order."""

    freed: Sequence[Claim] = ()
    spec: RowChange | None = None
    first: Edits = NO_EDITS
    rebind: Sequence[BoundPort] = ()
    """The ports that get their active binding on the server's host."""
    tidy: Sequence[BoundPort] = ()
    release: Sequence[Attachment] = ()
    claims: Sequence[Claim] = ()
    last: Edits = NO_EDITS
