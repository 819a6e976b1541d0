"""Reports live servers whose Keystone project was deleted.

Their owners cannot log in to delete them, and nobody pays for them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial

from ..._base.errors import NotCheckedError
from ..._base.values import as_uuid
from ..._cloud.service import CloudError
from ..._db.database import IN_WINDOW
from ..._engine.nova_sweep import ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import REPORT, Report
from ..._nova import network_cache
from ..._nova.history import rows_of
from ..._nova.instance import LIVE, Instance
from . import rules


class DeletedProjects(ServerSweep):
    step = Step(
        "deleted_projects",
        module="nova_deleted_project_info",
        title="Look for servers whose project was deleted",
        actions=(REPORT,),
        kinds=("deleted_project",),
        cloud=True,
    )

    def find(self) -> Iterator[Candidate]:
        if self.reach:
            live = self.census.live(self.reach.servers).values()
            gone = self._gone({one.project_id for one in live if one.project_id})
            yield from (Candidate(one.uuid, one.project_id) for one in live if one.project_id in gone)
            return
        owners = f"SELECT DISTINCT project_id FROM instances WHERE id {IN_WINDOW} AND deleted = 0 AND project_id <> ''"
        gather = partial(self.deployment.gather, cells=self.cells)
        gone = self._gone({row[0] for row in gather(lambda cell: cell.db.in_windows(owners, "instances"))})
        servers = "SELECT uuid, project_id FROM instances WHERE deleted = 0 AND project_id IN %s"
        rows = gather(lambda cell: cell.db.rows_for(servers, gone))
        yield from (Candidate(uuid, row[1]) for row in rows if (uuid := as_uuid(row[0])))

    def _gone(self, projects: set[str]) -> list[str]:
        try:
            unlisted = projects if self.reach else projects - self.services.projects().keys()
            return [project for project in sorted(unlisted) if self.cloud.keystone.project_is_gone(project)]
        except CloudError as error:
            raise NotCheckedError(
                "Servers of deleted projects cannot be found without Keystone. Check that Keystone answers, and that "
                f"the login may list and read all projects. {error}"
            ) from None

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        live = [instance for _candidate, instance in suspects if instance.state == LIVE]
        self._records = rows_of(live, "block_device_mapping", "volume_id, deleted")
        self._interfaces = rows_of(live, "virtual_interfaces", "uuid, deleted")
        self._caches = rows_of(live, "instance_info_caches", "network_info")

    def judge(self, candidate: Candidate, instance: Instance) -> Report | None:
        if instance.state != LIVE or instance.project_id != candidate.resource:
            return None
        uuid = instance.uuid
        volumes = {volume for volume, deleted in self._records[uuid] if volume and not deleted}
        ports = {port for port, deleted in self._interfaces[uuid] if port and not deleted}
        ports.update(str(entry["id"]) for (cache,) in self._caches[uuid] for entry in network_cache.parse(cache) or ())
        return rules.of_deleted_project(instance, volumes, ports)
