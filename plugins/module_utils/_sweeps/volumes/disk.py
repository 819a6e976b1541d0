"""Compares a live server's block device mappings for one volume with Cinder, and chooses the repair. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._base.losses import Loss
from ..._base.reasons import Code, Reason
from ..._base.times import now
from ..._cloud.attachments import Attachment, is_migrating, last_change
from ..._engine.verdict import ANY_AGE, REPORT, Action, Facts, Report
from ..._nova.activity import ABANDONED_AFTER
from ..live.block_devices import DUPLICATE, LOST, BlockDevice, disagreement, endangered_by_reboot
from ..live.rules import Cure
from . import advice
from .disk_facts import DiskFacts, DiskWrite, Drop, Reattach, Release, Relink

RELINK = Action("relink_volume", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
REATTACH = Action("reattach_volume", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
DROP = Action("drop_block_device", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
RELEASE = Action("drop_attachment", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
_AT_REST = ("available", "reserved", "in-use")
_FLOOR = (
    "An attach that is still in progress looks the same, so such a block device mapping is left alone for its first "
    "hour."
)


class _Part(NamedTuple):
    """One thing that is wrong with the disk."""

    state: str
    outlook: str
    """What will go wrong, and when."""
    remedy: str | Reason
    """What the writes do. If there are none, what the operator should do."""
    action: Action = REPORT
    writes: Sequence[DiskWrite] = ()
    obstacle: Reason | None = None
    urgent: bool = False


def decide(disk: DiskFacts) -> Cure[Sequence[DiskWrite]] | Report | None:
    return _Disk(disk).decide()


class _Disk:
    def __init__(self, disk: DiskFacts) -> None:
        self._disk, self._server, self._devices, self._volume = disk, disk.server, disk.devices, disk.volume
        self._kept = self._record_to_keep()
        self._named = self._named_attachment()
        self._in_use = self._attachment_to_use()

    def decide(self) -> Cure[Sequence[DiskWrite]] | Report | None:
        found = self._disagreement()
        parts = [part for part in (self._link(), self._extra_records(), self._extra_attachments()) if part]
        parts = parts or self._legacy()
        if not (found and parts):
            return None
        (kind, why), first = found, parts[0]
        facts = self._facts(kind, f"For volume {self._volume.id}, {why}.", first.state)
        facts = facts._replace(urgent=facts.urgent or first.urgent, danger=first.outlook)
        if isinstance(first.remedy, Reason):
            return Report(facts, first.remedy, about_live=True)
        cures = [part for part in parts if part.writes]
        # First remove the extra mappings, then update the mapping that remains, and only then delete attachments.
        ordered = sorted(cures, key=lambda part: (part.action != DROP) + (part.action == RELEASE))
        before = {
            "records": [one.shown() for one in self._devices],
            "attachments": [a.shown() for a in self._volume.own],
        }
        return Cure(
            facts,
            first.action,
            ", and ".join(str(part.remedy) for part in ordered),
            before,
            [write for part in ordered for write in part.writes],
            next(filter(None, (part.obstacle for part in cures)), None),
        )

    def _disagreement(self) -> tuple[str, str] | None:
        own = self._volume.own
        if found := disagreement([device.attachment_id for device in self._devices], [one.id for one in own]):
            return found
        if len(self._devices) > 1:
            return DUPLICATE, "Nova has several block device mappings"
        only_reserved = self._server.host and own and all(one.reserved for one in own)
        if only_reserved:
            return LOST, "Cinder has only a reservation and no complete attachment, although the server is on a host"
        return (LOST, "Nova's block device mapping names no attachment") if self._endangered_legacy else None

    @property
    def _endangered_legacy(self) -> bool:
        return bool(self._kept and self._server.host and endangered_by_reboot(self._server, [self._kept]))

    def _record_to_keep(self) -> BlockDevice | None:
        ids = {one.id for one in self._volume.own}
        if real := [device for device in self._devices if not device.blank]:
            return max(real, key=lambda device: (device.root, device.attachment_id in ids, device.id))
        # Before Queens, Nova also wrote a blank mapping when it attached a volume to a shelved offloaded server.
        in_use = any(not (one.reserved and self._server.host) for one in self._volume.own)
        return next(iter(self._devices), None) if in_use else None

    def _named_attachment(self) -> Attachment | None:
        own = sorted(self._volume.own, key=lambda one: one.reserved)
        if self._kept and not self._kept.attachment_id:  # Nova then finds the attachment by the server's UUID
            return next(iter(own), None)
        return next((one for one in own if self._kept and one.id == self._kept.attachment_id), None)

    def _attachment_to_use(self) -> Attachment | None:
        """Return the attachment that the block device mapping should name.

        A connected attachment is preferred, because the next reboot would delete it if the mapping named another.
        """
        named, own = self._named, self._volume.own
        if not self._kept or (named and not (named.reserved or named.bare)):
            return named
        here = [one for one in own if is_host(one.host, self._server.host)]
        if len(here) == 1 and (self._kept.attachment_id or not named):
            return here[0]
        # An interrupted repair leaves an attachment that is not connected, so reuse such an attachment.
        return named or next((one for one in own if one.reserved or one.bare), None)

    def _link(self) -> _Part | None:
        device, named, use, hosted = self._kept, self._named, self._in_use, bool(self._server.host)
        if not device:
            return None
        if not self._volume.body:
            return self._without_volume(device)
        unfinished = named and named.reserved and hosted and device.connected
        if named and use == named and not unfinished:
            return None
        outlook = advice.outlook(self._server, device)
        connected = bool(use and use.host)
        if refusal := advice.why_not_attach(self._disk, device, use, connected=connected):
            return _Part(refusal.state, outlook, refusal.reason)
        return _Part(
            "unlinked_attachment" if connected else "lost_attachment",
            outlook,
            f"point the block device mapping at attachment {use.id}"
            if use and connected
            else "give the block device mapping a new attachment",
            RELINK if connected else REATTACH,
            [Relink(device, use) if use and connected else Reattach(device, use)],
            self._cinder_busy(),
        )

    def _legacy(self) -> list[_Part]:
        if not (self._endangered_legacy and self._kept and self._named):
            return []
        outlook = (
            "The disk was attached before Queens. The next reboot deletes its attachment, so the volume looks free "
            "while the guest uses it, or the guest loses the disk."
        )
        return [_Part("unnamed_attachment", outlook, advice.legacy(self._server, self._kept, self._named), urgent=True)]

    def _without_volume(self, device: BlockDevice) -> _Part:
        outlook = "The volume no longer exists, so Nova can neither connect nor detach it."
        if swap := advice.failed_swap(self._disk, device, connected=False):
            return _Part(swap.state, outlook, swap.reason)
        if not self._server.offloaded or any(one.root for one in self._devices):
            return _Part("lost_volume", outlook, advice.no_volume(self._devices))
        real = [one for one in self._devices if not one.blank or one is device]
        outlook += " The server cannot be unshelved."
        return _Part(
            "lost_volume",
            outlook,
            "remove the block device mapping",
            DROP,
            [Drop(real, volume_is_gone=True)],
        )

    def _extra_records(self) -> _Part | None:
        extra = [device for device in self._devices if device is not self._kept]
        if blank := [device for device in extra if device.blank]:
            return self._never_attached(blank, extra)
        if not (extra and self._volume.body):
            return None
        outlook = "Nova connects the volume once for each mapping, so a migration or an unshelve can fail."
        if not self._duplicates_may_go:
            return _Part("duplicate_record", outlook, advice.duplicates(self._server, self._devices, extra))
        remedy = "remove the duplicate block device mapping"
        return _Part("duplicate_record", outlook, remedy, DROP, [Drop(extra)])

    @property
    def _duplicates_may_go(self) -> bool:
        return self._server.offloaded and not any(device.root for device in self._devices)

    def _never_attached(self, blank: list[BlockDevice], extra: list[BlockDevice]) -> _Part | None:
        outlook = (
            f"The attach of block device mapping {blank[-1].id} never finished, so Nova refuses to attach or detach "
            f"the volume. {_FLOOR}"
        )
        young = any(device.changed and now() - device.changed < ABANDONED_AFTER for device in blank)
        if any(device.root for device in blank) or not self._server.launched:
            return None if young else _Part("never_attached", outlook, advice.FAILED_BUILD)
        going = extra if self._duplicates_may_go and self._volume.body else blank
        # Delete the reservation first. Without a mapping, the reservation would look like a disk that is in use.
        reserved = [] if self._kept else self._volume.own
        return _Part(
            "never_attached",
            outlook,
            "mark the block device mapping as deleted",
            DROP,
            [*map(Release, reserved), Drop(going)],
            Reason(Code.BUSY, _FLOOR) if young else self._cinder_busy() if reserved else None,
        )

    def _extra_attachments(self) -> _Part | None:
        staying = self._devices if not self._duplicates_may_go else []
        named = {device.attachment_id for device in staying if device is not self._kept}
        extra = [one for one in self._volume.own if one != self._in_use and one.id not in named]
        if not extra or (self._devices and not self._kept):
            return None
        spare = [one for one in extra if one.reserved]
        if not (spare and self._kept and (self._kept.connected or self._server.offloaded)):
            outlook = (
                "In Nova 28 and later, the next reboot deletes that attachment. If the guest uses the attachment, the "
                "guest loses a disk."
            )
            swap = None if self._devices else advice.swap_target(self._disk, extra)
            return _Part("no_record", outlook, swap or advice.no_record(self._server, extra), urgent=bool(swap))
        return _Part(
            "spare_attachment",
            "The extra attachment is only a reservation. It keeps the volume reserved after a detach.",
            "delete the extra attachment",
            RELEASE,
            list(map(Release, spare)),
            self._cinder_busy(),
        )

    def _cinder_busy(self) -> Reason | None:
        """Return a reason to wait if Cinder is busy with the volume, or the volume has an error.

        Each of our writes sets the volume's status, which would hide an error or disturb a backup or a migration.
        """
        body = self._volume.body
        if not body or (body["status"] in _AT_REST and not is_migrating(body)):
            return None
        state = body["status"] if body["status"] not in _AT_REST else "migrating"
        return Reason(
            Code.VOLUME_STATE,
            f"The volume's state is {state}. A repair would overwrite the volume's status, so nothing is changed yet. "
            "Run again once the volume is available, reserved or in-use.",
        )

    def _facts(self, kind: str, evidence: str, state: str) -> Facts:
        body = self._volume.body
        of_records = [device.changed for device in self._devices if device.changed]
        of_volume = [last_change(body)] if body else []
        # An interrupted repair has changed these dates itself. The next run must not wait for them to be old enough.
        resumed = state == "lost_attachment" and self._in_use
        by_state = {"never_attached": of_records, "spare_attachment": of_volume}
        dates = [] if resumed else by_state.get(state, [*of_records, *of_volume])
        details = {"volume_id": self._volume.id, "attachment_ids": [one.id for one in self._volume.own], "state": state}
        lost = bool(self._kept and (not self._named or self._in_use != self._named))
        name = body["name"] if body else None
        return Facts(
            kind,
            evidence,
            max(dates, default=ANY_AGE),
            None,
            details,
            name,
            urgent=bool(lost and self._server.launched),
        )
