"""Decides whether to end an evacuation whose source would destroy the server's only guest. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.host_names import is_host
from ..._base.losses import Loss
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.placement import resources_of
from ..._cloud.ports import HOST
from ..._engine.verdict import ANY_AGE, Action, Facts, Report
from ..._nova.evacuations import LostEvacuation
from ..._nova.migrations import EVACUATION, Move
from ..live.actions import Act, may_still_run
from ..live.extra import ending
from ..live.rules import Cure, Despite
from ..live.server import Server
from ..live.sightings import ask_the_hypervisors
from .leftovers import MoveWrites
from .stalled import Stalled

END_EVACUATION = Action("end_evacuation", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
LOST_EVACUATION = "lost_evacuation"
_TASK = "rebuilding"


def facts_of(lost: LostEvacuation) -> Facts:
    """The warning cannot wait for the minimum age, because the operator may be about to start that host."""
    return Facts(
        LOST_EVACUATION,
        f"An evacuation from {lost.source} is marked {lost.status}, but Nova says that the server is on that host.",
        ANY_AGE,
        details={"migration": lost.name, "status": lost.status, "source": lost.source},
        urgent=True,
    )


def under_way(server: Server, lost: LostEvacuation) -> bool:
    return bool(server.task and lost.changed and may_still_run(None, lost.changed))


def decide(stalled: Stalled, lost: LostEvacuation, rows: Sequence[Move]) -> Cure[MoveWrites] | Report:
    """`rows` are all of the server's lost evacuations. One that stayed would be as harmful as all, so all are ended."""
    records, facts = stalled.records, facts_of(lost)
    server = records.server
    seen = [_before_a_rebuild(stalled, move) for move in rows]
    pending = [move for move in seen if not _came_back(stalled, move)]
    for move in pending:
        if refusal := _refusal(stalled, move):
            return Report(facts, refusal, about_live=True)
    has_task = bool(pending) and server.task == _TASK
    # The owner's own rebuild sets the same task.
    ends_task = has_task and not stalled.history.from_last("evacuate", "rebuild").last("rebuild")
    first = {
        "migrations": [ending(row, "completed" if one.status == "done" else "error") for row, one in zip(rows, seen)],
        "instance_extra": records.extra.without_context(*rows),
        "instances": [server.edit(task_state=None)] if ends_task else [],
    }
    has = resources_of(records.own)
    claims = records.trimmed if pending and records.node in has else []
    if any(not _passed_the_conductor(_requests(stalled, move)) for move in pending):
        facts = facts.adding(
            "The request may still be on its way to a conductor, which would begin the evacuation again. So run this "
            f"step once more just before you start nova-compute on {lost.source}."
        )
    if has_task and not ends_task:
        facts = facts.adding(
            "The server's rebuild would mark the evacuation done again. So run this step once more after that rebuild, "
            f"before you next restart nova-compute on {lost.source}."
        )
    if pending and records.extra.has_device_profile:
        facts = facts.adding(
            "Do not start or reboot the server: Nova may have given it another host's accelerators. Once its host is "
            "up, shelve, offload and unshelve the server, which claims them anew."
        )
    before = {"migrations": {move.name: move.status for move in rows}, "task_state": server.task, "allocations": has}
    writes = MoveWrites(first, claims=claims, about_reboot=f"nova-compute on {lost.source} may be started now.")
    despite = Despite.NO_HOST | Despite.DOUBT | (Despite.TASK if has_task else Despite.NOTHING)
    located = stalled.located if any(_needs_lists(stalled, move) for move in pending) else None
    return Cure(facts, END_EVACUATION, "end the evacuation", before, writes, None, despite, located)


def _before_a_rebuild(stalled: Stalled, move: Move) -> Move:
    """A plain rebuild takes over an accepted evacuation's row, and marks it done although the server has not moved."""
    since = stalled.history.from_request(move, ["evacuate"]).acts
    rebuilt = any(act.name == "rebuild" and act.succeeded for act in since)
    return move._replace(status="accepted") if rebuilt and move.status == "done" and move.never_arrived else move


