"""The stages that confirm a resize under our own lock."""

from __future__ import annotations

import time

from ..._cloud.service import CloudError
from ..._engine.fix import Stage
from ..live.extra import ending
from ..live.neighbours import Neighbours
from ..live.server import Edit
from ..live.server_rows import edit_rows, mark_now, require_unchanged, system_metadata_of, unchanged
from .confirming import LOCK_KEY, METADATA, OUR_LOCK
from .leftovers import Confirm

_WAIT_SECONDS, _POLL_SECONDS = 120, 0.25
_NOTHING = "Nothing was changed."
_LOCKED = "The server is locked until the next run has finished the confirm. Do not revert the resize."


def stages(near: Neighbours, confirm: Confirm) -> list[Stage]:
    found, nova = near.server, near.cloud.nova

    def ask() -> None:
        require_unchanged(near.server)
        try:
            nova.act(found.uuid, "confirmResize")
        except CloudError as error:
            if not unchanged(near.server):  # Nova got the request, and only its answer was lost
                return
            if found.state.locked:
                raise
            _take_back(near, confirm, found.state.vm_state)
            raise CloudError(f"{error} So the lock was taken back, and the server is as it was.") from None

    def unlock() -> None:
        # An admin may have put a lock of their own over ours. If that lock has no reason, it keeps ours.
        locks = "SELECT 1 FROM instance_actions WHERE instance_uuid = %s AND action = 'lock' AND id > %s"
        relocked = found.cell.db.rows(locks, [found.uuid, found.mark.action.id if found.mark.action else 0])
        if system_metadata_of(found).get(LOCK_KEY) == OUR_LOCK and not relocked:
            nova.act(found.uuid, "unlock")

    unlocking = Stage(unlock, "The resize has ended, but the server is locked until the next run.")
    if not confirm.ask:
        return [unlocking]
    return [
        near.editing({**confirm.prepare, METADATA: [*_no_reason(near), *confirm.prepare[METADATA]]}, _NOTHING),
        Stage(ask, "The resize is not confirmed."),
        Stage(lambda: _wait(near, confirm), _LOCKED),
        unlocking,
        Stage(lambda: _check(near, confirm), "The server is unlocked."),
    ]


def _no_reason(near: Neighbours) -> list[Edit]:
    """Nova reads a reason that is only marked deleted, and of two reasons it may keep either."""
    select = f"SELECT id, value FROM {METADATA} WHERE instance_uuid = %s AND `key` = %s"
    reasons = near.server.cell.db.rows(select, [near.server.uuid, LOCK_KEY])
    return [Edit(id_, {"value": text}, {}) for id_, text in reasons]


def _take_back(near: Neighbours, confirm: Confirm, vm_state: str | None) -> None:
    server, move = near.server, confirm.move
    edits = {
        "instances": [server.edit(vm_state=vm_state, locked=0, locked_by=None)],
        "migrations": [ending(move._replace(status="finished"), str(move.status))],
        METADATA: _no_reason(near),
    }
    edit_rows(server, edits)


def _status(near: Neighbours, confirm: Confirm) -> str | None:
    return next((one.status for one in mark_now(near.server).moves.all if one.id == confirm.move.id), None)


def _wait(near: Neighbours, confirm: Confirm) -> None:
    """Wait until the source has made its last write, which could otherwise bring the lock's reason back."""
    end, server = time.monotonic() + _WAIT_SECONDS, near.server
    running = (
        "SELECT 1 FROM instance_actions a JOIN instance_actions_events e ON e.action_id = a.id "
        "WHERE a.instance_uuid = %s AND a.id > %s AND e.finish_time IS NULL"
    )
    earlier = server.mark.action.id if server.mark.action else 0
    while _status(near, confirm) == "confirming" or server.cell.db.rows(running, [server.uuid, earlier]):
        if time.monotonic() > end:
            raise CloudError(f"{confirm.move.source} has not finished the confirm within {_WAIT_SECONDS} seconds.")
        time.sleep(_POLL_SECONDS)


def _check(near: Neighbours, confirm: Confirm) -> None:
    if _status(near, confirm) != "confirmed":
        raise CloudError(
            f"The confirm failed on {confirm.move.source}. To see why, run: openstack server show {near.server.uuid}"
        )
