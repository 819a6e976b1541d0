"""Volumes that Cinder still holds for a dead server. Only Cinder's list can reveal these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from .._base.times import parse_date
from .._base.values import as_uuid
from .._census import Instance
from .._cloud import cinder
from .._cloud.service import CloudError, Json
from .history import Action, actions_of, rows_of
from .sweep import Candidate, Context, PartlyFixedError, Sweep, Verdict, remote_fix

# Deleting an attachment resets the volume's status, which would disturb a backup, a migration or an upload.
_AT_REST = ("available", "reserved", "attaching", "detaching", "in-use", "error", "error_attaching", "error_detaching")
_OWNER = "os-vol-tenant-attr:tenant_id"
_DELETES = ("delete", "forceDelete")
# Nova records no action when it deletes a server that never had a host.
_UNRECORDED_DELETE = timedelta(minutes=1)
# For a slow delete, and for the difference between Cinder's clock and Nova's.
_AFTERMATH = timedelta(minutes=10)


def went_with_server(removed: datetime | None, deleted: datetime | None, actions: Sequence[Action]) -> bool:
    """Whether a block device record was removed by its server's delete, and not by a detach."""
    if not removed:
        return True
    if any(a.name == "detach_volume" and a.requested <= removed <= (a.ended or removed) for a in actions):
        return False
    requests = [action.requested for action in actions if action.name in _DELETES]
    return removed >= max(requests) if requests else bool(deleted and removed >= deleted - _UNRECORDED_DELETE)


def _last_change(volume: Json) -> datetime:
    return parse_date(volume["updated_at"] or volume["created_at"], "Cinder's date")


class VolumeCleanup(Sweep):
    kind = "leaked_attachment"
    actions = ("release_volume", "delete_volume")
    needs_history = True

    def __init__(self, context: Context, delete_volumes: bool) -> None:
        super().__init__(context)
        self._delete = delete_volumes
        self._attachments_of: Counter[str] = Counter()
        self._volume_of: dict[str, str] = {}
        self._meant_to_go: dict[Candidate, datetime | None] = {}  # and when

    def find(self) -> Iterator[Candidate]:
        if not self.cloud.service_types & cinder.SERVICE_TYPES:
            self.warnings.append("The cloud's catalog has no block storage service, so there are no volumes to check.")
            return
        attachments = {attachment["id"]: attachment for attachment in self.cloud.cinder.attachments()}
        self._volume_of = {id_: attachment["volume_id"] for id_, attachment in attachments.items()}
        self._attachments_of.update(self._volume_of.values())
        # Glance's attachments have no instance.
        yield from self.not_alive(
            Candidate(uuid, id_) for id_, attachment in attachments.items() if (uuid := as_uuid(attachment["instance"]))
        )

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        instances = [
            instance
            for _candidate, instance in suspects
            if self._delete and instance.row and instance.row.cell.schema.has("block_device_mapping", "attachment_id")
        ]
        records = rows_of(instances, "block_device_mapping", "attachment_id, delete_on_termination, deleted_at")
        actions = actions_of(instances, (*_DELETES, "detach_volume"))
        for instance in instances:
            for attachment_id, asked, removed in records[instance.uuid]:
                if asked and went_with_server(removed, instance.deleted_at, actions[instance.uuid]):
                    self._meant_to_go[Candidate(instance.uuid, attachment_id)] = removed or instance.deleted_at

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        attachment = self.cloud.cinder.attachment(candidate.resource, self._volume_of[candidate.resource])
        if not attachment or as_uuid(attachment["instance"]) != instance.uuid:
            return None
        volume = self.cloud.cinder.volume(attachment["volume_id"])
        if not volume:
            return None
        evidence = f"Volume {volume['id']} is {volume['status']} for a server whose state is {instance.state}."
        kept = self._why_kept(candidate, instance, volume) if self._delete else None
        delete = self._delete and not kept
        if self._delete:
            evidence += (
                f" The volume is kept: {kept}." if kept else " The server's record says to delete it on termination."
            )
        at_rest = volume["status"] in _AT_REST and volume.get("migration_status") in (None, "success", "error")
        return Verdict(
            self.kind,
            "delete_volume" if delete else "release_volume",
            evidence,
            remote_fix({"attachment": attachment}, partial(self._release, attachment, delete)),
            since=_last_change(volume),
            project_id=volume.get(_OWNER),
            obstacle=None if at_rest else "Cinder is busy with the volume. Run again when it has finished.",
            needed_by_guest=attachment["status"] != "reserved",
            details={"volume_id": volume["id"], "volume_name": volume["name"], "size_gb": volume["size"]},
        )

    def _why_kept(self, candidate: Candidate, instance: Instance, volume: Json) -> str | None:
        if candidate not in self._meant_to_go:
            return "Nova has no record that it was to go with this server"
        # The count from the start too, or the last of two dead servers would delete what the first was to keep.
        others = any(
            other["id"] != candidate.resource for other in self.cloud.cinder.attachments(volume_id=volume["id"])
        )
        if others or self._attachments_of[volume["id"]] > 1 or self._named_by_live_server(volume["id"]):
            return "something else uses it"
        if volume.get("group_id") or volume.get("consistencygroup_id") or self.cloud.cinder.has_snapshots(volume["id"]):
            return "Cinder will not delete a volume that has snapshots or is in a group"
        # The usual cure for a stuck volume resets its state and leaves the attachment. Its owner may then use it.
        went = self._meant_to_go[candidate] or datetime.min
        if volume["status"] == "available" or _last_change(volume) > went + _AFTERMATH:
            return "it has changed since its server went, so someone may have taken it back"
        if volume.get(_OWNER) != instance.project_id:
            return "it belongs to another project than its server did"
        return None

    def _named_by_live_server(self, volume_id: str) -> bool:
        return any(
            cell.db.rows(
                "SELECT 1 FROM block_device_mapping b JOIN instances i ON i.uuid = b.instance_uuid "
                "WHERE b.volume_id = %s AND b.deleted = 0 AND i.deleted = 0",
                [volume_id],
            )
            for cell in self.deployment.cells
        )

    def _release(self, attachment: Json, delete: bool) -> bool:
        if not self.cloud.cinder.delete_attachment(attachment["id"]):
            return False
        if delete:
            try:
                # Cinder refuses this once another server has reserved the volume.
                self.cloud.cinder.delete_volume(attachment["volume_id"])
            except CloudError as error:
                raise PartlyFixedError(f"The volume is released, but Cinder will not delete it. {error}") from None
        return True
