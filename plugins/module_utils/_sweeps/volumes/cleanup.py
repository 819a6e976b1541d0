"""Releases volumes that Cinder still has attached to, or reserved for, a deleted server.

Only Cinder's list of attachments shows these volumes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial

from ..._base.options import Option
from ..._base.reasons import Reason
from ..._base.values import as_uuid
from ..._cloud.attachments import Attachment
from ..._cloud.cinder import OWNER
from ..._db.deployment import Cell
from ..._engine.fix import Stage, remote_fix
from ..._engine.named_hosts import foreign_host, guest_on
from ..._engine.nova_sweep import WORKERS, Context, ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Report, Verdict
from ..._nova.activity import DELETES
from ..._nova.exclusions import EXCLUSIONS
from ..._nova.history import actions_of, rows_of
from ..._nova.instance import Instance
from ..._nova.revived import revived_among
from . import leaks
from .leaks import DELETE_VOLUME, RELEASE_VOLUME, DeleteFacts, LeakedVolume, went_with_server

_DELETE_VOLUMES = Option(
    "delete_volumes",
    "bool",
    False,
    role="After a volume is released, also delete it if it was set to be deleted together with its server.",
    safer=min,
    milder={DELETE_VOLUME.name: RELEASE_VOLUME.name},
)


class VolumeCleanup(ServerSweep):
    step = Step(
        "volumes",
        module="nova_shelved_volume_cleanup",
        title="Release the volumes of deleted servers",
        actions=(RELEASE_VOLUME, DELETE_VOLUME),
        kinds=("leaked_attachment",),
        cloud=True,
        lists=("attachments",),
        options=(_DELETE_VOLUMES, *EXCLUSIONS, WORKERS),
        destroy_switch=_DELETE_VOLUMES,
    )
    needs_history = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._delete: bool = self.options["delete_volumes"]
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
        self.notes["longest_page"] = self.cloud.cinder.longest_page
        return found

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        self.cloud.cinder.longest_page = max(self.cloud.cinder.longest_page, self.notes["longest_page"])
        self._suspects = {instance.uuid: instance for _candidate, instance in suspects}
        instances = [
            instance
            for _candidate, instance in suspects
            if self._delete and instance.row and instance.row.cell.schema.has("block_device_mapping", "attachment_id")
        ]
        records = rows_of(instances, "block_device_mapping", "attachment_id, delete_on_termination, deleted_at")
        actions = actions_of(instances, (*DELETES, "detach_volume"))
        for instance in instances:
            for attachment_id, asked, removed in records[instance.uuid]:
                if asked and went_with_server(removed, instance.deleted_at, actions[instance.uuid]):
                    self._meant_to_go[Candidate(instance.uuid, attachment_id)] = removed or instance.deleted_at

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        if not (leak := self._read(candidate, instance)):
            return None
        if isinstance(found := leaks.decide(leak), Report):
            return found
        cinder, attachment = self.cloud.cinder, leak.own.shown()
        # Cinder refuses to delete the volume if another server has reserved it in the meantime.
        destroy = Stage(
            partial(cinder.delete_volume, leak.own.volume_id), "The volume is released, but Cinder will not delete it."
        )
        stages = [destroy] if found.action is DELETE_VOLUME else []
        fix = remote_fix({"attachment": attachment}, partial(cinder.delete_attachment, attachment), *stages)
        return self.removal(found, instance, fix, [leak.own.volume_id], needed_by_guest=leak.own.connected)

    def _read(self, candidate: Candidate, instance: Instance) -> LeakedVolume | None:
        cinder, volume_id = self.cloud.cinder, self.notes["volume_of"][candidate.resource]
        listed = list(cinder.attachments(volume_id=volume_id))
        found = next((one for one in listed if one["id"] == candidate.resource), None)
        volume = found and as_uuid(found["instance"]) == instance.uuid and cinder.volume(volume_id)
        if not (found and volume):
            return None
        own, others = Attachment.of(found, volume), [Attachment.of(one, volume) for one in listed if one is not found]
        meant_to_go = candidate in self._meant_to_go
        deleting = DeleteFacts(
            self.protection.why(instance.uuid, volume.get(OWNER)),
            meant_to_go,
            self._meant_to_go.get(candidate),
            self.notes["attachments_of"][volume_id],
            has_snapshots=meant_to_go and cinder.has_snapshots(volume_id),
        )
        return LeakedVolume(
            instance,
            volume,
            own,
            others,
            self._maybe_alive(others),
            self._live_records(volume_id),
            foreign_host(self.context, instance, [own.host] if own.connected else []),
            self._in_use(instance, own),
            cinder.backend_down(volume) if own.connected or meant_to_go else None,
            deleting if self._delete else None,
        )

    def _maybe_alive(self, attachments: list[Attachment]) -> list[Attachment]:
        suspects = [self._suspects[one.server] for one in attachments if one.server in self._suspects]
        instances = self.census.retake(suspects) if suspects else {}

        def gone(attachment: Attachment) -> bool:
            instance = instances.get(attachment.server or "")
            guest = self._in_use(instance, attachment) if instance else None
            return leaks.is_gone(instance, guest, hold_down_hosts=self.context.hold_down_hosts)

        return [one for one in attachments if not gone(one)]

    def _in_use(self, instance: Instance, attachment: Attachment) -> Reason | None:
        return guest_on(self.context, instance, [attachment.host] if attachment.connected else [])

    def _live_records(self, volume_id: str) -> dict[str, str]:
        """Return the live servers whose block device mappings name this volume.

        The value for each server is its host, or an empty string if it has no host.
        """

        def of(cell: Cell) -> Iterator[tuple[str, str]]:
            owner = cell.schema.as_in("instances", "uuid", "b.instance_uuid")
            records = cell.db.rows(
                "SELECT LOWER(i.uuid), i.host, b.deleted FROM block_device_mapping b "
                f"JOIN instances i ON i.uuid = {owner} WHERE b.volume_id = %s AND NOT COALESCE(i.deleted, 0)",
                [volume_id],
            )
            revived = revived_among(cell, (uuid for uuid, _host, marked in records if marked))
            return ((uuid, host or "") for uuid, host, marked in records if uuid in revived or not marked)

        return dict(self.deployment.gather(of))
