"""Live servers that Nova's API cannot find, and build requests that outstayed their build."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.times import now
from .._base.values import as_uuid
from .._census import BUILDING, LIVE, CellRow, Instance
from .._db import rows
from .._db.deployment import Cell
from .history import ABANDONED_AFTER
from .sweep import REPORT, Candidate, Sweep, Verdict

_MAPPING, _BUILD_REQUEST = "mapping", "build_request"
_FAULTS = {
    "missing": "it has no mapping",
    "no_cell": "its mapping names no cell",
    "wrong_cell": "its mapping names another cell",
}


class MappingRepair(Sweep):
    kind = "broken_mapping"
    actions = ("repair_mapping", "drop_build_request")

    def find(self) -> Iterator[Candidate]:
        api = self.deployment.api
        for cell in self.deployment.cells:
            for page in cell.db.pages("uuid", "instances", "deleted = 0"):
                uuids = {uuid for row in page if (uuid := as_uuid(row[1]))}
                mappings = api.rows_for(
                    "SELECT instance_uuid, cell_id FROM instance_mappings WHERE instance_uuid IN %s", uuids
                )
                sound = {uuid.lower() for uuid, cell_id in mappings if cell_id == cell.id}
                yield from (Candidate(uuid, _MAPPING) for uuid in sorted(uuids - sound))
        # After the mappings: until its mapping is mended, a server's build request is all that the API can show.
        for page in api.pages("instance_uuid", "build_requests"):
            yield from (Candidate(uuid, _BUILD_REQUEST) for row in page if (uuid := as_uuid(row[1])))

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        row = instance.row
        if instance.state == BUILDING and candidate.resource == _BUILD_REQUEST:
            return self._stuck(instance)
        if instance.state != LIVE or not row or len(instance.live_cells) > 1 or row.hidden:
            return None  # two cells have it during a cross-cell resize
        # The conductor may be between these very steps, and it takes a missing build request for a delete.
        if row.vm_state == "building" and row.created_at and now() - row.created_at < ABANDONED_AFTER:
            return None
        return self._mapping(instance, row) if candidate.resource == _MAPPING else self._stale(instance, row)

    def _mapping(self, instance: Instance, row: CellRow) -> Verdict | None:
        fault = _FAULTS.get(instance.mapping_state)
        before = self._api_row("instance_mappings", instance)
        if not fault or (before and before["cell_id"] == row.cell.id):
            return None
        after = {**before, "cell_id": row.cell.id} if before else self._new_mapping(instance, row.cell, row)
        return Verdict(
            self.kind,
            "repair_mapping",
            f"Only cell {row.cell.label} has this live server, and {fault}.",
            self.rows_fix(None, "instance_mappings", before, after),
            since=row.created_at,
            about_live=True,
            details={"mapping": instance.mapping_state},
        )

    def _new_mapping(self, instance: Instance, cell: Cell, row: CellRow) -> rows.Record:
        users = cell.db.rows("SELECT user_id FROM instances WHERE uuid = %s", [instance.uuid])
        mapping = {
            "created_at": now().replace(microsecond=0),
            "instance_uuid": instance.uuid,
            "cell_id": cell.id,
            "project_id": row.project_id,
            "user_id": users[0][0] if users else None,
            "queued_for_delete": int(row.vm_state == "soft-delete"),
        }
        has = self.deployment.api_schema.has
        return rows.plain({name: value for name, value in mapping.items() if has("instance_mappings", name)})

    def _stale(self, instance: Instance, row: CellRow) -> Verdict | None:
        request = self._api_row("build_requests", instance)
        return (
            Verdict(
                "stale_build_request",
                "drop_build_request",
                f"The server reached cell {row.cell.label}, and its build request was never removed.",
                self.rows_fix(None, "build_requests", request, None),
                since=row.created_at,
                about_live=True,
            )
            if request
            else None
        )

    def _stuck(self, instance: Instance) -> Verdict | None:
        found = self.deployment.api.rows(
            "SELECT created_at, project_id FROM build_requests WHERE instance_uuid = %s", [instance.uuid]
        )
        if not found:
            return None
        return Verdict(
            "stuck_build_request",
            REPORT,
            "It has a build request, and no cell has a live row for it.",
            since=found[0][0],
            project_id=found[0][1],
            obstacle="If the conductor has lost the build, delete the server through Nova's API.",
            about_live=True,
        )

    def _api_row(self, table: str, instance: Instance) -> rows.Record | None:
        return next(iter(rows.read(self.deployment.api, table, [instance.uuid])), None)
