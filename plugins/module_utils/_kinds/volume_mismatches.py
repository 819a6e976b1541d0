"""Live servers whose block device records disagree with Cinder. Reported, never changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from .._base.times import now, parse_date
from .._base.values import as_uuid
from .._census import LIVE, Instance
from .._db.deployment import Cell
from .._db.session import Row
from .._engine.kind import Step
from .._engine.scope import VOLUME
from .._engine.servers import ServerKind
from .._engine.subject import Candidate
from .._engine.verdict import ANY_AGE, REPORT, Report, Verdict, report, with_names
from .._evidence.history import ABANDONED_AFTER, busy_with, mid_resize

_RECORDS = "block_device_mapping"
_ADVICE = {
    "missing_attachment": (
        "Do not reboot the server: from Nova 28 on, a reboot drops this record and with it the disk. If the guest "
        "uses this volume, a migration connects it again, and so does nova-manage volume_attachment refresh on the "
        "stopped server. If a swap of this volume failed, first check which volume the guest uses."
    ),
    "missing_block_device": (
        "The guest may be using this attachment, so do not delete it. From Nova 28 on, a reboot deletes it too. "
        "First see which disks the guest has, with virsh domblklist on its host."
    ),
}


class _Record(NamedTuple):
    id: int
    attachment_id: str | None
    connected: bool
    root: bool
    changed: datetime | None


def disagreement(recorded: Collection[str | None], attached: Collection[str]) -> tuple[str, str] | None:
    """For one server and volume, from the attachment ids on each side. Records from before Queens have no id."""
    if not attached:
        return ("missing_attachment", "Nova has a block device record, and Cinder no attachment") if recorded else None
    if not recorded:
        return "missing_block_device", "Cinder has an attachment, and Nova no block device record"
    if set(recorded) - {None} - set(attached):
        return "missing_attachment", "Nova's block device record names an attachment that Cinder does not have"
    if len(attached) > len(recorded):
        return "missing_block_device", "Cinder has an attachment beside the one in Nova's block device record"
    if None in recorded and len(recorded) > len(attached):
        return "missing_attachment", "Nova has more block device records than Cinder has attachments"
    return None


class VolumeMismatches(ServerKind):
    step = Step(
        "volume_mismatches",
        order=60,
        module="nova_volume_mismatch_info",
        title="Compare live servers' volumes with Cinder",
        actions=(REPORT,),
        cloud=True,
        lists=("attachments",),
        part_of="volumes",
    )
    name = "missing_attachment"

    def find(self) -> Iterator[Candidate]:
        if not self.services.has_cinder:
            return
        recorded, attached = defaultdict(list), defaultdict(set)
        for cell in self.deployment.cells:
            for _id, uuid, volume_id, attachment_id in self._records_in(cell):
                recorded[Candidate(uuid.lower(), volume_id)].append(attachment_id)
        for attachment in self.services.attachments():
            if attachment.server:
                attached[Candidate(attachment.server, attachment.volume_id)].add(attachment.id)
        yield from (pair for pair in sorted({*recorded, *attached}) if disagreement(recorded[pair], attached[pair]))

    def _records_in(self, cell: Cell) -> Iterable[Row]:
        owner = cell.schema.as_in("instances", "uuid", "instance_uuid")
        live = f"EXISTS (SELECT 1 FROM instances i WHERE i.uuid = {owner} AND i.deleted = 0)"
        in_use = f"deleted = 0 AND volume_id IS NOT NULL AND {live}"
        columns = f"instance_uuid, volume_id, {_attachment_id(cell)}"
        if not self.reach:
            return (row for page in cell.db.pages(columns, _RECORDS, in_use) for row in page)
        volumes = {one.volume_id for one in self.services.attachments()}
        volumes.update([self.reach.scope.id] if self.reach.scope.type == VOLUME else ())
        select = f"SELECT id, {columns} FROM {_RECORDS} WHERE {in_use} AND"
        by_server = cell.db.rows_for(f"{select} instance_uuid IN %s", self.reach.servers)
        return {*by_server, *cell.db.rows_for(f"{select} volume_id IN %s", volumes)}

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        if instance.state != LIVE or not instance.row:
            return None
        cell = instance.row.cell
        rows = cell.db.rows(
            f"SELECT id, {_attachment_id(cell)}, COALESCE(connection_info, '') NOT IN ('', 'null', '{{}}'), "
            f"boot_index <=> 0, COALESCE(updated_at, created_at) FROM {_RECORDS} "
            "WHERE instance_uuid = %s AND volume_id = %s AND deleted = 0 ORDER BY id",
            candidate,
        )
        records = [_Record(*row) for row in rows]
        attachments = self.cloud.cinder.attachments(volume_id=candidate.resource)
        attached = {attachment["id"] for attachment in attachments if as_uuid(attachment["instance"]) == instance.uuid}
        found = disagreement([record.attachment_id for record in records], attached)
        if not found or mid_resize(instance) or busy_with(instance, ("attach_volume", "detach_volume", "swap_volume")):
            return None
        kind, evidence = found[0], f"For volume {candidate.resource}, {found[1]}."
        details = {"volume_id": candidate.resource, "attachment_ids": sorted(attached)}
        unmatched = [record for record in records if record.attachment_id not in attached]
        blank = [record for record in unmatched if not record.connected]
        volume = self.cloud.cinder.volume(candidate.resource)
        name = volume["name"] if volume else None
        if blank and len(records) > len(attached) and not any(record.attachment_id for record in unmatched):
            return with_names(_never_attached(kind, evidence, blank[-1], details), volume=name)
        dates = [record.changed for record in records if record.changed]
        if volume:
            dates.append(parse_date(volume["updated_at"] or volume["created_at"], "Cinder's date"))
        advice = _ADVICE[kind] if volume or not records else _no_volume(records)
        return with_names(report(kind, evidence, advice, max(dates, default=ANY_AGE), **details), volume=name)


def _never_attached(kind: str, evidence: str, record: _Record, details: dict[str, Any]) -> Report | None:
    """An attach that is under way looks just the same, and has no task state and at first no action."""
    if record.changed and now() - record.changed < ABANDONED_AFTER:
        return None
    advice = f"Nova refuses both to attach and to detach this volume. To cure that, {_remove([record])}"
    return report(
        kind,
        f"{evidence} Record {record.id} was never attached. Such a record is reported only once it is an hour old.",
        "It is the root disk, so the build failed. Delete the server and boot it again." if record.root else advice,
        record.changed or ANY_AGE,
        **details,
    )


def _no_volume(records: list[_Record]) -> str:
    gone = "The volume no longer exists, so Nova can neither connect nor detach it."
    if any(record.root for record in records):
        return f"{gone} It was the root disk. Save what you can from the guest, then delete the server."
    return f"{gone} Stop the server, so that the guest lets go of the disk. Then {_remove(records)}"


def _remove(records: list[_Record]) -> str:
    update = f"UPDATE {_RECORDS} SET deleted = id, deleted_at = UTC_TIMESTAMP()"
    return f"run in the cell's database: {update} WHERE id IN ({', '.join(str(record.id) for record in records)})"


def _attachment_id(cell: Cell) -> str:
    return cell.schema.column_or(_RECORDS, "attachment_id", "NULL")
