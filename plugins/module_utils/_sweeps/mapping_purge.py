"""API database rows of instances that are no longer in any cell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import ClassVar

from .._base.values import as_uuid
from .._census import ARCHIVED, EXCLUDED_REASON, UNKNOWN, Instance
from .._db import api_tables, rows
from .._db.rows import API, RowChange
from .._db.session import Session
from .sweep import Candidate, Change, Context, Fix, Sweep, Verdict

_MARKER_PROJECT = "INSTANCE_MIGRATION_MARKER"  # the bookmark of nova-manage cell_v2 map_instances
_RESOURCE = "api_rows"


class MappingPurge(Sweep):
    kind = "orphaned_mapping"
    actions = ("purge_mapping",)
    batch_sizes: ClassVar[Mapping[str, int]] = {"purge_mapping": 200}
    needs_history = True

    def __init__(self, context: Context, exclude_instances: Collection[str]) -> None:
        super().__init__(context)
        self._excluded = exclude_instances
        self._unmapped: dict[str, datetime | None] = {}

    def find(self) -> Iterator[Candidate]:
        api = self.deployment.api
        for page in api.pages("instance_uuid", "instance_mappings", "project_id <> %s", [_MARKER_PROJECT]):
            yield from self.not_alive(Candidate(uuid, _RESOURCE) for row in page if (uuid := as_uuid(row[1])))
        uuid_sql = self.deployment.api_schema.as_in("instance_mappings", "instance_uuid", "t.instance_uuid")
        unmapped = f"NOT EXISTS (SELECT 1 FROM instance_mappings m WHERE m.instance_uuid = {uuid_sql})"
        for table in ("instance_group_member", "request_specs"):
            for page in api.pages("instance_uuid, created_at", f"{table} t", unmapped):
                dates = {uuid: row[2] for row in page if (uuid := as_uuid(row[1]))}
                self._unmapped.update(dates)
                yield from self.not_alive(Candidate(uuid, _RESOURCE) for uuid in dates)

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        mapping = instance.mapping
        if instance.state not in (ARCHIVED, UNKNOWN) or not (mapping or candidate.instance_uuid in self._unmapped):
            return None
        if not mapping:
            # Nova makes the mapping with these rows and reaches them only through it.
            evidence = "No cell has the instance, and its request spec or group membership has outlived its mapping."
        elif instance.row:
            evidence = "The instance is in a shadow table, and its mapping is still there."
        elif instance.state == ARCHIVED:
            evidence = "No cell has the instance, and its mapping is marked as queued for delete."
        else:
            evidence = "No cell has the instance, and it has no build request."
        return Verdict(
            self.kind,
            self.actions[0],
            evidence,
            since=mapping.created_at if mapping else self._unmapped[instance.uuid],
            obstacle=EXCLUDED_REASON if instance.uuid in self._excluded else None,
            needed_by_guest=True,
            proven=not mapping,
            counted=instance.state == UNKNOWN and bool(mapping),
        )

    def witness(self, instance: Instance, verdict: Verdict) -> None:
        """Nova's API knows no more than these very rows."""

    def fix(self, judged: Sequence[tuple[Instance, Verdict]]) -> Fix:
        api, uuids = self.deployment.api, [instance.uuid for instance, _verdict in judged]

        def changes() -> list[Change]:
            removed = defaultdict(list)
            for table in reversed(api_tables.TABLES):
                for row in rows.read(api, table, uuids):
                    removed[as_uuid(row["instance_uuid"])].append(RowChange(API, table, row, None))
            return [Change(rows=removed[uuid]) for uuid in uuids]

        def remove(session: Session) -> bool:
            return api_tables.delete(session, api_tables.find(session, uuids)) > 0

        return Fix(changes, lambda: api.transaction(remove))
