"""The base of the kinds that mend live servers. It holds the rules that they all keep."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from .._base.naming import in_role, named
from .._base.options import Option
from .._census import LIVE, Instance
from .._cloud.service import CloudError, Json
from .._db.deployment import Cell
from .._db.session import Row
from .._engine.fix import REPAIR, Stage, remote_fix
from .._engine.servers import ServerKind
from .._engine.subject import Candidate
from .._engine.verdict import ANY_AGE, NOT_ASKED, Facts, Reason, Repair, Report, Verdict
from .._evidence.history import mid_resize
from .._evidence.misplaced import ROLL_BACK_FIRST
from .._revived import revived_among
from . import whereabouts
from .neighbours import Neighbours
from .server import OVERTAKEN, Server

REPAIR_LIVE = Option(
    "repair_live",
    "bool",
    False,
    role="Mend live servers' volumes, moves and allocations. Without it, those steps only report.",
    safer=min,
    on_alone=True,
)
BUSY = "busy"


class Cure(NamedTuple):
    """What a kind would do for a server, if the shared rules let it."""

    facts: Facts
    action: str
    summary: str
    """It follows "That would"."""
    before: Json
    """For the journal."""
    stages: Sequence[Stage]
    """Each checks that the server is unchanged, and the next run must be able to go on from any of them."""
    obstacle: Reason | None = None


class LiveKind(ServerKind):
    @abstractmethod
    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure | Report | None: ...

    def leaves(self, instance: Instance, server: Server) -> bool:
        """Whether it is too early to say that anything is wrong."""
        return mid_resize(instance) or server.at_work

    def waits_for_rollback(self, server: Server) -> bool:
        """Whether what it would say or do is wrong while the server has an abandoned move."""
        return True

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        server = Server.read(instance.uuid, instance.row) if instance.state == LIVE and instance.row else None
        if not server or self.leaves(instance, server):
            return None
        near = Neighbours(self.context, server)
        found = self.diagnose(candidate, near)
        verdict = found and (self._about_moves(found, near) or self._verdict(found, near))
        # The services were read one after the other, so what they said holds only if nothing began meanwhile.
        return verdict if verdict and server.unchanged() else None

    def live_rows(self, cell: Cell, columns: str, where: str = "TRUE") -> Iterator[Row]:
        """Each starts with its server's UUID."""
        columns, where = f"LOWER(uuid), {columns}", f"deleted = 0 AND ({where})"
        if self.reach:
            servers = self.services.servers_in_reach(self.step.lists)
            return cell.db.rows_for(f"SELECT {columns} FROM instances WHERE {where} AND uuid IN %s", servers)
        return (row[1:] for page in cell.db.sift(columns, "instances", where) for row in page)

    def _about_moves(self, found: Cure | Report, near: Neighbours) -> Report | None:
        """A cure of the kind's own, by us or by a person, would do harm until the move is settled."""
        server = near.server
        worth_a_look = isinstance(found, Cure) or server.moves.failed or server.moves.unsettled
        try:
            advice = whereabouts.doubt(near) if worth_a_look else None
        except CloudError:
            if self.step.request:
                raise
            advice = None  # a kind that only compares with Cinder must work while Neutron or Placement is down
        if not advice and self.waits_for_rollback(server) and server.moves.abandoned(server.host):
            advice = f"{_stuck(server.task).text} {ROLL_BACK_FIRST}" if server.task else ROLL_BACK_FIRST
        return Report(found.facts._replace(urgent=True), advice, about_live=True) if advice else None

    def _verdict(self, cure: Cure | Report, near: Neighbours) -> Verdict | None:
        if isinstance(cure, Report):
            return cure
        server, facts = near.server, cure.facts
        obstacle = _obstacle(near) or cure.obstacle
        if not (self.step.request and self.options[self.step.request.name]):
            return self._unasked(cure, obstacle)
        dates = (date for date in (facts.since, server.quiet_since) if date and date != ANY_AGE)
        first, *rest = cure.stages
        fix = remote_fix({REPAIR: cure.before}, first.apply, *rest)
        facts = facts._replace(since=max(dates, default=None))
        return Repair(facts, cure.action, fix, partial(self._idle_in_api, server), obstacle, counted=True)

    def _unasked(self, cure: Cure, obstacle: Reason | None) -> Report | None:
        if obstacle:
            return None if obstacle.code == BUSY else Report(cure.facts, obstacle.text, about_live=True)
        if not self.step.request:
            how = f"Set {named(REPAIR_LIVE.name)}" if in_role() else "Run module nova_volume_repair"
            return Report(cure.facts, f"{how} to mend it. That would {cure.summary}.", about_live=True)
        # Whoever asks about one server wants to hear of its fault, however new.
        facts = cure.facts._replace(since=ANY_AGE) if self.reach else cure.facts
        advice = f"Set {named(self.step.request.name)} to mend it. That would {cure.summary}."
        return Report(facts._replace(report_code=NOT_ASKED), advice, about_live=True)

    def _idle_in_api(self, server: Server) -> str | None:
        shown = self.cloud.nova.server(server.uuid)
        if not shown:
            return "Nova's databases say that the server is alive, but its API does not show it."
        if shown.get("host_status") in ("DOWN", "UNKNOWN"):
            return f"Nova's API says that its host {server.host} is down."
        state = (shown.get("OS-EXT-SRV-ATTR:host"), shown.get("OS-EXT-STS:task_state"), shown.get("locked"))
        return None if state == (server.host, None, bool(server.state.locked)) and server.unchanged() else OVERTAKEN


def _stuck(state: str) -> Reason:
    return Reason("stuck", f"The server is stuck in {state}. Cure that first: nova_stuck_server_cleanup says how.")


def _obstacle(near: Neighbours) -> Reason | None:
    server = near.server
    if server.task or server.state.vm_state == "deleted":
        return _stuck(server.task or "deleted")
    if not server.offloaded and (server.host or "").lower() not in near.hosts.up:
        why = f"Its host {server.host} is down or has no compute service" if server.host else "The server has no host"
        return Reason("host_down", f"{why}. A server is mended only on a host that is up, or while it is offloaded.")
    if revived_among(server.cell, [server.uuid]):
        return Reason("revived", "Rows that the server needs are marked deleted or gone. Bring those back first.")
    return None
