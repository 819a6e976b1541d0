"""Reports live servers that are stuck in a task, and repeats a delete that has failed if the operator asks."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from ..._base.options import Option
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.service import CloudError
from ..._engine.fix import Stage
from ..._engine.nova_sweep import Context
from ..._engine.sweep import Request, Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Facts, Report
from ..._nova.census import Instance
from ..._nova.exclusions import EXCLUSIONS, Protection
from ..live.neighbours import Neighbours
from ..live.server import Server
from ..live.sweep import Cure, LiveSweep
from . import advice, taken_over

_FINISH = Action(
    "finish_delete",
    destroys=True,
    undo_note="The server was deleted permanently, as the original delete request asked.",
)
_FINISH_DELETES = Option(
    "finish_deletes",
    "bool",
    False,
    role="Delete a server again if its delete has failed. Setting O(nova_cleanup_repair_live) never turns this on.",
    safer=min,
)
_WAIT_SECONDS, _POLL_SECONDS = 30, 0.25
# A host records the guest's power state every ten minutes. So the server's row can change soon after a failed delete,
# although nobody has used the server.
_AFTERMATH = timedelta(minutes=30)
_LONGEST_ERROR = 300


class _Outcome(NamedTuple):
    """When the server's last action failed, and with which error."""

    failed: datetime | None
    error: str | None


class StuckServers(LiveSweep):
    step = Step(
        "stuck_servers",
        module="nova_stuck_server_cleanup",
        title="Look for stuck servers",
        actions=(_FINISH,),
        kinds=("stuck_server", "failed_delete"),
        cloud=True,
        options=(_FINISH_DELETES, *EXCLUSIONS),
        request=Request(_FINISH_DELETES, "the server's owner still wants it deleted"),
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._protection = Protection(self.deployment, self.options, _FINISH_DELETES)

    def find(self) -> Iterator[Candidate]:
        for cell in self.deployment.cells:
            owner = cell.schema.as_in("instance_actions", "instance_uuid", "instances.uuid")
            last = f"(SELECT action FROM instance_actions a WHERE a.instance_uuid = {owner} ORDER BY a.id DESC LIMIT 1)"
            where = f"task_state IS NOT NULL OR vm_state = 'building' OR (vm_state = 'error' AND {last} = 'delete')"
            yield from (Candidate(uuid, uuid) for uuid, _host in self.live_rows(cell, "host", where))

    def leaves(self, instance: Instance, server: Server) -> bool:
        return not server.task and super().leaves(instance, server)

    def waits_for_rollback(self, server: Server) -> bool:
        return not server.task  # a stuck task must be fixed before the rollback, so report the task now

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure | Report | None:
        server, outcome = near.server, _outcome(near.server)
        host = (server.host or "").lower()
        host_state = "up" if host in near.hosts.up else "down" if host in near.hosts.down else "gone" if host else None
        details = {
            "task_state": server.task,
            "last_action": server.last_action,
            "error": outcome.error,
            "host_state": host_state,
        }
        story = (
            f"The server's last action is {server.last_action}."
            if server.last_action
            else "Nova has no record of any action on the server."
        )
        story += f" That action failed with: {outcome.error.rstrip('.')}." if outcome.error else ""
        story += f" The server's host {server.host} is {host_state}." if host_state else " The server has no host."
        if server.task:
            evidence = (
                f"The server is stuck in the task {server.task}, so Nova refuses most other actions on it. {story}"
            )
            facts = Facts("stuck_server", evidence, server.updated, details=details)
            return Report(facts, needs_person(advice.cure(near, host_state)), about_live=True)
        if (server.state.vm_state, server.last_action) != ("error", "delete") or not outcome.failed:
            return None
        evidence = (
            f"Nova failed to delete the server, so it is in ERROR and still counts towards its project's quota. {story}"
        )
        facts = Facts("failed_delete", evidence, outcome.failed, details=details)
        stages = [
            Stage(partial(self._delete, server), "Nova has not been asked to delete the server."),
            Stage(partial(_wait, server), "Nova was asked to delete the server."),
        ]
        before = {**details, "host": server.host}
        obstacle = taken_over.objection(near) or _objection(server, outcome.failed)
        if protected := self._protection.why(server.uuid, None):
            obstacle = Reason(Code.EXCLUDED, f"The delete is not repeated, because {protected}.")
        return Cure(facts, _FINISH, "delete the server permanently", before, stages, obstacle)

    def _delete(self, server: Server) -> None:
        server.require_unchanged()
        try:
            self.cloud.nova.delete_server(server.uuid)
        except CloudError:
            if server.unchanged():  # if the server has changed, Nova got the request and only its answer was lost
                raise


def _outcome(server: Server) -> _Outcome:
    action, db = server.mark.action, server.cell.db
    if not action:
        return _Outcome(None, None)
    failed = "SELECT MAX(finish_time) FROM instance_actions_events WHERE action_id = %s AND result = 'Error'"
    faults = db.rows(
        "SELECT message FROM instance_faults WHERE instance_uuid = %s AND created_at >= %s ORDER BY id DESC LIMIT 1",
        [server.uuid, action.began],
    )
    error = " ".join(faults[0][0].split())[:_LONGEST_ERROR] if faults and faults[0][0] else None
    return _Outcome(db.rows(failed, [action.id])[0][0], error)


def _objection(server: Server, failed: datetime) -> Reason | None:
    by_hand = f"Ask the server's owner. If the server should be deleted, run: openstack server delete {server.uuid}"
    if server.state.locked:  # Nova would let an admin delete a locked server, so we check the lock ourselves
        return Reason(
            Code.LOCKED,
            f"The server's delete failed, but the server is locked, so the delete is not repeated. {by_hand}",
        )
    # Nova records no action when someone resets a server's state, so compare the dates instead.
    if server.running and server.updated and server.updated - failed > _AFTERMATH:
        return Reason(
            Code.TAKEN_BACK,
            "The server's guest is running, and the server has changed since its delete failed. Someone may be using "
            f"the server again, so the delete is not repeated. {by_hand}",
        )
    return None


def _wait(server: Server) -> None:
    """Wait a short time for the delete, and raise an error if it fails again.

    A slower delete continues after we stop waiting. If it gets stuck, a later run reports the server.
    """
    end = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < end:
        state = server.mark_now().state
        if state.deleted or state.vm_state == "soft-delete":
            return
        if state.vm_state == "error" and not state.task_state:
            raise CloudError(
                "The delete has failed again, so the server is still in ERROR. To see the cause, run: "
                f"openstack server show {server.uuid}"
            )
        time.sleep(_POLL_SECONDS)
