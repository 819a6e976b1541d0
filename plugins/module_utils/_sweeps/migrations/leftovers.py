"""Decides what to do with a migration that never ended or failed late, or a spare binding. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._base.losses import Loss
from ..._base.reasons import Reason, needs_person
from ..._base.result import Values
from ..._cloud.placement import Claim
from ..._cloud.ports import ACTIVE, HOST, INACTIVE, Curl, hosts_with
from ..._cloud.shapes import Binding, Port
from ..._db.rows import RowChange
from ..._engine.verdict import Action, Facts, Report
from ..._nova.migrations import ARRIVED, EVACUATION, FAILED, LIVE_MIGRATION, Move
from ..._nova.network_cache import CacheEntry
from ..live.extra import Extra, ending
from ..live.rules import Cure, Despite
from ..live.server import NO_EDITS, Edits, Server
from ..live.sightings import Located
from ..live.whereabouts import Signs, Whereabouts, doubt, ended_elsewhere, failed_late
from ..volumes.disk_facts import DiskWrite

ROLL_BACK = Action("roll_back_migration", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
CLOSE = Action("close_migration", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)

DELETE_BINDING = Action("delete_binding", destroys=False, loses=Loss.BINDINGS, undo_note=None)

LOST_GUEST = "lost_guest"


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


class Confirm(NamedTuple):
    move: Move
    prepare: Edits
    """Locks the server, and puts it and the migration into the state in which Nova accepts a confirm."""
    ask: bool
    """False if only the lock of an earlier run is left."""


class MoveWrites(NamedTuple):
    """The writes, in their order. The row is closed last, so that the next run finds an interrupted rollback again."""

    first: Edits = NO_EDITS
    disks: Sequence[DiskWrite] = ()
    ports: Sequence[BoundPort] = ()
    claims: Sequence[Claim] = ()
    spec: RowChange | None = None
    last: Edits = NO_EDITS
    about_reboot: str = ""
    """Whether the server may be rebooted, if a write after the disks' fails."""
    confirm: Confirm | None = None
    """If this is set, there are no other writes."""


def closing(move: Move, extra: Extra) -> Edits:
    return {"migrations": [ending(move, "error")], "instance_extra": extra.without_context(move)}


def facts_of(move: Move) -> Facts:
    details = {"migration": move.name, "status": move.status, "source": move.source, "destination": move.destination}
    return Facts("abandoned_migration", f"{_what(move)} is still marked {move.status}.", move.changed, details=details)


def _what(move: Move) -> str:
    return f"The server's {move.type or 'migration'} from {move.source} to {move.destination or 'another host'}"


def overtaken(move: Move, extra: Extra, despite: Despite = Despite.NOTHING) -> Cure[MoveWrites]:
    facts = facts_of(move).adding(
        "The server has moved since then, but both hosts still count this migration as in progress, so neither can be "
        "removed."
    )
    before, writes = {"migration": facts.details}, MoveWrites(last=closing(move, extra))
    return Cure(facts, CLOSE, "mark the migration as failed", before, writes, despite=despite)


def of_move(move: Move, where: Whereabouts, signs: Signs, extra: Extra) -> Cure[MoveWrites] | Report | Facts | None:
    """Return only the facts for a migration that must be rolled back, because that takes more reading."""
    server, facts, what = where.server, facts_of(move), _what(move)
    if move.type == EVACUATION and move.open and move not in server.moves.unsettled:
        return _spare_evacuation(server, move, extra)
    if move.status in ARRIVED:
        evidence = f"{what} is {move.status}, but Nova says that the server is on {server.host}."
        lost = ended_elsewhere(where) == move
        return _lost(where, signs, facts._replace(kind=LOST_GUEST, evidence=evidence)) if lost else None
    if not move.open:
        failure = failed_late(server, signs)
        facts = facts._replace(
            kind=LOST_GUEST, evidence=f"{what} failed, perhaps after the guest had already left the source host."
        )
        return _lost(where, signs, facts) if failure and failure.move == move else None
    if move in server.moves.unsettled:
        return _lost(where, signs, facts._replace(kind=LOST_GUEST))
    if move in server.moves.abandoned(server.host):
        evidence = (
            f"{facts.evidence} Nova has abandoned the migration, and the guest never left the source host. The "
            "next live migration will fail, and a reboot can disconnect the guest from its volumes. The "
            "destination may keep a folder for the server. Unless the hosts share storage, remove that folder on "
            "the destination, or the next migration fails with DestinationDiskExists."
        )
        return facts._replace(evidence=evidence)
    return overtaken(move, extra)


def _spare_evacuation(server: Server, move: Move, extra: Extra) -> Cure[MoveWrites] | None:
    """The source reads the row when it comes back, and destroys its old guest. So another row must do that job."""
    if not (move.never_arrived and any(is_host(one.source, move.source) for one in server.moves.arrivals_after(move))):
        return None
    cure = overtaken(move, extra, Despite.NO_HOST)
    danger = f"If the server ever returns to {move.source}, the next start of nova-compute there destroys its guest."
    return replace(cure, facts=cure.facts.adding(danger))


def without_a_guest(
    server: Server, move: Move, located: Located, extra: Extra, retired: Collection[str]
) -> Cure[MoveWrites] | None:
    """End a live migration that is still marked running although the server has moved since, if it left no guest."""
    later = server.moves.arrivals_after(move)
    if not (move.open and later) or server.lost_evacuations:
        return None
    cleared = [server.host, *(one.source for one in later if one.type != EVACUATION), *retired]
    if all(any(is_host(end, host) for host in cleared) for end in (move.source, move.destination)):
        return overtaken(move, extra, Despite.DOUBT)
    if located.only and is_host(located.only.host, server.host):
        return replace(overtaken(move, extra, Despite.DOUBT), located=located)
    return None


def as_not_begun(server: Server, move: Move, located: Located) -> tuple[Server, Move] | None:
    """If the guest is proven never to have left, return the server and the move as they are for a rollback."""
    moves = server.moves
    stayed = is_host(located.running_on, server.host) and is_host(move.source, server.host)
    others = [one for one in moves.unsettled if one != move]
    if not (stayed and move.type == LIVE_MIGRATION and move in moves.recent) or others or server.lost_evacuations:
        return None
    early = move._replace(status="preparing")
    mark = server.mark._replace(moves=moves._replace(all=tuple(early if one == move else one for one in moves.all)))
    return replace(server, mark=mark), early


def left_only_a_claim(move: Move, where: Whereabouts, signs: Signs, located: Located) -> bool:
    """Return whether nothing but the allocation says that a failed resize or evacuation took the guest away."""
    host = where.server.host
    stayed = is_host(located.running_on, host) and is_host(move.source, host)
    other_doubt = doubt(where, signs._replace(allocated=()))
    return stayed and move.status in FAILED and move.type != LIVE_MIGRATION and not other_doubt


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
