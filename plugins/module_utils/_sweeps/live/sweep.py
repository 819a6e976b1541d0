"""The base class of the sweeps that repair live servers. It applies the rules that they share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Generic

from ..._cloud.service import CloudError
from ..._db.deployment import Cell
from ..._db.session import Row
from ..._engine.fix import REPAIR, Stage, remote_fix
from ..._engine.nova_sweep import ServerSweep
from ..._engine.subject import SERVER
from ..._engine.target import Candidate
from ..._engine.verdict import Repair, Report, Verdict
from ..._nova.activity import mid_resize
from ..._nova.instance import LIVE, Instance
from ..._nova.revived import revived_among
from . import rules
from .neighbours import Neighbours
from .rules import OVERTAKEN, Cure, Despite, W
from .server import Server
from .server_rows import read_server, unchanged
from .sightings import second_look_objects
from .whereabouts import doubt

_FIRST_LOOK = "first look"


class LiveSweep(ServerSweep, Generic[W]):
    @abstractmethod
    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure[W] | Report | None:
        """Read the facts through `near`, and return what the sweep's rules make of them."""

    @abstractmethod
    def stages(self, near: Neighbours, writes: W) -> Sequence[Stage]:
        """Each stage checks that the server is unchanged. The next run must be able to continue after any stage."""

    def leaves(self, instance: Instance, server: Server) -> bool:
        """Return whether to skip the server, because Nova may still be working on it."""
        return mid_resize(instance) or server.at_work

    def waits_for_rollback(self, server: Server) -> bool:
        """Return whether this sweep's advice or repair would be wrong while the server has an abandoned migration."""
        return True

    def settles_doubt(self, found: Cure[W] | Report) -> bool:
        """Return whether the sweep's own rules have already asked where the guest is."""
        return isinstance(found, Cure) and Despite.DOUBT in found.despite

    def is_subject(self, server: Server) -> bool:
        return bool(self.reach and self.reach.subject.type == SERVER and server.uuid in self.reach.servers)

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        server = read_server(instance.uuid, instance.row) if instance.state == LIVE and instance.row else None
        if not server or self.leaves(instance, server):
            return None
        near = Neighbours(self.context, server)
        found = self.diagnose(candidate, near)
        settled = found and self.settles_doubt(found)
        verdict = found and ((None if settled else self._about_moves(found, near)) or self._verdict(found, near))
        # The services were read one after the other. Their answers are valid only if no action started in between.
        return verdict if verdict and unchanged(server) else None

    def live_rows(self, cell: Cell, columns: str, where: str = "TRUE") -> Iterator[Row]:
        """Return the rows of the live servers that match. The first column of each row is the server's UUID."""
        columns, where = f"LOWER(uuid), {columns}", f"deleted = 0 AND ({where})"
        if self.reach:
            servers = self.services.servers_in_reach(self.step.lists)
            return cell.db.rows_for(f"SELECT {columns} FROM instances WHERE {where} AND uuid IN %s", servers)
        return (row[1:] for page in cell.db.sift(columns, "instances", where) for row in page)

    def _about_moves(self, found: Cure[W] | Report, near: Neighbours) -> Report | None:
        server, why = near.server, None
        try:
            if rules.must_find_guest(server, for_a_cure=isinstance(found, Cure)):
                why = doubt(near.whereabouts, near.signs)
        except CloudError:
            # A sweep that only compares with Cinder must still work while Neutron or Placement is down.
            if self.step.request:
                raise
        return rules.moves_first(found.facts, server, why, waits_for_rollback=self.waits_for_rollback(server))

    def _verdict(self, cure: Cure[W] | Report, near: Neighbours) -> Verdict | None:
        if isinstance(cure, Report):
            return cure
        server, request = near.server, self.step.request
        revived = bool(revived_among(server.cell, [server.uuid]))
        obstacle = rules.unfit(server, near.hosts.up, cure.despite, revived=revived)
        if cure.located and not self.census.hypervisors.second_look:
            self.notes.setdefault(_FIRST_LOOK, {})[server.uuid] = cure.located.shown
        if not (request and self.options[request.option.name]):
            return rules.unasked(cure, obstacle, request, has_subject=bool(self.reach))
        facts, action, obstacle = rules.asked(cure, server, obstacle)
        first, *rest = self.stages(near, cure.writes)
        fix = remote_fix({REPAIR: cure.before}, first.apply, *rest)
        return Repair(facts, action, fix, partial(self._witness, server, cure), obstacle, counted=True)

    def _witness(self, server: Server, cure: Cure[W]) -> str | None:
        # An audit changes nothing, so it does not ask the hypervisors again.
        if cure.located and not self.options.check_mode:
            first, is_second = self.notes.get(_FIRST_LOOK, {}).get(server.uuid), self.census.hypervisors.second_look
            if objection := second_look_objects(first, cure.located, is_second=is_second):
                return objection
        objection = rules.api_objects(server, self.cloud.nova.server(server.uuid), cure.despite)
        return objection or (None if unchanged(server) else OVERTAKEN)
