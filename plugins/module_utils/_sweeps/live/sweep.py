"""The base class of the sweeps that repair live servers. It enforces the safety rules that they share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..._base.naming import in_role, named
from ..._base.options import Option
from ..._base.reasons import Code, Reason, needs_person
from ..._base.result import Values
from ..._cloud.service import CloudError
from ..._db.deployment import Cell
from ..._db.session import Row
from ..._engine.fix import REPAIR, Stage, remote_fix
from ..._engine.nova_sweep import ServerSweep
from ..._engine.sweep import Request
from ..._engine.target import Candidate
from ..._engine.verdict import ANY_AGE, Action, Facts, Repair, Report, Verdict
from ..._nova.census import LIVE, Instance
from ..._nova.history import mid_resize
from ..._nova.revived import revived_among
from . import whereabouts
from .neighbours import Neighbours
from .server import OVERTAKEN, Server

REPAIR_LIVE = Option(
    "repair_live",
    "bool",
    False,
    role=(
        "Repair the volumes, migrations and allocations of live servers. Without this option, those steps only report."
    ),
    safer=min,
    on_alone=True,
)
ROLL_BACK_FIRST = (
    "A live migration of this server was abandoned, and it must be rolled back first. Do not reboot the server. To "
    "roll it back, use the module nova_migration_cleanup, or step migrations of the role."
)


ASK_TO_REPAIR = Request(REPAIR_LIVE, "nobody else is repairing this server by hand")


class Cure(NamedTuple):
    """The repair that a sweep would make to a server, if the shared safety rules allow it."""

    facts: Facts
    action: Action
    summary: str
    """Completes the sentence "The repair would ..."."""
    before: Values
    """The state before the repair, which the journal records."""
    stages: Sequence[Stage]
    """Each stage checks that the server is unchanged. The next run must be able to continue after any stage."""
    obstacle: Reason | None = None


class LiveSweep(ServerSweep):
    @abstractmethod
    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure | Report | None: ...

    def leaves(self, instance: Instance, server: Server) -> bool:
        """Return whether to skip the server, because Nova may still be working on it."""
        return mid_resize(instance) or server.at_work

    def waits_for_rollback(self, server: Server) -> bool:
        """Return whether this sweep's advice or repair would be wrong while the server has an abandoned migration."""
        return True

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        server = Server.read(instance.uuid, instance.row) if instance.state == LIVE and instance.row else None
        if not server or self.leaves(instance, server):
            return None
        near = Neighbours(self.context, server)
        found = self.diagnose(candidate, near)
        verdict = found and (self._about_moves(found, near) or self._verdict(found, near))
        # The services were read one after the other. Their answers are valid only if no action started in between.
        return verdict if verdict and server.unchanged() else None

    def live_rows(self, cell: Cell, columns: str, where: str = "TRUE") -> Iterator[Row]:
        """Return the rows of the live servers that match. The first column of each row is the server's UUID."""
        columns, where = f"LOWER(uuid), {columns}", f"deleted = 0 AND ({where})"
        if self.reach:
            servers = self.services.servers_in_reach(self.step.lists)
            return cell.db.rows_for(f"SELECT {columns} FROM instances WHERE {where} AND uuid IN %s", servers)
        return (row[1:] for page in cell.db.sift(columns, "instances", where) for row in page)

    def _about_moves(self, found: Cure | Report, near: Neighbours) -> Report | None:
        """Return a report to use in place of `found`, if a migration of the server must be dealt with first.

        Until then, this sweep's repair would do harm, whether we make it or the operator does.
        """
        server = near.server
        moved = (
            server.moves.failed or server.moves.unsettled or server.moves.ended_elsewhere(server.host, server.launched)
        )
        worth_a_look = isinstance(found, Cure) or moved or server.lost_evacuations
        try:
            advice = whereabouts.doubt(near) if worth_a_look else None
        except CloudError:
            if self.step.request:
                raise
            advice = None  # a sweep that only compares with Cinder must still work while Neutron or Placement is down
        if not advice and self.waits_for_rollback(server) and server.moves.abandoned(server.host):
            advice = f"{_stuck(server.task).text} {ROLL_BACK_FIRST}" if server.task else ROLL_BACK_FIRST
        return Report(found.facts._replace(urgent=True), needs_person(advice), about_live=True) if advice else None

    def _verdict(self, cure: Cure | Report, near: Neighbours) -> Verdict | None:
        if isinstance(cure, Report):
            return cure
        server, facts = near.server, cure.facts
        obstacle = _obstacle(near) or cure.obstacle
        if not (self.step.request and self.options[self.step.request.option.name]):
            return self._unasked(cure, obstacle)
        dates = (date for date in (facts.since, server.quiet_since) if date and date != ANY_AGE)
        first, *rest = cure.stages
        fix = remote_fix({REPAIR: cure.before}, first.apply, *rest)
        facts = facts._replace(since=max(dates, default=None))
        return Repair(facts, cure.action, fix, partial(self._idle_in_api, server), obstacle, counted=True)

    def _unasked(self, cure: Cure, obstacle: Reason | None) -> Report | None:
        if obstacle:
            return (
                None if obstacle.code == Code.BUSY else Report(cure.facts, needs_person(obstacle.text), about_live=True)
            )
        if not self.step.request:
            how = f"Set {named(REPAIR_LIVE.name)}" if in_role() else "Run module nova_volume_repair"
            return Report(
                cure.facts,
                needs_person(
                    f"This step only reports, so the problem remains. {how} to repair it. The repair would "
                    f"{cure.summary}."
                ),
                about_live=True,
            )
        # An operator who asks about one server wants to see its problem, even if the problem is new.
        facts = cure.facts._replace(since=ANY_AGE) if self.reach else cure.facts
        advice = (
            f"This repair is switched off, so the problem remains. Set {named(self.step.request.option.name)} to true "
            f"if you want it. The repair would {cure.summary}."
        )
        return Report(facts, Reason(Code.NOT_ASKED, advice), about_live=True)

    def _idle_in_api(self, server: Server) -> str | None:
        shown = self.cloud.nova.server(server.uuid)
        if not shown:
            return (
                "Nova's databases say that the server is alive, but Nova's API does not show it. So the server is not "
                "repaired. Find out why the API does not show the server, and run again."
            )
        if shown.get("host_status") in ("DOWN", "UNKNOWN"):
            return (
                f"Nova's API says that the server's host {server.host} is down, so the server is not repaired. Bring "
                "that host back, and run again."
            )
        state = (shown.get("OS-EXT-SRV-ATTR:host"), shown.get("OS-EXT-STS:task_state"), shown.get("locked"))
        return None if state == (server.host, None, bool(server.state.locked)) and server.unchanged() else OVERTAKEN


def _stuck(state: str) -> Reason:
    return Reason(
        Code.STUCK,
        f"The server is stuck in {state}, so it is not repaired. Fix the stuck state first. Module "
        "nova_stuck_server_cleanup tells you how.",
    )


def _obstacle(near: Neighbours) -> Reason | None:
    server = near.server
    if server.task or server.state.vm_state == "deleted":
        return _stuck(server.task or "deleted")
    if not server.offloaded and (server.host or "").lower() not in near.hosts.up:
        why = (
            f"The server's host {server.host} is down or has no compute service"
            if server.host
            else "The server has no host"
        )
        return Reason(
            Code.HOST_DOWN,
            f"{why}, so nothing is changed. A server is repaired only while its host is up, or while it is shelved "
            "offloaded. Run again once the server is on a host that is up.",
        )
    if revived_among(server.cell, [server.uuid]):
        return Reason(
            Code.REVIVED,
            "Database rows that the server needs are marked as deleted or are missing, so the server is not repaired. "
            "Restore those rows first, and run again.",
        )
    return None
