"""The one rule for whether a live server's guest may be on another host than Nova says. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._base.naming import named
from ..._base.reasons import Reason, needs_person
from ..._hypervisors.witness import Hypervisors
from ..._nova.evacuations import how_to_end
from ..._nova.migrations import EVACUATION, LIVE_MIGRATION, RESIZES, End, Move
from .server import Server
from .sightings import Located, ask_the_hypervisors

BINDING, ATTACHMENT = "the server's active port binding", "the server's volume attachment"
ONLY_IF_RUNNING = (
    "Nova's records are corrected only for a guest that runs. Do not start the server through Nova. If the guest has "
    "the server's newest disk, start or resume it with virsh on its host, and run again."
)


class Whereabouts(NamedTuple):
    """What Nova's databases and the hypervisors say."""

    server: Server
    known_hosts: Collection[str]
    hypervisors: Hypervisors
    unshelved: datetime | None = None
    """When the last unshelve began."""


class Signs(NamedTuple):
    """What the other services say. A caller that has not asked a service leaves its part empty."""

    named: Sequence[tuple[str, str | None]] = ()
    """Each BINDING or ATTACHMENT, with its host."""
    allocated: Collection[End] = ()
    """The compute nodes on which the server has an allocation. A host of None is not known."""
    kept_by: Collection[str] = ()
    """If the server has no allocation: the migrations that have one."""


class Elsewhere(NamedTuple):
    why: str
    other: End
    move: Move | None = None


def elsewhere(where: Whereabouts, signs: Signs) -> Elsewhere | None:
    return by_moves(where) or failed_late(where.server, signs) or _seen(where) or _disagreeing(where, signs)


def by_moves(where: Whereabouts) -> Elsewhere | None:
    """This needs no signs, so it also works while the other services are down."""
    server = where.server
    if move := ended_elsewhere(where):
        return Elsewhere(f"Migration {move.name} is {move.status}", End(move.destination, move.destination_node), move)
    for move in server.moves.unsettled:
        return Elsewhere(f"Migration {move.name} is still marked {move.status}", move.other_end(server.host), move)
    return None


def ended_elsewhere(where: Whereabouts) -> Move | None:
    """Return a finished migration that took the guest to another host than the one that Nova names."""
    server, hypervisors = where.server, where.hypervisors
    if not (move := server.moves.ended_elsewhere(server.host, server.launched)):
        return None
    destination = (move.destination or "").lower()
    # Someone who renames a host by SQL leaves the old name in the migrations.
    renamed = not is_host(move.source, server.host) and destination not in where.known_hosts
    # The row of an evacuation changes again when its source comes back, which can be after an unshelve.
    unshelved = where.unshelved and move.began and where.unshelved >= move.began
    seen = {one.host for one in hypervisors.guests.get(server.uuid, ())}
    looked = destination in hypervisors.checked and seen == {(server.host or "").lower()}
    return None if renamed or unshelved or looked else move


def failed_late(server: Server, signs: Signs) -> Elsewhere | None:
    """Find a failed migration during which the guest may have moved.

    If the source host dies after the guest has left, it marks the migration as failed, and Nova still names the source
    as the server's host.
    """
    for move in server.moves.failed:
        other = move.other_end(server.host)
        if is_host(other.host, server.host):
            continue
        there = [sign for sign, host in signs.named if is_host(host, other.host)]
        if any(_is_node(node, other) for node in signs.allocated):
            there.append("the server's allocation")
        failed = f"Migration {move.name} failed, and"
        if there:
            return Elsewhere(
                f"{failed} {other.host or other.node} has {' and '.join(dict.fromkeys(there))}", other, move
            )
        # A second attempt makes Nova delete the server's own allocation. A migration that Nova rolled back holds no
        # allocation.
        if move.type == LIVE_MIGRATION and other.host and server.host and move.name in signs.kept_by:
            return Elsewhere(f"{failed} Nova never gave the server its allocation back", other, move)
    return None


def _is_node(node: End, end: End) -> bool:
    both = [(one.lower(), other.lower()) for one, other in zip(node, end) if one and other]
    return bool(both) and all(one == other for one, other in both)


def _seen(where: Whereabouts) -> Elsewhere | None:
    server, hypervisors = where.server, where.hypervisors
    if server.quiet_since and server.quiet_since >= hypervisors.taken:
        return None
    for seen in hypervisors.elsewhere(server.uuid, server.host):
        if seen.guest["active"]:
            return Elsewhere(f"A hypervisor shows the server's guest {seen}", End(seen.where, None))
    return None


def _disagreeing(where: Whereabouts, signs: Signs) -> Elsewhere | None:
    server = where.server
    # An abandoned migration explains an attachment on its destination, but never an active port binding there.
    expected = [move.destination for move in server.moves.abandoned(server.host)]
    for sign, host in signs.named:
        is_ours = any(is_host(host, known) for known in where.known_hosts)
        explained = sign == ATTACHMENT and any(is_host(host, one) for one in expected)
        if server.host and is_ours and not (is_host(host, server.host) or explained):
            return Elsewhere(f"Nova's records disagree: {sign} is on {host}", End(host, None))
    return None


def doubt(where: Whereabouts, signs: Signs) -> Reason | None:
    """Return why we do not know where the guest is, and what to do. Until we know, nothing of the server is changed."""
    server = where.server
    if server.lost_evacuations:
        return needs_person(how_to_end(server.lost_evacuations))
    if not (found := elsewhere(where, signs)):
        return None
    if found.move and found.move.open and found.move.type in RESIZES:
        return needs_person(
            f"{found.why}, so a resize has stopped halfway. No other repair changes this server until the resize has "
            "ended. The finding of step migrations, or of the module nova_migration_cleanup, says what to do."
        )
    return _where_it_is(where, found)


def _where_it_is(where: Whereabouts, found: Elsewhere) -> Reason:
    server, hypervisors, other = where.server, where.hypervisors, found.other.host
    own, seen = server.host or "no host", hypervisors.guests.get(server.uuid, ())
    caution = "Do not reboot, migrate, resize or evacuate the server, because that could start a second guest."
    asked = [host.lower() for host in (server.host, other) if host and host.lower() in where.known_hosts]
    fresh = not (server.quiet_since and server.quiet_since >= hypervisors.taken)
    if not (fresh and hypervisors.lists and all(hypervisors.believes(host, but_for=server.uuid) for host in asked)):
        if found.move and found.move.open and server.moves.arrivals_after(found.move):
            caution += f" If that host is gone for good, add it to {named('retired_hosts')}, which ends the migration."
        return ask_the_hypervisors(
            server.uuid,
            f"{found.why}. So the guest may be on {other or 'another host'}, although Nova says that it is on {own}. "
            f"{caution}",
        )
    shown = f"{found.why}. Nova says that the server is on {own}, and its guest is {Located(seen, None).shown}."
    if seen[1:]:
        return needs_person(f"{shown} {caution} The finding of step guests says how to remove the wrong guest.")
    if not seen:
        return needs_person(
            f"{shown} So the server is down. Its newest disk may be in a folder on {other or 'another host'}, so look "
            "there before you start it."
        )
    if found.move and found.move.open and found.move.type == EVACUATION:
        return needs_person(
            f"{shown} {caution} Nova ends the evacuation when nova-compute starts on {found.move.source}."
        )
    if seen[0].guest["state"] != "running":
        return needs_person(f"{shown} {caution} {ONLY_IF_RUNNING}")
    return needs_person(
        f"{shown} {caution} No other repair changes this server until Nova's records agree with that. The findings of "
        "steps server_repair and migrations say how."
    )
