"""Finds a server's resource provider, and builds the stages that change the server's allocation."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.reasons import Code
from ..._cloud.placement import Claim, resources_of
from ..._cloud.service import CloudError, RefusedError
from ..._engine.fix import ForbiddenError, OvertakenError, Stage
from ..live.neighbours import Neighbours
from ..live.server import OFFLOADED, Server
from .advice import heal_command

# If the task state starts with one of these, Nova is about to replace or delete the allocation.
_LEAVING = ("deleting", "migrating", "resize", "rebuild", "shelving")
_TAKE_BACKS = 3


class NoRoomError(ForbiddenError):
    code = Code.NO_ROOM


def own_node(near: Neighbours) -> str | None:
    """Return the provider of the only compute node that has both the server's host and the server's node name."""
    state = near.server.state
    rows = near.server.cell.db.rows(
        "SELECT uuid FROM compute_nodes WHERE deleted = 0 AND host = %s AND hypervisor_hostname = %s",
        [state.host, state.node],
    )
    return (
        str(rows[0][0]) if len(rows) == 1 and rows[0][0] and near.cloud.placement.providers(uuid=rows[0][0]) else None
    )


def node_of(near: Neighbours, provider: str) -> str | None:
    """Return the UUID of this Nova's compute node whose provider tree contains the provider, or None."""
    roots = [one.root for one in near.cloud.placement.providers(uuid=provider).values()]
    select = "SELECT uuid FROM compute_nodes WHERE uuid IN %s"
    return next((row[0] for cell in near.context.deployment.cells for row in cell.db.rows_for(select, roots)), None)


def unmatched(server: Server) -> str:
    return (
        f"Placement has no provider for node {server.state.node} of host {server.host}, so the server's allocation "
        "cannot be repaired, and nothing is changed. The host may have been renamed, or may be unable to register. "
        "Look for ResourceProviderCreationFailed in the log of nova-compute on that host. Once the host has a resource "
        "provider, the next repair will fix the server."
    )


def only_the_scheduler(server: Server, why: Exception) -> str:
    cure = (
        f"To have Nova work it out, run: {heal_command(server.uuid)}"
        if server.bare_metal
        else f"A migration makes a new allocation. Run: openstack server migrate {server.uuid}"
    )
    return f"The correct allocation cannot be worked out, because {why}. {cure}"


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


def stage(near: Neighbours, changes: Sequence[Claim]) -> Stage:
    def write() -> None:
        near.server.require_unchanged()
        if not near.cloud.placement.replace(near.server.owner, changes):
            raise NoRoomError(no_room(near.server, "Placement refuses the allocation"))

    return Stage(write, "The allocations are not repaired yet.")


def second_look(near: Neighbours, claim: Claim) -> Stage:
    """Return a stage that removes the resources just added, if the server was deleted or began to move meanwhile.

    Placement's generation check does not protect a consumer that did not exist, or that Nova had not read.
    """
    server, placement = near.server, near.cloud.placement
    added = {one: amounts for one, amounts in claim.after.items() if one not in resources_of(claim.before)}

    def take_back() -> bool:
        """Remove the added resources if the server is leaving its host, and return whether they were removed.

        They stay if a migration has taken over the allocation, as it does with any server's allocation.
        """
        mark = server.mark_now()
        moves = [move for move in mark.moves.all if move.id not in {old.id for old in server.moves.all}]
        state, task = mark.state, mark.state.task_state or ""
        gone = state.deleted or state.vm_state in ("deleted", OFFLOADED) or state.host != server.host
        if not (gone or any(move.open for move in moves) or task.startswith(_LEAVING)):
            return False
        current = placement.consumer(server.uuid)
        has = resources_of(current)
        rest = {one: amounts for one, amounts in has.items() if added.get(one) != amounts}
        if rest == has or any(placement.consumer(move.name) for move in moves):
            return False
        if not placement.replace(server.owner, [Claim(server.uuid, current, rest)]):
            raise CloudError(
                "The server was deleted or began to move at the same moment, and Placement refuses to remove the new "
                "allocation. It may keep resources from other servers. Run again to check the allocation."
            )
        return True

    def check() -> None:
        for attempts_left in reversed(range(_TAKE_BACKS)):
            try:
                if take_back():
                    raise OvertakenError(
                        "The server was deleted or began to move at the same moment, so the new allocation was taken "
                        "back. The next run will check the server again."
                    )
                return
            except RefusedError:  # Nova has changed the allocation in the meantime
                if not attempts_left:
                    raise

    return Stage(check, "The allocation was written.")
