"""Advice for a server that is stuck in a task, from what nova-compute does when it starts. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..._base.reasons import Reason, needs_person
from ..._hypervisors.options import HYPERVISORS
from ..live.actions import Timeline
from ..live.block_devices import BlockDevice, disagreement, endangered_by_reboot
from ..live.server import OFFLOADED, Server
from ..migrations.confirming import revert_again
from .shelved import UNSHELVING
from .state import POWER_TASKS

# What a restart of nova-compute does with a stuck task. Each key is the start of a task's name.
_AT_RESTART = {
    "deleting": "finishes the delete",
    "building": "puts the server into ERROR, and its owner can then delete the server",
    "spawning": "puts the server into ERROR",
    "rebuild": "puts the server into ERROR, and its owner can then rebuild the server again",
    **dict.fromkeys(("image_snapshot", "image_pending_upload", "image_uploading"), "cancels the snapshot"),
    "powering-": "repeats the request",
    "reboot": "repeats the reboot, or ends the task",
    "pausing": "ends the task",
    "unpausing": "ends the task",
    "resize_prep": "ends the task",
}
_MOVING = ("migrating", "resize_")


def _at_restart(task: str) -> str | None:
    return next((effect for start, effect in _AT_RESTART.items() if task.startswith(start)), None)


def _restart_cures(server: Server) -> bool:
    # When nova-compute starts, it skips servers that are in ERROR.
    return bool(_at_restart(server.task or "")) and server.state.vm_state != "error"


def _is_shelved(server: Server) -> bool:
    return server.state.vm_state in ("shelved", OFFLOADED) and "deleting" not in (server.task or "")


def ends_in_a_reboot(server: Server) -> bool:
    """Return whether the usual cure for the server's task would reboot it."""
    if not (server.task and server.host):
        return False
    return server.task.startswith("reboot") or not (
        _restart_cures(server) or _is_shelved(server) or "deleting" in server.task
    )


def _halfway(server: Server, history: Timeline) -> Reason | None:
    """Return the advice for a task in which a reset of the server's state would lose data."""
    task, host = server.task or "", server.host
    if task == "resize_migrating":
        return needs_person(
            "Do not reset the server's state, and do not reboot it. The resize has renamed the folder with its disks, "
            f"and Nova names it back only while this task is set. If {host} is no longer copying them, start or "
            "restart its nova-compute. Step migrations then rolls the resize back."
        )
    if task in ("resize_migrated", "resize_finish"):
        return needs_person(
            f"The resize has copied the disks to {host}, which has not started the guest. Do not reset the server's "
            f"state, and do not reboot it. The request may be waiting for nova-compute on {host}, so start that if it "
            f"is down. Until the resize has finished, keep the folder {server.uuid}_resize on the source host."
        )
    if task == "resize_reverting" and server.moves.all:
        return revert_again(server, server.moves.all[-1], history)
    if task in ("image_pending_upload", "image_uploading"):
        return needs_person(
            "The snapshot may still be uploading. If the task is ended before that, Nova deletes the finished image. "
            f"So wait while its image is queued or saving and {host} is working on it. Otherwise restart nova-compute "
            f"on {host}, which cancels the snapshot. To see the image, run:",
            f"openstack image list --property instance_uuid={server.uuid}",
        )
    return None


