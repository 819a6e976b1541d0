"""What we know about one volume of a live server, and the writes that can repair it. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, Union

from ..._cloud.attachments import Attachment
from ..live.block_devices import AttachedVolume, BlockDevice
from ..live.server import Server


class OtherUse(NamedTuple):
    """Another server's block device mapping for the same volume."""

    server: str
    current: bool
    """Whether neither the mapping nor its server is deleted."""
    created: datetime | None


class DiskFacts(NamedTuple):
    server: Server
    volume: AttachedVolume
    devices: Sequence[BlockDevice]
    """The server's block device mappings for this volume."""
    unrecorded_volumes: Sequence[str] = ()
    """The volumes that have an attachment for this server, but no block device mapping."""
    unfinished_swap: datetime | None = None
    """When the last swap began that has not succeeded."""
    other_uses: Sequence[OtherUse] = ()

    def swapping_since(self, moment: datetime) -> bool:
        return self.unfinished_swap is not None and self.unfinished_swap >= moment


class Relink(NamedTuple):
    device: BlockDevice
    attachment: Attachment


class Reattach(NamedTuple):
    device: BlockDevice
    found: Attachment | None
    """What an interrupted run has left. It is reused, because a request for an attachment is not safe to repeat."""


class Release(NamedTuple):
    attachment: Attachment


class Drop(NamedTuple):
    devices: Sequence[BlockDevice]
    volume_is_gone: bool = False


class RollBackDetach(NamedTuple):
    volume_id: str


DiskWrite = Union[Relink, Reattach, Release, Drop, RollBackDetach]
