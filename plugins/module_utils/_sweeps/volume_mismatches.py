"""Live servers whose block device records disagree with Cinder. Reported, never changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime

from .._base.times import parse_date
from .._base.values import as_uuid
from .._census import LIVE, Instance
from .._cloud import cinder
from .._db.deployment import Cell
from .history import busy_with
from .sweep import REPORT, Candidate, Sweep, Verdict

_RECORDS = "block_device_mapping"
_IN_USE = (
    "deleted = 0 AND volume_id IS NOT NULL "
    "AND EXISTS (SELECT 1 FROM instances i WHERE i.uuid = instance_uuid AND i.deleted = 0)"
)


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
    return None


class VolumeMismatches(Sweep):
    kind = "missing_attachment"
    actions = (REPORT,)

    def find(self) -> Iterator[Candidate]:
        if not self.cloud.service_types & cinder.SERVICE_TYPES:
            return
        recorded, attached = defaultdict(list), defaultdict(set)
        for cell in self.deployment.cells:
            for page in cell.db.pages(f"instance_uuid, volume_id, {_attachment_id(cell)}", _RECORDS, _IN_USE):
                for _id, uuid, volume_id, attachment_id in page:
                    recorded[Candidate(uuid.lower(), volume_id)].append(attachment_id)
        for attachment in self.cloud.cinder.attachments():
            if uuid := as_uuid(attachment["instance"]):
                attached[Candidate(uuid, attachment["volume_id"])].add(attachment["id"])
        yield from (pair for pair in sorted({*recorded, *attached}) if disagreement(recorded[pair], attached[pair]))

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        if instance.state != LIVE or not instance.row:
            return None
        cell = instance.row.cell
        records = cell.db.rows(
            f"SELECT {_attachment_id(cell)}, COALESCE(updated_at, created_at) FROM {_RECORDS} "
            "WHERE instance_uuid = %s AND volume_id = %s AND deleted = 0",
            candidate,
        )
        attachments = self.cloud.cinder.attachments(volume_id=candidate.resource)
        attached = {attachment["id"] for attachment in attachments if as_uuid(attachment["instance"]) == instance.uuid}
        found = disagreement([record[0] for record in records], attached)
        if not found or busy_with(instance, ("attach_volume", "detach_volume", "swap_volume")):
            return None
        dates: list[datetime] = [record[1] for record in records if record[1]]
        if volume := self.cloud.cinder.volume(candidate.resource):
            dates.append(parse_date(volume["updated_at"] or volume["created_at"], "Cinder's date"))
        return Verdict(
            found[0],
            REPORT,
            f"For volume {candidate.resource}, {found[1]}.",
            since=max(dates, default=None),
            obstacle="The server is alive, so nothing is changed. See nova-manage volume_attachment show and refresh.",
            about_live=True,
            details={"volume_id": candidate.resource, "attachment_ids": sorted(attached)},
        )


def _attachment_id(cell: Cell) -> str:
    return cell.schema.column_or(_RECORDS, "attachment_id", "NULL")
