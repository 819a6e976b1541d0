"""Live servers that are stuck in a task, or whose delete has failed."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from .._base.options import Option
from .._census import Instance
from .._cloud.service import CloudError
from .._engine.fix import Stage
from .._engine.kind import Step
from .._engine.subject import Candidate
from .._engine.verdict import Facts, Reason, Report
from .._live import stuck_advice
from .._live.kind import Cure, LiveKind
from .._live.neighbours import Neighbours
from .._live.server import Server

_FINISH = "finish_delete"
_FINISH_DELETES = Option(
    "finish_deletes",
    "bool",
    False,
    role="Repeat a delete that has failed. O(nova_cleanup_repair_live) never implies this.",
    safer=min,
)
_WAIT_SECONDS, _POLL_SECONDS = 30, 0.25
# A host notes the guest's power state every ten minutes, which changes the server's row.
_AFTERMATH = timedelta(minutes=30)
_LONGEST_ERROR = 300


class _Outcome(NamedTuple):
    """Of a server's last action."""

    failed: datetime | None
    error: str | None


class StuckServers(LiveKind):
    step = Step(
        "stuck_servers",
        order=65,
        module="nova_stuck_server_cleanup",
        title="Look for stuck servers",
        actions=(_FINISH,),
        cloud=True,
        options=(_FINISH_DELETES,),
        request=_FINISH_DELETES,
    )
    name = "stuck_server"

    def find(self) -> Iterator[Candidate]:
        for cell in self.deployment.cells:
            owner = cell.schema.as_in("instance_actions", "instance_uuid", "instances.uuid")
            last = f"(SELECT action FROM instance_actions a WHERE a.instance_uuid = {owner} ORDER BY a.id DESC LIMIT 1)"
            where = f"task_state IS NOT NULL OR vm_state = 'building' OR (vm_state = 'error' AND {last} = 'delete')"
            yield from (Candidate(uuid, uuid) for uuid, _host in self.live_rows(cell, "host", where))

    def leaves(self, instance: Instance, server: Server) -> bool:
        return not server.task and super().leaves(instance, server)

    def waits_for_rollback(self, server: Server) -> bool:
        return not server.task  # a rollback waits for the task's cure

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
        story = f"Its last action is {server.last_action}." if server.last_action else "It has no action on record."
        story += f" That failed with: {outcome.error.rstrip('.')}." if outcome.error else ""
        story += f" Its host {server.host} is {host_state}." if host_state else " It has no host."
        if server.task:
            evidence = f"It is still {server.task}, so Nova refuses most other actions. {story}"
            facts = Facts(self.name, evidence, server.updated, details=details)
            return Report(facts, stuck_advice.cure(near, host_state), about_live=True)
        if (server.state.vm_state, server.last_action) != ("error", "delete") or not outcome.failed:
            return None
        evidence = f"Its delete failed, so it is in ERROR and still counts towards its project's quota. {story}"
        facts = Facts("failed_delete", evidence, outcome.failed, details=details)
        stages = [
            Stage(partial(self._delete, server), "Nova has not been asked to delete it."),
            Stage(partial(_wait, server), "Nova was asked to delete it."),
        ]
        before = {**details, "host": server.host}
        return Cure(facts, _FINISH, "delete the server for good", before, stages, _objection(server, outcome.failed))

    def _delete(self, server: Server) -> None:
        server.require_unchanged()
        try:
            self.cloud.nova.delete_server(server.uuid)
        except CloudError:
            if server.unchanged():  # otherwise only the answer was lost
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
    by_hand = f"Ask its owner. If it should go, run: openstack server delete {server.uuid}"
    if server.state.locked:  # Nova lets an admin delete it all the same
        return Reason("locked", f"The server is locked. {by_hand}")
    # A reset of the state leaves no action.
    if server.running and server.updated and server.updated - failed > _AFTERMATH:
        return Reason("taken_back", f"Its guest runs, and it has changed since, so it may be in use again. {by_hand}")
    return None


def _wait(server: Server) -> None:
    """A delete that takes longer goes on without us. If it gets stuck, a later run reports that."""
    end = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < end:
        state = server.mark_now().state
        if state.deleted or state.vm_state == "soft-delete":
            return
        if state.vm_state == "error" and not state.task_state:
            raise CloudError(f"The delete has failed again. For the cause, run: openstack server show {server.uuid}")
        time.sleep(_POLL_SECONDS)
