"""Decides what to do with a resize or a cold migration that has not ended. It does no I/O."""

from __future__ import annotations

from ..._base.reasons import needs_person
from ..._engine.verdict import Report
from ..._nova.migrations import RESIZES, Move
from ..live.actions import Timeline
from ..live.extra import Extra
from ..live.rules import Cure, Despite
from ..live.server import Server
from . import confirming, resize_rollback
from .confirming import ASKED_BY
from .leftovers import MoveWrites, facts_of, overtaken
from .stalled import Stalled

_BEFORE_LEAVING = ("accepted", "pre-migrating", "migrating")


def is_healthy(server: Server, move: Move, history: Timeline) -> bool:
    """Return whether the resize only waits for its owner. That costs no request to find out."""
    waits = (server.state.vm_state, move.status) == ("resized", "finished") and move == server.moves.all[-1]
    return waits and not history.from_request(move, ASKED_BY).last("confirmResize", "revertResize")


def of_overtaken(server: Server, move: Move, history: Timeline, extra: Extra) -> Cure[MoveWrites] | None:
    """With two rows that are finished, the owner's confirm would take the old one."""
    later = [one for one in server.moves.all if one.id > move.id]
    unshelve = history.from_request(move, ASKED_BY).last("unshelve")
    if (unshelve and unshelve.succeeded) or any(one.type in RESIZES and one.status == "finished" for one in later):
        return overtaken(move, extra, Despite.DOUBT)
    return overtaken(move, extra) if server.moves.arrivals_after(move) else None


def decide(stalled: Stalled, *, locked_by_us: bool) -> Cure[MoveWrites] | Report:
    move = stalled.records.move
    since, facts = stalled.history.from_request(move, ASKED_BY), facts_of(move)._replace(kind="stuck_resize")
    if move.status in _BEFORE_LEAVING:
        return resize_rollback.decide(stalled, since, facts)
    if move.status in ("finished", "confirming", "reverting"):
        return confirming.decide(stalled, since, facts, locked_by_us=locked_by_us)
    reason = needs_person(
        f"The guest was stopped on {move.source}, and {move.destination} has not started it. Do not reboot the server "
        f"or reset its state. The request may be waiting for nova-compute on {move.destination}, so start that if it "
        f"is down. Until the resize has finished, keep the folder {move.server}_resize on {move.source}: it has the "
        "server's local disks."
    )
    return Report(facts._replace(urgent=True), reason, about_live=True)
