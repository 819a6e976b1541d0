"""Advice for the operator about a live server's allocation. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._base.reasons import Reason, needs_person
from ..._nova.evacuations import how_to_end
from ..._nova.migrations import End
from ..live.rules import ROLL_BACK_FIRST
from ..live.server import Server
from ..live.whereabouts import Signs, Whereabouts, doubt


def heal_command(uuid: str) -> str:
    return f"nova-manage placement heal_allocations --force --instance {uuid}"


def lost_guest(where: Whereabouts, nodes: Collection[str]) -> Reason | None:
    """Return advice if a move may have left the guest on another host. The server has an allocation on `nodes`."""
    server, own = where.server, where.server.state.node
    if server.lost_evacuations:
        return needs_person(how_to_end(server.lost_evacuations))
    if own in nodes:
        return None
    if in_doubt := doubt(where, Signs(allocated=[End(None, node) for node in nodes])):
        return in_doubt
    claimed = (move.destination_node in (None, *nodes) for move in server.moves.abandoned(server.host))
    return ROLL_BACK_FIRST if any(claimed) else None


def misplaced(where: Whereabouts, nodes: Mapping[str, str], source: str | None) -> Reason:
    """Return the advice. `nodes` maps each node on which the server has an allocation to its provider.

    `source` is the host that the server was evacuated from, if it may still come back.
    """
    uuid, own = where.server.uuid, where.server.state.node
    if lost := lost_guest(where, nodes):
        return lost
    left = sorted(set(nodes) - {own})
    if own in nodes and source:
        return needs_person(
            f"The server was evacuated. {source} frees this allocation when its nova-compute next starts."
        )
    if own and own not in nodes:
        why = (
            "The server is not counted on its own host, so that host can be overbooked. Nova will not fix this by "
            "itself. Renaming a host causes this."
        )
        return needs_person(f"{why} To move the allocation, run:", heal_command(uuid))
    unset = f"openstack resource provider allocation unset --provider {nodes[left[0]]} {uuid}"
    return needs_person(
        f"Nova will not free this allocation by itself, so it keeps using capacity. If the guest is not on {left[0]}, "
        f"run:",
        unset,
    )


def unmatched(server: Server) -> Reason:
    return needs_person(
        f"Placement has no provider for node {server.state.node} of host {server.host}, so the server's allocation "
        "cannot be repaired, and nothing is changed. The host may have been renamed, or may be unable to register. "
        "Look for ResourceProviderCreationFailed in the log of nova-compute on that host. Once the host has a resource "
        "provider, the next repair will fix the server."
    )


def no_room(server: Server, why: str) -> str:
    if server.bare_metal:
        return (
            f"Node {server.state.node} has no room for the server's allocation: {why}. So the allocation is not "
            "repaired. Find out which other server has an allocation on that node, and whether Ironic has reserved it."
        )
    return (
        f"{server.host} has no room for the server's allocation: {why}. So the allocation is not repaired. Move other "
        "servers away from that host, or raise the host's allocation ratio. The next repair will then fix the "
        "allocation."
    )


def half_offloaded(server: Server) -> Reason:
    return needs_person(
        f"The server is shelved offloaded, but Nova still names {server.host} as its host, so its allocation is not "
        "changed. Do not clear the host by hand, because the next unshelve replaces it. If no host has the server's "
        "guest, run:",
        f"openstack resource provider allocation delete {server.uuid}",
    )


def only_the_scheduler(server: Server, why: Exception) -> Reason:
    cure = (
        needs_person("To have Nova work it out, run:", heal_command(server.uuid))
        if server.bare_metal
        else needs_person("A migration makes a new allocation. Run:", f"openstack server migrate {server.uuid}")
    )
    return cure.after(f"The correct allocation cannot be worked out, because {why}.")
