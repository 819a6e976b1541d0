"""Releases volumes that Cinder still has attached to, or reserved for, a deleted server.

Only Cinder's list of attachments shows these volumes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from ..._base.options import Option
from ..._base.reasons import Code, Reason, needs_person
from ..._base.times import parse_date
from ..._base.values import as_uuid
from ..._cloud.attachments import Attachment, backend_down
from ..._cloud.cinder import OWNER, attachment_command
from ..._cloud.shapes import Volume
from ..._engine.fix import Stage, remote_fix
from ..._engine.named_hosts import foreign_host, guest_on
from ..._engine.nova_sweep import Context, ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Facts, Removal, Report, Verdict
from ..._nova.census import DEAD, Instance
from ..._nova.exclusions import EXCLUSIONS, Protection
from ..._nova.history import ServerAction, actions_of, rows_of
from ..._nova.revived import revived_among
from .shared import other_user

_RELEASE = Action(
    "release_volume", destroys=False, undo_note="The attachment was deleted. The volume and its data still exist."
)
_DELETE = Action("delete_volume", destroys=True, undo_note="The volume and its data were deleted permanently.")
_DELETE_VOLUMES = Option(
    "delete_volumes",
    "bool",
    False,
    role="After a volume is released, also delete it if it was set to be deleted together with its server.",
    safer=min,
    milder={_DELETE.name: _RELEASE.name},
)
_BUSY = Reason(
    Code.BUSY, "Cinder is busy with the volume, so the volume is not released yet. Run again when Cinder has finished."
)
# Deleting an attachment resets the volume's status. In any other status, that reset would hide an error, or disturb a
# backup or a migration.
_AT_REST = ("available", "reserved", "attaching", "detaching", "in-use", "error_attaching", "error_detaching")
_DELETES = ("delete", "forceDelete")
# Nova records no action when it deletes a server that never had a host.
_UNRECORDED_DELETE = timedelta(minutes=1)
# This margin allows for a slow delete, and for the difference between Cinder's clock and Nova's clock.
_AFTERMATH = timedelta(minutes=10)


def went_with_server(removed: datetime | None, deleted: datetime | None, actions: Sequence[ServerAction]) -> bool:
    """Return whether a block device mapping was removed by its server's delete, and not by a detach."""
    if not removed:
        return True
    if any(a.name == "detach_volume" and a.requested <= removed <= (a.ended or removed) for a in actions):
        return False
    requests = [action.requested for action in actions if action.name in _DELETES]
    return removed >= max(requests) if requests else bool(deleted and removed >= deleted - _UNRECORDED_DELETE)


def _last_change(volume: Volume) -> datetime:
    return parse_date(volume["updated_at"] or volume["created_at"], "Cinder's date")


