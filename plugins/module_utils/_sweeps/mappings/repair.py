"""Repairs servers whose rows in the API database disagree with their cell.

It also reports servers whose rows are damaged.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from ..._base.times import now
from ..._base.values import as_uuid
from ..._db import rows
from ..._db.deployment import Cell
from ..._db.rows import API, RowChange
from ..._db.session import Record, Row
from ..._engine.fix import Fix, row_fix
from ..._engine.nova_sweep import ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Decision, Removal, Repair, Verdict, no_other_source
from ..._nova.history import activity_of, rows_of
from ..._nova.instance import CellRow, Instance
from ..._nova.revived import revival_signs, revived_among, revived_in
from ..._nova.shares import shares_of_deleted
from . import delete_marks, rules
from .damaged_servers import ServerRecords
from .rules import BUILD_REQUEST, DROP_REQUEST, MAPPING, MARK, REPAIR_MAPPING, ROWS, SET_MARK, SPEC, STATE, wanted_mark


class MappingRepair(ServerSweep):
    step = Step(
        "mapping_repair",
        module="nova_instance_mapping_repair",
        title="Repair instance mappings",
        # Repair the mapping first. Until then, Nova's API can show the server only from its build request.
        actions=(REPAIR_MAPPING, DROP_REQUEST, SET_MARK),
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
    batch_sizes: ClassVar[Mapping[Action, int]] = {SET_MARK: 200}

    def find(self) -> Iterator[Candidate]:
        yield from self.deployment.gather(self._find_in)
        if self.reach:
            yield from (Candidate(uuid, BUILD_REQUEST) for uuid in sorted(self.census.building(self.reach.servers)))
            return
        for page in self.deployment.api.pages("instance_uuid", "build_requests"):
            yield from (Candidate(uuid, BUILD_REQUEST) for row in page if (uuid := as_uuid(row[1])))

    def _find_in(self, cell: Cell) -> Iterator[Candidate]:
        columns = f"uuid, deleted, vm_state, task_state, {cell.schema.column_or('instances', 'hidden', 'FALSE')}"
        shares = shares_of_deleted(cell, self.reach.servers if self.reach else None)
        yield from (Candidate(uuid, share) for uuid, its_own in shares.items() for share in its_own)
        if self.reach:
            found = cell.db.rows_for(f"SELECT {columns} FROM instances WHERE uuid IN %s", self.reach.servers)
            yield from self._suspects(cell, {row[0].lower(): row[1:] for row in found})
            yield from (Candidate(uuid, ROWS) for uuid in sorted(revived_among(cell, self.reach.servers)))
            return
        for page in cell.db.pages(columns, "instances"):
            yield from self._suspects(cell, {uuid: row[2:] for row in page if (uuid := as_uuid(row[1]))})
        yield from (Candidate(uuid, ROWS) for uuid in sorted(revived_in(cell)))

    def _suspects(self, cell: Cell, servers: Mapping[str, Row]) -> Iterator[Candidate]:
        api, mark = self.deployment.api, self.deployment.api_schema.column_or("instance_mappings", MARK, "NULL")
        select = f"SELECT instance_uuid, cell_id, {mark} FROM instance_mappings WHERE instance_uuid IN %s"
        marks = {uuid.lower(): queued for uuid, cell_id, queued in api.rows_for(select, servers) if cell_id == cell.id}
        live = [uuid for uuid, row in servers.items() if not row[0]]
        specs = api.rows_for("SELECT instance_uuid FROM request_specs WHERE instance_uuid IN %s", live)
        if "server_repair" not in self.services.steps:  # that step reports or rebuilds each spec itself
            yield from (Candidate(uuid, SPEC) for uuid in sorted(set(live) - {row[0].lower() for row in specs}))
        for uuid, (deleted, vm_state, task_state, hidden) in servers.items():
            if not deleted and (hidden or uuid not in marks):
                yield Candidate(uuid, MAPPING)
            wanted = wanted_mark(bool(deleted), vm_state, task_state)
            if deleted is None or wanted is None:
                yield Candidate(uuid, STATE)
            if mark == MARK and uuid in marks and wanted not in (None, marks[uuid]):
                yield Candidate(uuid, MARK)

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        resource, row = candidate.resource, instance.row
        mapping = self._api_row("instance_mappings", instance) if resource == MAPPING else None
        request = self._api_row("build_requests", instance) if resource == BUILD_REQUEST else None
        records = self._records(resource, instance, row) if row else ServerRecords()
        records = records._replace(mapped_cell=mapping["cell_id"] if mapping else None, build_request=request)
        if not isinstance(found := rules.decide(resource, instance, records), Decision):
            return found
        fix = None  # the marks are set in batches
        if found.action is DROP_REQUEST:
            fix = row_fix(self.deployment, instance.uuid, RowChange(API, "build_requests", request, None))
        elif found.action is REPAIR_MAPPING and row:
            change = RowChange(API, "instance_mappings", mapping, self._mended(instance, row, mapping))
            fix = row_fix(self.deployment, instance.uuid, change)
        return Repair(
            found.facts, found.action, fix, no_other_source, found.obstacle, counted=found.action is not SET_MARK
        )

    def _records(self, resource: str, instance: Instance, row: CellRow) -> ServerRecords:
        uuid, cell = instance.uuid, row.cell
        if resource in (MARK, BUILD_REQUEST):
            return ServerRecords()
        if row.deleted:
            return ServerRecords(share_row=shares_of_deleted(cell, [uuid]).get(uuid, {}).get(resource))
        if resource == ROWS:
            signs = revival_signs(cell.schema)
            found = cell.db.rows(f"SELECT {', '.join(signs.values())} FROM instances t WHERE uuid = %s", [uuid])
            return ServerRecords([table for one in found for table, damaged in zip(signs, one) if damaged])
        if resource == MAPPING and not (row.hidden or instance.live_cells[1:]):
            return ServerRecords()

        def has(condition: str, cell: Cell = cell) -> bool:
            return bool(cell.db.rows(f"SELECT 1 FROM instances WHERE uuid = %s AND {condition}", [uuid]))

        return ServerRecords(
            deleted_is_null=has("deleted IS NULL"),
            launched=not has("launched_at IS NULL"),
            undated=has("updated_at IS NULL") and not rows_of([instance], "migrations", "id")[uuid],
            busy=bool(activity_of(instance).busy_with),
            has_spec=bool(self.deployment.api.rows("SELECT 1 FROM request_specs WHERE instance_uuid = %s", [uuid])),
            hidden_somewhere=any(
                has("hidden", one) for one in instance.live_cells if one.schema.has("instances", "hidden")
            ),
        )

    def _mended(self, instance: Instance, row: CellRow, mapping: Record | None) -> Record:
        after = {**mapping, "cell_id": row.cell.id} if mapping else self._new_mapping(instance, row.cell, row)
        if MARK in after and (wanted := wanted_mark(False, row.vm_state, row.task_state)) is not None:
            after[MARK] = int(wanted)
        return after

    def fix(self, judged: Sequence[tuple[Instance, Removal | Repair]]) -> Fix:
        if judged[0][1].action != SET_MARK:
            return super().fix(judged)
        marks = {
            instance.uuid: (
                instance.mapping and instance.mapping.queued_for_delete,
                bool((verdict.facts.details or {})[MARK]),
            )
            for instance, verdict in judged
        }
        return delete_marks.fix(self.deployment.api, marks)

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

    def _api_row(self, table: str, instance: Instance) -> Record | None:
        return next(iter(rows.read(self.deployment.api, table, [instance.uuid])), None)
