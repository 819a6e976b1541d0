"""Deletes the API database rows of instances that are no longer in any cell."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import ClassVar

from ..._base.budget import BUDGET
from ..._base.options import Option
from ..._base.times import iso, parse_date
from ..._base.values import as_uuid, chunks, parse_uuids
from ..._db import api_tables, by_id, rows
from ..._db.rows import API, RowChange
from ..._db.session import Session
from ..._db.throttle import THROTTLE
from ..._engine.fix import Change, Fix
from ..._engine.nova_sweep import Context, ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Removal, Repair
from ..._nova.exclusions import EXCLUSIONS, held_reason, read_exclusions
from ..._nova.instance import Instance
from . import orphaned
from .orphaned import PURGE_MAPPING, OrphanedRows

_MARKER_PROJECT = "INSTANCE_MIGRATION_MARKER"  # nova-manage cell_v2 map_instances marks its progress with this
_RESOURCE = "api_rows"
_MAPPINGS = "instance_mappings"
_BATCH = 1000


class MappingPurge(ServerSweep):
    step = Step(
        "mapping_purge",
        module="nova_instance_mapping_purge",
        title="Purge orphaned mappings",
        actions=(PURGE_MAPPING,),
        kinds=("orphaned_mapping",),
        cloud=False,
        options=(
            *EXCLUSIONS,
            Option("accepted_instances", "list", elements="str", check=parse_uuids),
            *THROTTLE,
        ),
        purges=True,
    )
    batch_sizes: ClassVar[Mapping[Action, int]] = {PURGE_MAPPING: _BATCH}
    needs_history = True
    in_parts = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._excluded, self._held_projects, self.warnings = read_exclusions(self.deployment, self.options)
        self._accepted = self.options.uuids("accepted_instances") or frozenset()

    @property
    def may_count(self) -> bool:
        return bool(self.options["include_unknown"])

    def wait_for_turn(self) -> None:
        self.context.throttle.wait(self.deployment.api)
        self.deployment.api.wait_for(api_tables.TABLES)

    def find(self) -> Iterator[Candidate | None]:
        api, self.notes["unmapped"] = self.deployment.api, {}
        if self.reach:
            yield from self._of_subject(self.reach.servers)
            return
        # A run with a time budget may stop before the end, so each such run starts at a random place.
        cut = random.randint(0, api.rows("SELECT MAX(id) FROM instance_mappings")[0][0] or 0) if BUDGET.limited else 0
        parts = [self._mapped(f"id >= {cut}"), self._mapped(f"id < {cut}")]
        parts += map(self._unmapped, ("instance_group_member", "request_specs"))
        for part in random.sample(parts, len(parts)) if BUDGET.limited else parts:
            for uuids in part:
                yield from self.not_alive(Candidate(uuid, _RESOURCE) for uuid in uuids)
                yield None

    def _of_subject(self, uuids: Collection[str]) -> Iterator[Candidate]:
        for table in ("instance_group_member", "request_specs"):
            select = f"SELECT LOWER(instance_uuid), created_at FROM {table} WHERE instance_uuid IN %s"
            found = self.deployment.api.rows_for(select, uuids)
            self.notes["unmapped"].update((uuid, created and iso(created)) for uuid, created in found)
        return self.not_alive(Candidate(uuid, _RESOURCE) for uuid in uuids)

    def _mapped(self, which: str) -> Iterator[list[str]]:
        where = f"{which} AND project_id <> %s"
        for page in self.deployment.api.pages("instance_uuid", "instance_mappings", where, [_MARKER_PROJECT]):
            yield from chunks((uuid for row in page if (uuid := as_uuid(row[1]))), _BATCH)

    def _unmapped(self, table: str) -> Iterator[list[str]]:
        uuid_sql = self.deployment.api_schema.as_in("instance_mappings", "instance_uuid", "t.instance_uuid")
        unmapped = f"NOT EXISTS (SELECT 1 FROM instance_mappings m WHERE m.instance_uuid = {uuid_sql})"
        for page in self.deployment.api.sift("instance_uuid, created_at", f"{table} t", unmapped):
            dates = {uuid: row[2] and iso(row[2]) for row in page if (uuid := as_uuid(row[1]))}
            new = [uuid for uuid in dates if uuid not in self.notes["unmapped"]]
            self.notes["unmapped"].update(dates)
            yield new

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        """Exclude servers of held projects whose instance row and mapping are both gone.

        Only the request spec still names the project of such a server.
        """
        ownerless = [one.uuid for _candidate, one in suspects if self._held_projects and not one.project_id]
        select = "SELECT LOWER(instance_uuid), spec FROM request_specs WHERE instance_uuid IN %s"
        for uuid, spec in self.deployment.api.rows_for(select, ownerless):
            if project := next((one for one in self._held_projects if f'"{one}"' in spec), None):
                self._excluded[uuid] = held_reason(project)

    def judge(self, candidate: Candidate, instance: Instance) -> Removal | None:
        uuid, unmapped = instance.uuid, self.notes["unmapped"]
        created = parse_date(unmapped[uuid], "date") if unmapped.get(uuid) else None
        facts = OrphanedRows(instance, uuid in unmapped, created, uuid in self._accepted, self._excluded.get(uuid))
        return orphaned.decide(facts, hold_down_hosts=self.context.hold_down_hosts)

    def fix(self, judged: Sequence[tuple[Instance, Removal | Repair]]) -> Fix:
        api, uuids = self.deployment.api, [instance.uuid for instance, _verdict in judged]

        known = [(instance.uuid, instance.mapping) for instance, _verdict in judged]
        mappings = {(uuid, one.cell.id if one.cell else None, one.created_at) for uuid, one in known if one}

        def changes() -> list[Change]:
            removed = defaultdict(list)
            for table in reversed(api_tables.TABLES):
                for row in rows.read(api, table, uuids):
                    removed[as_uuid(row["instance_uuid"])].append(RowChange(API, table, row, None))
            return [Change(rows=removed[uuid]) for uuid in uuids]

        def remove(session: Session) -> bool:
            # An unarchive or a repair may have written a mapping since we judged. It always changes one of these.
            ids = api_tables.find(session, uuids)
            lists = by_id.lists(session, ids.get(_MAPPINGS, ()))
            select = "SELECT LOWER(instance_uuid), cell_id, created_at FROM {} FOR UPDATE"
            found = {row for some in lists for row in session.rows(select.format(by_id.rows(_MAPPINGS, some)))}
            return found == mappings and api_tables.delete(session, ids) > 0

        return Fix(changes, lambda: api.transaction(remove, api_tables.TABLES))