class VolumeCleanup(ServerSweep):
    step = Step(
        "volumes",
        module="nova_shelved_volume_cleanup",
        title="Release the volumes of deleted servers",
        actions=(_RELEASE, _DELETE),
        kinds=("leaked_attachment",),
        cloud=True,
        lists=("attachments",),
        options=(_DELETE_VOLUMES, *EXCLUSIONS),
    )
    needs_history = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._delete: bool = self.options["delete_volumes"]
        self._protection = Protection(self.deployment, self.options, _DELETE_VOLUMES)
        self._suspects: dict[str, Instance] = {}
        self._meant_to_go: dict[Candidate, datetime | None] = {}  # the value is when the mapping was removed

    def find(self) -> list[Candidate]:
        if not self.services.has_cinder:
            self.warnings.append(
                "The service catalog has no block storage service in this region, and no live server has a volume. "
                "So no volumes are checked. If this region has no Cinder, you need not do anything."
            )
        listed = self.services.attachments()
        found = list(self.not_alive(Candidate(one.server, one.id) for one in listed if one.server))
        ids, users = {candidate.resource for candidate in found}, Counter(one.volume_id for one in listed)
        self.notes["volume_of"] = volume_of = {one.id: one.volume_id for one in listed if one.id in ids}
        self.notes["attachments_of"] = {volume: users[volume] for volume in volume_of.values()}
        return found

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
        listed = list(self.cloud.cinder.attachments(volume_id=self.notes["volume_of"][candidate.resource]))
        found = next((one for one in listed if one["id"] == candidate.resource), None)
        volume = found and as_uuid(found["instance"]) == instance.uuid and self.cloud.cinder.volume(found["volume_id"])
        if not (found and volume):
            return None
        own, others = Attachment.of(found, volume), [Attachment.of(one, volume) for one in listed if one is not found]
        facts = Facts(
            "leaked_attachment",
            f"Volume {volume['id']} is {volume['status']}, and is still attached to this {instance.state} server.",
            since=_last_change(volume),
            project_id=volume.get(OWNER),
            details={"volume_id": volume["id"], "volume_name": volume["name"], "size_gb": volume["size"]},
            volume=volume["name"],
            hosts=[own.host],
        )
        recorded = self._live_records(volume["id"])
        if danger := self._danger(instance, volume, own, others, recorded):
            return Report(facts, needs_person(danger), about_live=False)
        kept = self._why_kept(candidate, instance, volume, bool(others or recorded)) if self._delete else None
        delete, evidence = self._delete and not kept, facts.evidence
        if self._delete:
            evidence += (
                f" The volume is not deleted, because {kept}."
                if kept
                else " The server's block device mapping says to delete the volume on termination."
            )
        at_rest = volume["status"] in _AT_REST and volume.get("migration_status") in (None, "success", "error")
        attachment = {name: found[name] for name in ("id", "status", "instance", "volume_id")}
        release = partial(self.cloud.cinder.delete_attachment, attachment)
        # Cinder refuses to delete the volume if another server has reserved it in the meantime.
        destroy = partial(self.cloud.cinder.delete_volume, volume["id"])
        stages = [Stage(destroy, "The volume is released, but Cinder will not delete it.")] if delete else []
        return Removal(
            facts._replace(evidence=evidence),
            _DELETE if delete else _RELEASE,
            remote_fix({"attachment": attachment}, release, *stages),
            self.gone_from_api(instance),
            obstacle=(self._in_use(instance, own) if at_rest else _BUSY)
            or (backend_down(self.cloud.cinder, volume) if own.connected or delete else None),
            counted=True,
            needed_by_guest=own.connected,
            proven=False,
        )

    def _danger(
        self, instance: Instance, volume: Volume, own: Attachment, others: list[Attachment], recorded: dict[str, str]
    ) -> str | None:
        """Return why the operator must decide about this attachment, or None if releasing it is safe."""
        if foreign := foreign_host(self.context, instance, [own.host] if own.connected else []):
            return (
                f"{foreign} If you know that the server no longer exists, run: {attachment_command('delete', own.id)}"
            )
        if volume["status"].startswith("error") and volume["status"] not in _AT_REST:
            return (
                "The volume has an error status. It is not released, because that would make a volume that has failed "
                "look available. Check the volume on the storage backend. If the volume is healthy, the next run will "
                f"release it after you run: openstack volume set --state in-use {volume['id']}"
            )
        hosted = {server: host for server, host in recorded.items() if host}
        if user := other_user(own, self._maybe_alive(others), hosted, multiattach=bool(volume.get("multiattach"))):
            return (
                f"The volume is not released, because {user} uses this volume too, perhaps over the same connection. A "
                "release could disconnect the disk from a running guest. Once that other user is detached from the "
                "volume, the next run will delete this attachment."
            )
        return None

    def _maybe_alive(self, attachments: list[Attachment]) -> list[Attachment]:
        suspects = [self._suspects[one.server] for one in attachments if one.server in self._suspects]
        instances = self.census.retake(suspects) if suspects else {}

        def gone(attachment: Attachment) -> bool:
            instance = instances.get(attachment.server or "")
            if not instance or instance.state not in DEAD or instance.doubt or instance.sighting:
                return False
            return not (self.context.hold_down_hosts and instance.hold) and not self._in_use(instance, attachment)

        return [one for one in attachments if not gone(one)]

    def _in_use(self, instance: Instance, attachment: Attachment) -> Reason | None:
        return guest_on(self.context, instance, [attachment.host] if attachment.connected else [])

    def _why_kept(self, candidate: Candidate, instance: Instance, volume: Volume, shared: bool) -> str | None:
        if protected := self._protection.why(instance.uuid, volume.get(OWNER)):
            return protected
        if candidate not in self._meant_to_go:
            return "Nova has no record that it should be deleted with this server"
        # Check the first count too: releasing one attachment must not make a shared volume look unshared.
        if shared or self.notes["attachments_of"][volume["id"]] > 1:
            return "something else uses it"
        if volume.get("group_id") or volume.get("consistencygroup_id") or self.cloud.cinder.has_snapshots(volume["id"]):
            return "Cinder will not delete a volume that has snapshots or is in a group"
        # Operators usually fix a stuck volume by resetting its state, which leaves the attachment in place. The
        # volume's owner may then be using the volume again.
        went = self._meant_to_go[candidate] or datetime.min
        if volume["status"] == "available" or _last_change(volume) > went + _AFTERMATH:
            return "it has changed since its server was deleted, so someone may be using it again"
        if volume.get(OWNER) != instance.project_id:
            return "it belongs to a different project than its server did"
        return None

    def _live_records(self, volume_id: str) -> dict[str, str]:
        """Return the live servers whose block device mappings name this volume.

        The value for each server is its host, or an empty string if it has no host.
        """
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
