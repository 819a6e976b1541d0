"""The one rule for whether a deleted server's guest is gone. It does no I/O.

Time is no proof, because a host may be away for any length of time, and may be set up to destroy nothing. `cleaned` is
no proof either: libvirt sets it on a live server after a shelve or a move, and a host sets it without looking for a
guest.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

ANY_HOST = ""
"""Stands for a host that no record names."""
COMPLETED = "completed"
ARRIVED = (COMPLETED, "confirmed")
# `failed` is not among these. A host writes it once it has removed the files, whatever became of the guest.
TIDY_MOVES = (*ARRIVED, "cancelled", "reverted")
# A host marks the row when it has removed the files, and looks for the guest up to 30 minutes later.
_REAPER_HAS_RUN = timedelta(hours=1)
_SHUT_DOWN = 4

UNFINISHED, MOVED, NAMED, UNRECORDED, SILENT = "unfinished", "moved", "named", "unrecorded", "silent"
"""Why a host may have the guest."""


class PastMove(NamedTuple):
    status: str | None
    source: str | None
    destination: str | None
    began: datetime | None = None


class History(NamedTuple):
    """What is left of a server's actions. A purge or a trim removes the oldest first."""

    has_actions: bool = False
    has_events: bool = False
    delete_asked: datetime | None = None
    """When the last delete action was recorded."""
    terminated: bool = False
    """Whether a host has recorded that it carried out a delete."""


class Ending(NamedTuple):
    """What Nova recorded about a deleted server. Host names are in lower case."""

    host: str | None = None
    launched_on: str | None = None
    power_state: int | None = 0
    launched: bool = False
    shelved: bool = False
    """Whether it has the mark of a shelve. A server that boots from a volume never gets that mark."""
    has_node: bool = False
    cleaned: bool = False
    findable: bool = True
    """Whether `deleted` is the row's id. A host never sees a row that has another value there."""
    launched_at: datetime | None = None
    terminated_at: datetime | None = None
    deleted_at: datetime | None = None
    updated_at: datetime | None = None
    history: History = History()
    moves: Sequence[PastMove] = ()
    """The oldest first."""


class HostFacts(NamedTuple):
    """What is known about the hosts now."""

    with_service: Collection[str]
    reaping: Collection[str]
    """The hosts that are known to be up, unless Nova is set up to leave forgotten guests alone."""
    answered: Mapping[str, datetime]
    """When each host was asked for its guests. A server that is in a list is held by that, and not by this rule."""
    silent: Collection[str]
    """The hosts that were asked, and gave no list."""


class Doubt(NamedTuple):
    """Nothing proves that the guest is gone, so what it may be using stays."""

    hosts: Mapping[str, str]
    """Each host that may have the guest, and why."""
    keeps_rows: bool


def doubt(ending: Ending, hosts: HostFacts, now: datetime, named: Collection[str] = ()) -> Doubt | None:
    """Return None if the guest is proven to be gone. `named` are further hosts on which a service still has it."""
    since = max(filter(None, (ending.deleted_at, ending.terminated_at)), default=ending.updated_at)

    def is_clear(host: str) -> bool:
        if host == ANY_HOST:
            return all(map(is_clear, hosts.with_service))
        asked = hosts.answered.get(host)
        return host not in hosts.with_service or bool(asked and asked >= (since or asked))

    possible = {**dict.fromkeys(named, NAMED), **suspects(ending)}
    left = {host: why for host, why in possible.items() if not is_clear(host)}
    # The operator asked for this witness, so even a delete that looks finished waits for it.
    left.update({host: SILENT for host in (ending.host, *possible) if host and host in hosts.silent})
    if not left:
        return None
    # A mark in the row does not say which host made it, so only the server's own host can show that it had its chance.
    only_own = ending.host is not None and left == {ending.host: UNFINISHED} and ending.host in hosts.reaping
    return Doubt(left, keeps_rows=not (only_own and _had_its_chance(ending, now)))


def suspects(ending: Ending) -> dict[str, str]:
    """Return each host that may have the guest according to the records alone, and why."""
    found: dict[str, str] = {}
    # A move that failed because it found no host has moved nothing.
    moves = [move for move in ending.moves if move.destination or move.status not in ("error", "failed")]
    for move in moves:
        for host in filter(None, (move.source, move.destination)):
            if move.status in ARRIVED:  # the host has taken the guest in or let it go, so it has no older copy
                found.pop(host, None)
            elif move.status not in TIDY_MOVES and host != ending.host:
                found[host] = MOVED
    last = next((move for move in reversed(moves) if move.status in ARRIVED), None)
    if last and last.destination and _still_names_the_source(ending, last):
        found[last.destination] = MOVED
    if ending.host:
        return found if _host_finished_the_delete(ending) else {ending.host: UNFINISHED, **found}
    offloaded = ending.shelved or (ending.power_state == _SHUT_DOWN and not ending.has_node)
    if offloaded or not (ending.launched or ending.power_state):
        return found
    return {ending.launched_on or ANY_HOST: UNRECORDED, **found}


def _still_names_the_source(ending: Ending, move: PastMove) -> bool:
    """An unshelve brings a server back to that host with no move, but launches it again."""
    launched_since = ending.launched_at and move.began and ending.launched_at > move.began
    return move.status == COMPLETED and ending.host == move.source != move.destination and not launched_since


def _host_finished_the_delete(ending: Ending) -> bool:
    history, terminated = ending.history, ending.terminated_at
    if ending.power_state:  # only the host clears it
        return False
    if history.terminated:
        return True
    if not (ending.findable and terminated):
        return False
    if history.delete_asked:
        # A host also deletes with no event, at its restart or in a reclaim. The API writes the action after a local
        # delete, and before any other. Within one second, only a history without any events leaves that open.
        in_order = history.delete_asked < terminated
        return in_order or (history.delete_asked == terminated and ending.launched and not history.has_events)
    if history.has_actions:
        return False  # older actions are still there, so no delete was ever recorded
    # With no history, a power state that was cleared is the proof. A build has none yet, so the host must also have
    # removed the files before the row was deleted.
    return ending.launched or (ending.cleaned and not _touched_after_the_delete(ending))


def _touched_after_the_delete(ending: Ending) -> bool:
    return bool(ending.updated_at and ending.deleted_at and ending.updated_at > ending.deleted_at)


def _had_its_chance(ending: Ending, now: datetime) -> bool:
    long_enough = ending.updated_at is not None and now - ending.updated_at > _REAPER_HAS_RUN
    return ending.findable and ending.cleaned and _touched_after_the_delete(ending) and long_enough
