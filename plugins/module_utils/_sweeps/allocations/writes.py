"""The stages that change a live server's allocation."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.reasons import Code
from ..._cloud.placement import Claim, resources_of
from ..._cloud.service import CloudError, RefusedError
from ..._engine.fix import ForbiddenError, OvertakenError, Stage
from ..live.neighbours import Neighbours
from ..live.server import OFFLOADED
from ..live.server_rows import mark_now, require_unchanged
from .advice import no_room

# If the task state starts with one of these, Nova is about to replace or delete the allocation.
_LEAVING = ("deleting", "migrating", "resize", "rebuild", "shelving")
_TAKE_BACKS = 3


class NoRoomError(ForbiddenError):
    code = Code.NO_ROOM


def stage(near: Neighbours, changes: Sequence[Claim]) -> Stage:
    def write() -> None:
        require_unchanged(near.server)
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
        mark = mark_now(server)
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
