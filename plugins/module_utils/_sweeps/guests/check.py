"""Reports guests and instance folders that do not match Nova's records. This step never changes them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..._engine.nova_sweep import ServerSweep
from ..._engine.subject import HOST, SERVER
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import REPORT, Report
from ..._hypervisors.witness import WITHOUT_LIBVIRT
from ..._nova.history import rows_of
from ..._nova.instance import LIVE, Instance
from .comparison import Comparison, GuestMove, LiveHost


class Guests(ServerSweep):
    step = Step(
        "guests",
        module=None,
        title="Compare the guests and instance folders on O(nova_cleanup_hypervisors) with Nova's servers",
        actions=(REPORT,),
        kinds=(
            "forgotten_guest",
            "duplicate_guest",
            "forgotten_folder",
            "misplaced_guest",
            "missing_guest",
            "stale_folder",
        ),
        cloud=False,
    )

    def find(self) -> Iterator[Candidate]:
        if self.reach and self.reach.subject.type not in (SERVER, HOST):
            return
        if notes := self.census.hypervisors.not_checked():
            self.results["not_checked"] = notes[0]
        self._comparison = Comparison(self.census.hypervisors, self._live_servers())
        yield from (one for one in self._comparison.candidates if self.services.covers((), one))

    def _live_servers(self) -> dict[str, LiveHost]:
        live, columns = {}, "LOWER(uuid), LOWER(COALESCE(host, '')), vm_state"
        for cell in self.deployment.cells:
            no_guests = {row[0] for row in cell.db.rows(WITHOUT_LIBVIRT)}
            rows = (row[1:] for page in cell.db.sift(columns, "instances", "NOT COALESCE(deleted, 0)") for row in page)
            if self.reach and self.reach.subject.type == SERVER:
                one = f"SELECT {columns} FROM instances WHERE NOT COALESCE(deleted, 0) AND uuid = %s"
                rows = (row for row in cell.db.rows(one, [self.reach.subject.id]))
            live.update(
                {uuid: LiveHost(host, state == "active" and host not in no_guests) for uuid, host, state in rows}
            )
        return live

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        columns = "status, migration_type, LOWER(source_compute), COALESCE(updated_at, created_at)"
        self._moves = rows_of((one for _candidate, one in suspects if one.state == LIVE), "migrations", columns)

    def judge(self, candidate: Candidate, instance: Instance) -> Report | None:
        if instance.uuid in self.services.rehomed:
            return None
        return self._comparison.judge(candidate, instance, list(map(GuestMove._make, self._moves[instance.uuid])))