def cure(
    server: Server, host_state: str | None, harm_of_delete: Reason | None, danger: str | None, history: Timeline
) -> Reason:
    task, uuid, host = server.task or "", server.uuid, server.host
    restart = _at_restart(task)
    if "deleting" in task and harm_of_delete:
        return needs_person(
            "The server's delete is stuck. Do not restart nova-compute, because that can repeat the delete. "
            f"{harm_of_delete}"
        )
    if server.state.vm_state == "soft-delete":
        # A restore clears deleted_at first, and Nova reclaims a soft-deleted server with no such date at once.
        return needs_person(
            "The soft-deleted server is stuck in a task, so Nova can neither restore it nor reclaim it. A restart of "
            "nova-compute does not end this task. Make sure that its host is no longer working on the server. Once "
            "the task is ended, Nova can reclaim the server, which deletes it permanently. So if the owner wants the "
            "server back, restore it right afterwards. To end the task, run in the cell's database: UPDATE instances "
            f"SET task_state = NULL, deleted_at = COALESCE(deleted_at, UTC_TIMESTAMP()) WHERE uuid = '{uuid}'"
        )
    if halfway := _halfway(server, history):
        return halfway
    if task.startswith(_MOVING) and not restart:
        return needs_person(
            "The server is still marked as migrating or resizing, which can take hours for a large guest. Check the "
            "logs of both hosts for progress. Even if there is none, do not reboot the server or reset its state, "
            "because that could start a second guest. If this is a live migration and it makes no progress, restart "
            f"nova-compute on {host or 'its source host'}. Then run with {HYPERVISORS.variable}, to find the guest "
            "and to repair what the migration left behind."
        )
    if danger:
        return needs_person(
            f"Do not reboot the server. A reboot could disconnect a disk, because {danger}. Note that a restart of "
            f"nova-compute repeats a stuck reboot. Once {host} is no longer working on the server, end the task. Then "
            "run an audit, and repair what it finds before any hard reboot. To end the task, run:",
            f"openstack server set --state error {uuid}",
        )
    if host_state == "down":
        then = f"When nova-compute starts there, it {restart}" if restart else "Then run an audit again"
        return needs_person(
            f"The server's host is down, so the task cannot finish. Bring {host} back. {then}. If you delete the "
            "server while the host is down, the guest stays on the host."
        )
    if task == "deleting" and host_state == "up":
        return needs_person(
            f"The server's delete is stuck. Restart nova-compute on {host}, which {restart}. Do not delete the server "
            "again. Nova ignores a second delete, and if soft delete is enabled, a second delete leaves a state that "
            "no restart can fix."
        )
    if _is_shelved(server) and not host and task in UNSHELVING:
        return needs_person(
            "The unshelve is stuck. Do not reset the server's state, and do not unshelve it again, because a host may "
            "have started the guest. Step server_repair, or the module nova_server_repair, says how to end the task."
        )
    if _is_shelved(server) and not (host and restart):
        return needs_person(
            f"The shelved server is stuck in a task, so it cannot be unshelved. Look for {uuid} in the logs, and make "
            "sure that no host is starting the guest. Do not reset the server's state, or Nova forgets that the server "
            "is shelved. You can unshelve the server again after you run in the cell's database: "
            f"UPDATE instances SET task_state = NULL WHERE uuid = '{uuid}'{'' if host else ' AND host IS NULL'}"
        )
    if host_state != "up":
        return needs_person(
            f"The server is stuck in a task, and no host is working on it. Look for {uuid} in the conductor's log to "
            "find the cause. You can still delete the server."
        )
    first = (
        f"The server is stuck in a task. Look for {uuid} in the log of nova-compute on {host}. If nova-compute is no "
        "longer working on the server,"
    )
    if _restart_cures(server):
        ours = f" Or let step server_repair end the task, in a run with {HYPERVISORS.variable}."
        return needs_person(
            f"{first} restart nova-compute. The restart {restart}.{ours if task in POWER_TASKS else ''}"
        )
    then = (
        "and delete the server again"
        if task == "soft-deleting"
        else "and then repeat the action or hard-reboot the server"
    )
    return needs_person(
        f"{first} end the task {then}. A restart of nova-compute does not end this task. To end it, run:",
        f"openstack server set --state error {uuid}",
    )


def danger_of_reboot(server: Server, devices: Sequence[BlockDevice], attached: Collection[str] | None) -> str | None:
    """`attached` has the ids of the server's attachments, or is None if Cinder does not answer."""
    if server.moves.abandoned(server.host):
        return "a live migration of the server was abandoned"
    if attached is None:
        return "Cinder does not answer, so the server's volumes could not be checked" if devices else None
    if danger := endangered_by_reboot(server, devices):
        return danger
    recorded = [device.attachment_id for device in devices if not device.blank]
    return "the server's block device mappings disagree with Cinder" if disagreement(recorded, attached) else None
