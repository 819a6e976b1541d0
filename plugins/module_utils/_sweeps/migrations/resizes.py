"""Decides what to do with a resize or a cold migration that has not ended. It does no I/O."""

from __future__ import annotations

from dataclasses import replace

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


def of_overtaken(server: Server, move: Move, history: Timeline, extra: Extra) -> Cure[MoveWrites] | Report | None:
    """With two rows that are finished, the owner's confirm would take the old one."""
    later = [one for one in server.moves.all if one.id > move.id]
    if later and server.state.vm_state == "resized" and extra.names(move):
        return _reused(move)
    unshelve = history.from_request(move, ASKED_BY).last("unshelve")
    if (unshelve and unshelve.succeeded) or any(one.type in RESIZES and one.status == "finished" for one in later):
        return overtaken(move, extra, Despite.DOUBT)
    if not server.moves.arrivals_after(move):
        return None
    cure = overtaken(move, extra)
    snapshot = (
        f"If Nova keeps its own disks on Ceph, also remove the snapshot {server.uuid}_disk@nova-resize, or a later "
        "resize fails and may go back to it."
    )
    return cure if move.status in _BEFORE_LEAVING else replace(cure, facts=cure.facts.adding(snapshot))


def _reused(move: Move) -> Report:
    """A resize takes over any row that an earlier one left at pre-migrating, so its row need not be the newest."""
    evidence = (
        f"The server's resize waits for its owner, but Nova has used the row of an older resize for it. That row names "
        f"{move.source} as the source, which may be out of date."
    )
    reason = needs_person(
        f"Nothing is changed. If {move.source} has the folder {move.server}_resize, the owner can confirm or revert "
        "the resize as usual. If another host has it, only confirm, and then remove that folder."
    )
    return Report(facts_of(move)._replace(kind="stuck_resize", evidence=evidence), reason, about_live=True)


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