def _came_back(stalled: Stalled, move: Move) -> bool:
    """Return whether the server has left the source and returned, so that only the row is out of date."""
    server = stalled.records.server
    unshelve = stalled.history.from_request(move, ["evacuate"]).last("unshelve")
    last = server.moves.arrivals_after(move)[-1:]
    return bool(unshelve and unshelve.succeeded) or any(is_host(one.destination, server.host) for one in last)


def _requests(stalled: Stalled, move: Move) -> list[Act]:
    return [act for act in stalled.history.from_request(move, ["evacuate"]).acts if act.name == "evacuate"]


def _passed_the_conductor(requests: Sequence[Act]) -> bool:
    passed = (any(event.name == "rebuild_server" and event.ended for event in act.events) for act in requests)
    return bool(requests) and all(passed)


def _needs_lists(stalled: Stalled, move: Move) -> bool:
    """Return False only if Nova's own records prove that no host has begun to build a second guest."""
    server, requests = stalled.records.server, _requests(stalled, move)
    events = [event for act in requests for event in act.on_hosts]
    if not requests or (move.status == "accepted" and move.never_arrived):
        return not requests or bool(events)
    # A request that comes after its evacuation was ended gets a new row. The host refuses it, as the task is gone,
    # and then saves its own copy of that task.
    ended_before = any(
        one.type == EVACUATION and one.status == "error" and one.never_arrived and _requests(stalled, one) == requests
        for one in server.moves.all
    )
    refused = bool(events) and all(event.result == "Error" for event in events)
    return not (move.status == "pre-migrating" and ended_before and refused)


def _refusal(stalled: Stalled, move: Move) -> Reason | None:
    server, located, there = stalled.records.server, stalled.located, move.destination or "another host"
    elsewhere = [seen for seen in located.guests if not is_host(seen.host, server.host)]
    if elsewhere:
        return needs_person(
            f"The server's guest is {located.shown}, so the evacuation is not ended. Do not reboot the server, because "
            f"that could start a second guest. Unless {there} finishes the evacuation, save what that guest has "
            f"written, and copy the folder {server.uuid} on {move.source} to a safe place before nova-compute starts "
            "there."
        )
    if move.status == "done" or server.task not in (None, _TASK):
        if located.gap and located.gap.code is Code.NEEDS_LISTS:
            return ask_the_hypervisors(server.uuid, f"{there} may have started a guest. Do not reboot the server.")
        return needs_person(
            f"The evacuation got so far that {there} may have taken over the server's volumes, but it has no guest. "
            f"Do not reboot the server. Copy the folder {server.uuid} on {move.source} to a safe place before "
            "nova-compute starts there."
        )
    return _not_yet(stalled, move) or _astray(stalled) or (located.gap if _needs_lists(stalled, move) else None)


def _not_yet(stalled: Stalled, move: Move) -> Reason | None:
    waiting = "The request may be waiting for it, so the evacuation is not ended. Start it, and run again."
    if not stalled.conductors_up:
        return needs_person(f"No nova-conductor is up. {waiting}")
    if move.destination and not stalled.is_up(move.destination):
        return needs_person(f"nova-compute on the destination {move.destination} is not up. {waiting}")
    last = next(reversed(_requests(stalled, move)), None)
    return may_still_run(last, move.changed) if stalled.records.server.task or (last and last.half_ran) else None


def _astray(stalled: Stalled) -> Reason | None:
    records, host = stalled.records, stalled.records.server.host
    if port := records.port_elsewhere:
        return needs_person(
            f"Port {port['id']} is bound to {port.get(HOST) or 'no host'}, so the guest would have no network, and the "
            "evacuation is not ended. Bind the port back with this command, and run again:",
            f"openstack port set --host {host} {port['id']}",
        )
    for device, volume, *_rest in records.disks:
        at_home = [one.id for one in volume.own if is_host(one.host, host) or one.bare]
        if device.attachment_id not in at_home or len(at_home) < len(volume.own):
            return needs_person(
                f"Volume {volume.id} is not attached to {host} alone, so another host may have begun to use it, and "
                f"the evacuation is not ended. Copy the folder {records.server.uuid} on {host} to a safe place before "
                "nova-compute starts there."
            )
    return None
