"""Finds live servers whose block device mappings disagree with Cinder, for the sweeps that report and repair them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..._base.times import now
from ..._db.deployment import Cell
from ..._db.session import Row
from ..._engine.fix import Stage
from ..._engine.subject import VOLUME
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import REPORT, Report
from ..._nova.activity import ABANDONED_AFTER
from ..live.block_devices import BLOCK_DEVICES, DUPLICATE, LOST, NO_CONNECTION, UNRECORDED, disagreement
from ..live.neighbours import Neighbours
from ..live.rules import ASK_TO_REPAIR, REPAIR_LIVE, Cure
from ..live.server_rows import attachment_column, reboot_drops_attachments
from ..live.sweep import LiveSweep
from . import disk, halfway
from . import writes as disk_writes
from .disk import DROP, REATTACH, RELEASE, RELINK
from .disk_facts import DiskFacts, DiskWrite, OtherUse
from .halfway import ROLL_BACK_DETACH, STUCK_ATTACH, STUCK_DETACH

_KINDS = (LOST, UNRECORDED, DUPLICATE, STUCK_DETACH, STUCK_ATTACH)


class DiskSweep(LiveSweep[Sequence[DiskWrite]]):
    def find(self) -> list[Candidate]:
        return self.services.shared("disks that disagree", lambda: list(self._disagreeing()))

    def _disagreeing(self) -> Iterator[Candidate]:
        if not self.services.has_cinder:
            return
        recorded, attached = defaultdict(list), defaultdict(set)
        on_a_host, suspects = set[Candidate](), set[Candidate]()
        cells = self.deployment.each(lambda cell: (reboot_drops_attachments(cell), list(self._records_in(cell))))
        for needs_ids, records in cells:
            for _id, uuid, volume_id, attachment_id, has_host in records:
                pair = Candidate(uuid.lower(), volume_id.lower())
                recorded[pair].append(attachment_id)
                if has_host:
                    on_a_host.add(pair)
                if has_host and needs_ids and not attachment_id:
                    suspects.add(pair)
        detaching = set(self.cloud.cinder.detaching()) if on_a_host else set()
        for attachment in self.services.attachments():
            if attachment.server:
                pair = Candidate(attachment.server, attachment.volume_id)
                attached[pair].add(attachment.id)
                if (attachment.reserved or attachment.volume_id in detaching) and pair in on_a_host:
                    suspects.add(pair)
        for pair in sorted({*recorded, *attached}):
            if pair in suspects or len(recorded[pair]) > 1 or disagreement(recorded[pair], attached[pair]):
                yield pair

    def _records_in(self, cell: Cell) -> Iterable[Row]:
        owner = f"FROM instances i WHERE i.uuid = {cell.schema.as_in('instances', 'uuid', 'instance_uuid')}"
        in_use = f"deleted = 0 AND volume_id IS NOT NULL AND EXISTS (SELECT 1 {owner} AND i.deleted = 0)"
        attachment = attachment_column(cell)
        # A new mapping with an attachment id but no connection details belongs to an attach that is still in progress.
        old = f"COALESCE(updated_at, created_at) <= '{(now() - ABANDONED_AFTER).isoformat(' ', 'seconds')}'"
        settled = f"({attachment} IS NULL OR COALESCE(connection_info, '') NOT IN {NO_CONNECTION} OR {old})"
        columns = f"instance_uuid, volume_id, {attachment}, {settled} AND EXISTS (SELECT 1 {owner} AND i.host <> '')"
        if not self.reach:
            return (row for page in cell.db.sift(columns, BLOCK_DEVICES, in_use) for row in page)
        volumes = {one.volume_id for one in self.services.attachments()}
        volumes.update([self.reach.subject.id] if self.reach.subject.type == VOLUME else ())
        select = f"SELECT id, {columns} FROM {BLOCK_DEVICES} WHERE {in_use} AND"
        by_server = cell.db.rows_for(f"{select} instance_uuid IN %s", self.reach.servers)
        return {*by_server, *cell.db.rows_for(f"{select} volume_id IN %s", volumes)}

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure[Sequence[DiskWrite]] | Report | None:
        server, volume_id = near.server, candidate.resource
        swaps = (
            "SELECT MAX(a.start_time) FROM instance_actions a WHERE a.instance_uuid = %s AND a.action = 'swap_volume' "
            "AND NOT EXISTS (SELECT 1 FROM instance_actions_events e WHERE e.action_id = a.id AND e.result = 'Success')"
        )
        facts = DiskFacts(
            server,
            near.volume(volume_id),
            [device for device in near.devices if device.volume_id == volume_id],
            near.unrecorded_volumes,
            server.cell.db.rows(swaps, [server.uuid])[0][0],
            list(self._other_uses(server.uuid, volume_id)),
        )
        return disk.decide(facts) or halfway.decide(facts, near.history)

    def _other_uses(self, uuid: str, volume_id: str) -> Iterator[OtherUse]:
        for cell in self.deployment.cells:
            owner = cell.schema.as_in("instances", "uuid", "b.instance_uuid")
            select = (
                f"SELECT i.uuid, b.deleted = 0 AND i.deleted = 0, b.created_at FROM {BLOCK_DEVICES} b "
                f"JOIN instances i ON i.uuid = {owner} WHERE b.volume_id = %s AND i.uuid <> %s"
            )
            yield from map(OtherUse._make, cell.db.rows(select, [volume_id, uuid]))

    def stages(self, near: Neighbours, writes: Sequence[DiskWrite]) -> Sequence[Stage]:
        return list(disk_writes.stages(near, writes))


class VolumeRepair(DiskSweep):
    step = Step(
        "volume_repair",
        module="nova_volume_repair",
        title="Repair the volumes of live servers",
        actions=(RELINK, REATTACH, DROP, RELEASE, ROLL_BACK_DETACH),
        kinds=_KINDS,
        cloud=True,
        lists=("attachments",),
        options=(REPAIR_LIVE,),
        request=ASK_TO_REPAIR,
        after_repairs=True,
    )


class VolumeMismatches(DiskSweep):
    step = Step(
        "volume_mismatches",
        module="nova_volume_mismatch_info",
        title="Compare the volumes of live servers with Cinder",
        actions=(REPORT,),
        kinds=_KINDS,
        cloud=True,
        lists=("attachments",),
        part_of="volumes",
        after_repairs=True,
    )
