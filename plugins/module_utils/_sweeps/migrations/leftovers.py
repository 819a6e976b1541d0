"""Decides what to do with a migration that never ended or failed late, or a spare binding. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._base.reasons import Reason, needs_person
from ..._base.result import Values
from ..._base.times import now
from ..._cloud.placement import Claim
from ..._cloud.ports import ACTIVE, HOST, INACTIVE, Curl, hosts_with
from ..._cloud.shapes import Binding, Port
from ..._engine.verdict import ANY_AGE, Action, Facts, Report
from ..._nova.evacuations import LostEvacuation, how_to_end
from ..._nova.migrations import ARRIVED, EVACUATION, Move
from ..._nova.network_cache import CacheEntry
from ..live.rules import Cure
from ..live.server import Edit, Server
from ..live.whereabouts import Signs, Whereabouts, doubt, ended_elsewhere, failed_late
from ..volumes.disk_facts import DiskWrite

ROLL_BACK = Action("roll_back_migration", destroys=False, undo_note=None)
CLOSE = Action("close_migration", destroys=False, undo_note=None)

DELETE_BINDING = Action("delete_binding", destroys=False, undo_note=None)

_LOST_GUEST = "lost_guest"

_EVACUATION_TAKES = timedelta(minutes=10)


class BoundPort(NamedTuple):
    port: Port
    bindings: Sequence[Binding]
    cached: CacheEntry | None = None
    """Its entry in the server's network info cache."""

    @property
    def spare(self) -> list[str]:
        return sorted(hosts_with(self.bindings, INACTIVE))

    def is_in_place(self, server: Server) -> bool:
        """Return whether it has an active binding where Nova expects one. If not, an inactive one may be correct."""
        active = hosts_with(self.bindings, ACTIVE)
        in_place = server.offloaded or any(is_host(host, server.host) for host in active)
        return bool(active) and in_place and not any(is_host(host, server.host) for host in self.spare)

    def shown(self) -> Values:
        profile = self.port.get("binding:profile")
        return {"id": self.port["id"], HOST: self.port.get(HOST), "profile": profile, "inactive_bindings": self.spare}


class MoveWrites(NamedTuple):
    """The writes, in their order. The row is closed last, so that the next run finds an interrupted rollback again."""

    disks: Sequence[DiskWrite] = ()
    ports: Sequence[BoundPort] = ()
    claims: Sequence[Claim] = ()
    context: Edit | None = None
    close: Move | None = None
    about_reboot: str = ""
    """Whether the server may be rebooted, if a write after the disks' fails."""


def of_lost_evacuation(server: Server, lost: LostEvacuation, *, has_subject: bool) -> Report:
    # This cannot wait for the minimum age, because the operator is about to start that host.
    just_begun = server.task and lost.changed and now() - lost.changed < _EVACUATION_TAKES and not has_subject
    facts = Facts(
        "lost_evacuation",
        f"An evacuation from {lost.source} is marked {lost.status}, but Nova says that the server is on that host.",
        lost.changed if just_begun else ANY_AGE,
        details={"migration": lost.name, "status": lost.status, "source": lost.source},
        urgent=True,
    )
    return Report(facts, needs_person(how_to_end(server.lost_evacuations)), about_live=True)


def of_move(move: Move, where: Whereabouts, signs: Signs) -> Cure[MoveWrites] | Report | Facts | None:
    """Return only the facts for a migration that must be rolled back, because that takes more reading."""
    server = where.server
    details = {
        "migration": move.name,
        "status": move.status,
        "source": move.source,
        "destination": move.destination,
    }
    what = f"The server's {move.type or 'migration'} from {move.source} to {move.destination or 'another host'}"
    facts = Facts("abandoned_migration", f"{what} is still marked {move.status}.", move.changed, details=details)
    if move.type == EVACUATION and move.open and move not in server.moves.unsettled:
        return None  # the source host reads this row when it comes back, and then destroys its copy of the guest
    if move.status in ARRIVED:
        evidence = f"{what} is {move.status}, but Nova says that the server is on {server.host}."
        lost = ended_elsewhere(where) == move
        return _lost(where, signs, facts._replace(kind=_LOST_GUEST, evidence=evidence)) if lost else None
    if not move.open:
        failure = failed_late(server, signs)
        facts = facts._replace(
            kind=_LOST_GUEST, evidence=f"{what} failed, perhaps after the guest had already left the source host."
        )
        return _lost(where, signs, facts) if failure and failure.move == move else None
    if move in server.moves.unsettled:
        return _lost(where, signs, facts._replace(kind=_LOST_GUEST))
    if move in server.moves.abandoned(server.host):
        evidence = (
            f"{facts.evidence} Nova has abandoned the migration, and the guest never left the source host. The "
            "next live migration will fail, and a reboot can disconnect the guest from its volumes. The "
            "destination may keep a folder for the server. Unless the hosts share storage, remove that folder on "
            "the destination, or the next migration fails with DestinationDiskExists."
        )
        return facts._replace(evidence=evidence)
    evidence = (
        f"{facts.evidence} The server has moved since then, but both hosts still count this migration as in progress."
    )
    writes = MoveWrites(close=move)
    return Cure(
        facts._replace(evidence=evidence), CLOSE, "mark the migration as failed", {"migration": details}, writes
    )


def _lost(where: Whereabouts, signs: Signs, facts: Facts) -> Report | None:
    reason = doubt(where, signs)
    return Report(facts._replace(urgent=True), reason, about_live=True) if reason else None


def of_port(left: BoundPort, where: Whereabouts, signs: Signs, curl: Curl) -> Cure[MoveWrites] | Report | None:
    server, port = where.server, left.port
    # If a migration has its own finding, that finding also covers the port bindings.
    if not left.spare or server.moves.abandoned(server.host) or server.moves.unsettled or failed_late(server, signs):
        return None
    hosts = ", ".join(left.spare)
    facts = Facts(
        "spare_binding",
        f"Port {port['id']} has an inactive binding on {hosts}. Every live migration of the server to a host with "
        "such a binding fails.",
        server.quiet_since,
        details={"inactive_bindings": left.spare},
        port=port["name"],
    )
    if not left.is_in_place(server):
        return Report(facts, doubt(where, signs) or no_active_binding(server, left, curl), about_live=True)
    return Cure(
        facts, DELETE_BINDING, "delete the inactive port binding", {"port": left.shown()}, MoveWrites(ports=[left])
    )


def no_active_binding(server: Server, left: BoundPort, curl: Curl) -> Reason:
    host = server.host
    return needs_person(
        f"Port {left.port['id']} has no active binding on {host or 'any host'}. Its inactive binding may be the "
        f"correct one, so nothing is changed. Find the guest with virsh domstate {server.uuid}. If the guest is "
        "where Nova says, put a token with the service role into TOKEN, and run:",
        curl.bind_again(left.port, left.bindings, left.spare, host or "", left.cached),
    )
