"""Reports shelve snapshots that are lost, or that outlive their server or its unshelve."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

from ..._base.errors import NotCheckedError
from ..._cloud.service import CloudError
from ..._cloud.shapes import Image
from ..._engine import sight
from ..._engine.nova_sweep import ServerSweep
from ..._engine.subject import IMAGE, Reach
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import REPORT, Report
from ..._nova import snapshots
from ..._nova.history import launches_of
from ..._nova.instance import Instance
from . import snapshot_rules
from .snapshot_rules import LEAKED, LOST, Snapshot


@contextmanager
def _asking_glance() -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        raise NotCheckedError(f"Shelve snapshots cannot be checked without Glance. {error}") from None


class ShelveSnapshots(ServerSweep):
    step = Step(
        "snapshots",
        module="nova_shelve_snapshot_info",
        title="Look for lost and leaked shelve snapshots",
        actions=(REPORT,),
        kinds=(LOST, LEAKED),
        cloud=True,
        lists=("snapshots",),
    )

    def find(self) -> Iterator[Candidate]:
        with _asking_glance():
            pairs = self._of_subject(self.reach) if self.reach else self._of_cloud()
        return (Candidate(*pair) for pair in sorted(pairs))

    def _of_cloud(self) -> set[tuple[str, str]]:
        images, needed = self.services.snapshots(), self._needed(None)
        lost = {(server, id_) for server, id_ in needed if id_ not in images or images[id_]["status"] != "active"}
        # The name only saves reading rows for every snapshot of every user. Nova's rows decide.
        alike = [one for one in images.values() if snapshots.has_the_name(one)]
        return lost | self._made_by_nova([one for one in alike if (one["server"], one["id"]) not in needed])

    def _of_subject(self, reach: Reach) -> set[tuple[str, str]]:
        glance = sight.glance(self.cloud)
        if reach.subject.type == IMAGE:
            needed = {pair for pair in self._needed(None) if pair[1] == reach.subject.id}
            return needed or self._made_by_nova(list(filter(None, [glance.image(reach.subject.id)])))
        needed, images = self._needed(reach.servers), (one for id_ in reach.servers for one in glance.snapshots(id_))
        alike = [one for one in images if snapshots.has_the_name(one) and (one["server"], one["id"]) not in needed]
        return needed | self._made_by_nova(alike)

    def _needed(self, servers: Collection[str] | None) -> set[tuple[str, str]]:
        return set(self.deployment.gather(lambda cell: snapshots.needed(cell, servers).items()))

    def _made_by_nova(self, images: list[Image]) -> set[tuple[str, str]]:
        proven: set[tuple[str, str]] = set()
        for shadow in (False, True):
            rest = [one for one in images if (one["server"], one["id"]) not in proven]
            proven.update(self.deployment.gather(partial(snapshots.made_by_nova, images=rest, shadow=shadow)))
        return proven

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        select = "SELECT LOWER(image_ref) FROM instances WHERE deleted = 0 AND image_ref IN %s"
        ids = {candidate.resource for candidate, _instance in suspects}
        self._booted_from = {row[0] for row in self.deployment.gather(lambda cell: cell.db.rows_for(select, ids))}

    def judge(self, candidate: Candidate, instance: Instance) -> Report | None:
        id_ = candidate.resource
        with _asking_glance():
            if not (image := sight.glance(self.cloud).image(id_)):
                self.services.require_sight(sight.require_glance)
        # Read the server after the image, because an unshelve may have just deleted the image.
        server = self.census.retake([instance])[instance.uuid] if instance.alive else instance
        needed = server.alive and tuple(candidate) in self._needed([server.uuid])
        launched = launches_of([server]).get(server.uuid) if server.alive else None
        return snapshot_rules.decide(Snapshot(id_, image, server, needed, launched, id_ in self._booted_from))
