"""Volumes that Cinder still holds for a dead server. Only Cinder's list can reveal these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from .._base.times import parse_date
from .._base.values import as_uuid
from .._census import DEAD, Instance
from .._cloud import cinder
from .._cloud.service import CloudError, Json
from .._revived import revived_among
from .history import Action, actions_of, rows_of
from .named_hosts import down_host, foreign_host
from .shared_volumes import Attachment, other_user
from .sweep import REPORT, Candidate, Context, PartlyFixedError, Sweep, Verdict, remote_fix

# Deleting an attachment resets the volume's status, which would hide an error, or disturb a backup or a migration.
_AT_REST = ("available", "reserved", "attaching", "detaching", "in-use", "error_attaching", "error_detaching")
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
        self._suspects: dict[str, Instance] = {}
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
        self._suspects = {instance.uuid: instance for _candidate, instance in suspects}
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
        listed = list(self.cloud.cinder.attachments(volume_id=self._volume_of[candidate.resource]))
        found = next((one for one in listed if one["id"] == candidate.resource), None)
        volume = found and as_uuid(found["instance"]) == instance.uuid and self.cloud.cinder.volume(found["volume_id"])
        if not (found and volume):
            return None
        own, others = Attachment.of(found, volume), [Attachment.of(one, volume) for one in listed if one is not found]
        verdict = Verdict(
            self.kind,
            REPORT,
            f"Volume {volume['id']} is {volume['status']} for a server whose state is {instance.state}.",
            since=_last_change(volume),
            project_id=volume.get(_OWNER),
            needed_by_guest=own.connected,
            details={"volume_id": volume["id"], "volume_name": volume["name"], "size_gb": volume["size"]},
        )
        recorded = self._live_records(volume["id"])
        if danger := self._danger(instance, volume, own, others, recorded):
            return verdict._replace(obstacle=danger)
        kept = self._why_kept(candidate, instance, volume, bool(others or recorded)) if self._delete else None
        delete, evidence = self._delete and not kept, verdict.evidence
        if self._delete:
            evidence += (
                f" The volume is kept: {kept}." if kept else " The server's record says to delete it on termination."
            )
        at_rest = volume["status"] in _AT_REST and volume.get("migration_status") in (None, "success", "error")
        busy = None if at_rest else "Cinder is busy with the volume. Run again when it has finished."
        attachment = {name: found[name] for name in ("id", "status", "instance", "volume_id")}
        return verdict._replace(
            action="delete_volume" if delete else "release_volume",
            evidence=evidence,
            fix=remote_fix({"attachment": attachment}, partial(self._release, attachment, delete)),
            obstacle=busy or self._down(instance, own),
        )

    def _danger(
        self, instance: Instance, volume: Json, own: Attachment, others: list[Attachment], recorded: dict[str, str]
    ) -> str | None:
        """Why only a person can decide."""
        if foreign := foreign_host(self.context, instance, [own.host] if own.connected else []):
            return f"{foreign} If you know that it is gone, run: openstack volume attachment delete {own.id}"
        if volume["status"].startswith("error") and volume["status"] not in _AT_REST:
            return (
                "Releasing it would make a volume that has failed look available. Check it on the storage backend. "
                f"If it is sound, the next run releases it after: openstack volume set --state in-use {volume['id']}"
            )
        hosted = {server: host for server, host in recorded.items() if host}
        if user := other_user(own, self._maybe_alive(others), hosted, multiattach=bool(volume.get("multiattach"))):
            return (
                f"Releasing it could take the disk from a guest that runs: {user} uses this volume too, perhaps over "
                "the same connection. Once that one is detached from the volume, the next run releases this."
            )
        return None

    def _maybe_alive(self, attachments: list[Attachment]) -> list[Attachment]:
        suspects = [self._suspects[one.server] for one in attachments if one.server in self._suspects]
        instances = self.census.retake(suspects) if suspects else {}

        def gone(attachment: Attachment) -> bool:
            instance = instances.get(attachment.server or "")
            if not instance or instance.state not in DEAD or instance.doubt:
                return False
            return not (self.context.hold_down_hosts and instance.hold) and not self._down(instance, attachment)

        return [one for one in attachments if not gone(one)]

    def _down(self, instance: Instance, attachment: Attachment) -> str | None:
        return down_host(self.context, instance, [attachment.host] if attachment.connected else [])

    def _why_kept(self, candidate: Candidate, instance: Instance, volume: Json, shared: bool) -> str | None:
        if candidate not in self._meant_to_go:
            return "Nova has no record that it was to go with this server"
        # Check the first count too: releasing one attachment must not make a shared volume look unshared.
        if shared or self._attachments_of[volume["id"]] > 1:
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

    def _live_records(self, volume_id: str) -> dict[str, str]:
        """The live servers whose block device records name this volume, each with its host or an empty one."""
        servers: dict[str, str] = {}
        for cell in self.deployment.cells:
            owner = cell.schema.as_in("instances", "uuid", "b.instance_uuid")
            records = cell.db.rows(
                "SELECT LOWER(i.uuid), i.host, b.deleted FROM block_device_mapping b "
                f"JOIN instances i ON i.uuid = {owner} WHERE b.volume_id = %s AND NOT COALESCE(i.deleted, 0)",
                [volume_id],
            )
            revived = revived_among(cell, (uuid for uuid, _host, marked in records if marked))
            servers.update((uuid, host or "") for uuid, host, marked in records if uuid in revived or not marked)
        return servers

    def _release(self, attachment: Json, delete: bool) -> None:
        self.cloud.cinder.delete_attachment(attachment)
        if delete:
            try:
                # Cinder refuses this once another server has reserved the volume.
                self.cloud.cinder.delete_volume(attachment["volume_id"])
            except CloudError as error:
                raise PartlyFixedError(f"The volume is released, but Cinder will not delete it. {error}") from None
