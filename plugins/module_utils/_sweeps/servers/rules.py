"""Decides what to do with a server that is stuck, whose delete has failed, or whose project is gone. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.reasons import Code, Reason, needs_person
from ..._engine.verdict import ANY_AGE, Action, Facts, Report, report
from ..._nova.compute_services import Hosts
from ..._nova.instance import Instance
from ..live.actions import Timeline
from ..live.rules import Cure
from ..live.server import Server
from . import advice

FINISH = Action(
    "finish_delete",
    destroys=True,
    loses=Loss.SERVERS,
    undo_note="The server was deleted permanently, as the original delete request asked.",
)

# A host records the guest's power state every ten minutes. So the server's row can change soon after a failed delete,
# although nobody has used the server.
_AFTERMATH = timedelta(minutes=30)


class LastFailure(NamedTuple):
    """When the server's last action failed, and with which error."""

    failed: datetime | None
    error: str | None


class Stuck(NamedTuple):
    server: Server
    hosts: Hosts
    failure: LastFailure
    harm: Reason | None = None
    """Why a delete would harm a port or a volume that is in use, or why we could not check that."""
    reboot_danger: str | None = None
    protected: str | None = None
    history: Timeline = Timeline()


def has_failed_delete(server: Server, failure: LastFailure) -> bool:
    return (
        not server.task and (server.state.vm_state, server.last_action) == ("error", "delete") and bool(failure.failed)
    )


def decide(stuck: Stuck) -> Cure[None] | Report | None:
    server, outcome = stuck.server, stuck.failure
    host = (server.host or "").lower()
    host_state = "up" if host in stuck.hosts.up else "down" if host in stuck.hosts.down else "gone" if host else None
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
        evidence = f"The server is stuck in the task {server.task}, so Nova refuses most other actions on it. {story}"
        facts = Facts("stuck_server", evidence, server.updated, details=details)
        reason = advice.cure(server, host_state, stuck.harm, stuck.reboot_danger, stuck.history)
        return Report(facts, reason, about_live=True)
    if not (outcome.failed and has_failed_delete(server, outcome)):
        return None
    evidence = (
        f"Nova failed to delete the server, so it is in ERROR and still counts towards its project's quota. {story}"
    )
    facts = Facts("failed_delete", evidence, outcome.failed, details=details)
    before = {**details, "host": server.host}
    obstacle = stuck.harm or _objection(server, outcome.failed)
    if protected := stuck.protected:
        obstacle = Reason(Code.EXCLUDED, f"The delete is not repeated, because {protected}.")
    return Cure(facts, FINISH, "delete the server permanently", before, None, obstacle)


def _objection(server: Server, failed: datetime) -> Reason | None:
    by_hand = needs_person(
        "Ask the server's owner. If the server should be deleted, run:", f"openstack server delete {server.uuid}"
    )
    if server.state.locked:  # Nova would let an admin delete a locked server, so we check the lock ourselves
        return Reason(
            Code.LOCKED,
            f"The server's delete failed, but the server is locked, so the delete is not repeated. {by_hand.text}",
            by_hand.command,
        )
    # Nova records no action when someone resets a server's state, so compare the dates instead.
    if server.running and server.updated and server.updated - failed > _AFTERMATH:
        return Reason(
            Code.TAKEN_BACK,
            "The server's guest is running, and the server has changed since its delete failed. Someone may be using "
            f"the server again, so the delete is not repeated. {by_hand.text}",
            by_hand.command,
        )
    return None


def of_deleted_project(instance: Instance, volumes: Collection[str], ports: Collection[str]) -> Report:
    return report(
        "deleted_project",
        f"The server is alive, but Keystone has no project {instance.project_id}. The server's volumes: "
        f"{', '.join(sorted(volumes)) or 'none'}. The server's ports: {', '.join(sorted(ports)) or 'none'}.",
        needs_person(
            "The server's project was deleted, but the server still uses resources. Someone may still need the "
            "server, so first find out who owns it. If nobody needs it, delete the server as an admin, and then "
            "delete the volumes and ports that remain. To delete the server:",
            f"openstack server delete {instance.uuid}",
        ),
        ANY_AGE,
        server_name=instance.name,
        volume_ids=sorted(volumes),
        port_ids=sorted(ports),
    )
