"""Repairs servers whose rows in the API database disagree with their cell.

It also reports servers whose rows are damaged.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from ..._base.reasons import needs_person
from ..._base.times import now
from ..._base.values import as_uuid
from ..._db import rows
from ..._db.deployment import Cell
from ..._db.session import Record, Row
from ..._engine.fix import Fix, row_fix
from ..._engine.nova_sweep import ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Facts, Removal, Repair, Report, Verdict, no_other_source
from ..._nova.census import BUILDING, DELETED, LIVE, CellRow, Instance
from ..._nova.history import ABANDONED_AFTER
from ..._nova.revived import revived_among, revived_in
from ..._nova.shares import how_to_release, shares_of_deleted
from . import damaged_servers, delete_marks
from .delete_marks import MARK

_MAPPING, _BUILD_REQUEST, _SPEC, _ROWS, _STATE = "mapping", "build_request", "request_spec", "rows", "state"
_REPAIR = Action("repair_mapping", destroys=False, undo_note=None)
_DROP = Action("drop_build_request", destroys=False, undo_note=None)
_SET_MARK = Action("set_queued_for_delete", destroys=False, undo_note=None)
_FAULTS = {
    "missing": "the server has no instance mapping",
    "no_cell": "the server's instance mapping names no cell",
    "wrong_cell": "the server's instance mapping names another cell",
}


class MappingRepair(ServerSweep):
    step = Step(
        "mapping_repair",
        module="nova_instance_mapping_repair",
        title="Repair instance mappings",
        # Repair the mapping first. Until then, Nova's API can show the server only from its build request.
        actions=(_REPAIR, _DROP, _SET_MARK),
        kinds=(
            "broken_mapping",
            "duplicate_server",
            "half_deleted_server",
            "leaked_share",
            "lost_request_spec",
            "revived_server",
            "stale_build_request",
            "stuck_build_request",
            "unfinished_delete",
            "wrong_queued_for_delete",
        ),
        cloud=False,
    )
    batch_sizes: ClassVar[Mapping[Action, int]] = {_SET_MARK: 200}

    def find(self) -> Iterator[Candidate]:
        for cell in self.deployment.cells:
            columns = f"uuid, deleted, vm_state, task_state, {cell.schema.column_or('instances', 'hidden', 'FALSE')}"
            shares = shares_of_deleted(cell, self.reach.servers if self.reach else None)
            yield from (Candidate(uuid, share) for uuid, its_own in shares.items() for share in its_own)
            if self.reach:
                found = cell.db.rows_for(f"SELECT {columns} FROM instances WHERE uuid IN %s", self.reach.servers)
                yield from self._suspects(cell, {row[0].lower(): row[1:] for row in found})
                yield from (Candidate(uuid, _ROWS) for uuid in sorted(revived_among(cell, self.reach.servers)))
                continue
            for page in cell.db.pages(columns, "instances"):
                yield from self._suspects(cell, {uuid: row[2:] for row in page if (uuid := as_uuid(row[1]))})
            yield from (Candidate(uuid, _ROWS) for uuid in sorted(revived_in(cell)))
        if self.reach:
            yield from (Candidate(uuid, _BUILD_REQUEST) for uuid in sorted(self.census.building(self.reach.servers)))
            return
        for page in self.deployment.api.pages("instance_uuid", "build_requests"):
            yield from (Candidate(uuid, _BUILD_REQUEST) for row in page if (uuid := as_uuid(row[1])))

    def _suspects(self, cell: Cell, servers: Mapping[str, Row]) -> Iterator[Candidate]:
        api, mark = self.deployment.api, self.deployment.api_schema.column_or("instance_mappings", MARK, "NULL")
        select = f"SELECT instance_uuid, cell_id, {mark} FROM instance_mappings WHERE instance_uuid IN %s"
        marks = {uuid.lower(): queued for uuid, cell_id, queued in api.rows_for(select, servers) if cell_id == cell.id}
        live = [uuid for uuid, row in servers.items() if not row[0]]
        specs = api.rows_for("SELECT instance_uuid FROM request_specs WHERE instance_uuid IN %s", live)
        yield from (Candidate(uuid, _SPEC) for uuid in sorted(set(live) - {row[0].lower() for row in specs}))
        for uuid, (deleted, vm_state, task_state, hidden) in servers.items():
            if not deleted and (hidden or uuid not in marks):
                yield Candidate(uuid, _MAPPING)
            wanted = delete_marks.wanted(bool(deleted), vm_state, task_state)
            if deleted is None or wanted is None:
                yield Candidate(uuid, _STATE)
            if mark == MARK and uuid in marks and wanted not in (None, marks[uuid]):
                yield Candidate(uuid, MARK)

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        row, resource = instance.row, candidate.resource
        if instance.state == BUILDING and resource == _BUILD_REQUEST:
            return self._stuck(instance)
        if instance.state == DELETED and row:
            return self._mark(instance, row) if resource == MARK else _share(instance.uuid, row, resource)
        if instance.state != LIVE or not row or resource not in (_MAPPING, _BUILD_REQUEST, _SPEC, _ROWS, _STATE, MARK):
            return None
        # The conductor may still be creating these rows. If the build request disappears, the conductor assumes that
        # the server was deleted.
        if row.vm_state == "building" and row.created_at and now() - row.created_at < ABANDONED_AFTER:
            return None
        if resource == _ROWS:
            return damaged_servers.revived(row, instance.uuid)
        if resource == _STATE:
            return damaged_servers.half_deleted(row, instance)
        if resource == _SPEC:
            return damaged_servers.lost_request_spec(self.deployment.api, row, instance.uuid)
        if len(instance.live_cells) > 1 or row.hidden:
            return damaged_servers.twins(row, instance) if resource == _MAPPING else None
        if resource == _BUILD_REQUEST:
            return self._stale(instance, row)
        mend = self._mapping if resource == _MAPPING else self._mark
        return damaged_servers.deleted_by_owner(row, instance) or mend(instance, row)

    def fix(self, judged: Sequence[tuple[Instance, Removal | Repair]]) -> Fix:
        if judged[0][1].action != _SET_MARK:
            return super().fix(judged)
        marks = {
            instance.uuid: (
                instance.mapping and instance.mapping.queued_for_delete,
                bool((verdict.facts.details or {})[MARK]),
            )
            for instance, verdict in judged
        }
        return delete_marks.fix(self.deployment.api, marks)

    def _mark(self, instance: Instance, row: CellRow) -> Verdict | None:
        mapping, wanted = instance.mapping, delete_marks.wanted(row.deleted, row.vm_state, row.task_state)
        if not mapping or mapping.cell is not row.cell or wanted in (None, mapping.queued_for_delete):
            return None
        state = "deleted" if row.deleted else "restorable" if wanted else "alive"
        found = "NULL" if mapping.queued_for_delete is None else int(mapping.queued_for_delete)
        evidence = (
            f"The server is {state}, but {MARK} in its instance mapping is {found}. Nova uses that column to count "
            "quota, so the project's usage may be wrong."
        )
        facts = Facts("wrong_queued_for_delete", evidence, row.created_at, details={MARK: wanted})
        return Repair(facts, _SET_MARK, None, no_other_source, obstacle=None, counted=False)

    def _mapping(self, instance: Instance, row: CellRow) -> Verdict | None:
        fault = _FAULTS.get(instance.mapping_state)
        before = self._api_row("instance_mappings", instance)
        if not fault or (before and before["cell_id"] == row.cell.id):
            return None
        after = {**before, "cell_id": row.cell.id} if before else self._new_mapping(instance, row.cell, row)
        wanted = delete_marks.wanted(False, row.vm_state, row.task_state)
        if MARK in after and wanted is not None:
            after[MARK] = int(wanted)
        evidence = (
            f"Only cell {row.cell.label} has this live server, but {fault}. So Nova's API cannot find the server in "
            "its cell."
        )
        facts = Facts("broken_mapping", evidence, row.created_at, details={"mapping": instance.mapping_state})
        fix = row_fix(self.deployment, None, "instance_mappings", before, after)
        return Repair(facts, _REPAIR, fix, no_other_source, obstacle=None, counted=True)

    def _new_mapping(self, instance: Instance, cell: Cell, row: CellRow) -> Record:
        users = cell.db.rows("SELECT user_id FROM instances WHERE uuid = %s", [instance.uuid])
        mapping = {
            "created_at": now().replace(microsecond=0),
            "instance_uuid": instance.uuid,
            "cell_id": cell.id,
            "project_id": row.project_id,
            "user_id": users[0][0] if users else None,
            MARK: 0,
        }
        has = self.deployment.api_schema.has
        return rows.plain({name: value for name, value in mapping.items() if has("instance_mappings", name)})

    def _stale(self, instance: Instance, row: CellRow) -> Verdict | None:
        request = self._api_row("build_requests", instance)
        if not request:
            return None
        evidence = f"The server was created in cell {row.cell.label}, but its build request was never removed."
        facts = Facts("stale_build_request", evidence, row.created_at)
        fix = row_fix(self.deployment, None, "build_requests", request, None)
        return Repair(facts, _DROP, fix, no_other_source, obstacle=None, counted=True)

    def _stuck(self, instance: Instance) -> Verdict | None:
        found = self.deployment.api.rows(
            "SELECT created_at, project_id FROM build_requests WHERE instance_uuid = %s", [instance.uuid]
        )
        if not found:
            return None
        facts = Facts(
            "stuck_build_request",
            "The server has a build request, but no cell has a live row for the server.",
            *found[0],
        )
        advice = (
            "The server's build has not reached any cell, so the server stays in BUILD. Check the conductor's log. If "
            "the conductor has lost the build, delete the server through Nova's API."
        )
        return Report(facts, needs_person(advice), about_live=True)

    def _api_row(self, table: str, instance: Instance) -> Record | None:
        return next(iter(rows.read(self.deployment.api, table, [instance.uuid])), None)


def _share(uuid: str, row: CellRow, share: str) -> Report | None:
    if not (row_id := shares_of_deleted(row.cell, [uuid]).get(uuid, {}).get(share)):
        return None
    facts = Facts("leaked_share", f"The server is deleted, but Nova still has share {share} attached to it.", None)
    return Report(facts, needs_person(how_to_release(row.cell, share, row_id)), about_live=False)
