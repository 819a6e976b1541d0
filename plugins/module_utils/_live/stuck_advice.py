"""The likely cure for a server that is stuck in a task. It follows what nova-compute does when it starts."""

from __future__ import annotations

from .._cloud.service import CloudError
from .disks import disagreement
from .neighbours import Neighbours
from .server import OFFLOADED

# By the start of the task's name: what a restart does with it.
_AT_RESTART = {
    "deleting": "finishes the delete",
    "building": "puts the server into ERROR, and its owner can then delete it",
    "spawning": "puts the server into ERROR",
    "rebuild": "puts the server into ERROR, and its owner can then rebuild it again",
    "image_": "gives the snapshot up",
    "powering-": "repeats the request",
    "reboot": "repeats the reboot, or ends the task",
    "pausing": "ends the task",
    "unpausing": "ends the task",
    "resize_prep": "ends the task",
}
_MOVING = ("migrating", "resize_")


def cure(near: Neighbours, host_state: str | None) -> str:
    server = near.server
    task, uuid, host = server.task or "", server.uuid, server.host
    restart = next((effect for start, effect in _AT_RESTART.items() if task.startswith(start)), None)
    if task.startswith(_MOVING) and not restart:
        return (
            "A large guest can take hours to move. If neither host's log shows progress, do not reboot the server or "
            f"reset its state: the guest may be on either host. Find it with virsh domstate {uuid}. If it is being "
            f"live-migrated, restart nova-compute on {host}. The next audit then says what the move left."
        )
    shelved = server.state.vm_state in ("shelved", OFFLOADED) and "deleting" not in task
    # A host that starts passes over a server in ERROR.
    restart_cures = restart and server.state.vm_state != "error"
    needs_reboot = task.startswith("reboot") or not (restart_cures or shelved or "deleting" in task)
    if host and needs_reboot and (danger := _danger_of_reboot(near)):
        return (
            f"Do not reboot the server, which could take a disk away: {danger}. A restart of nova-compute repeats a "
            f"reboot that is stuck. Once {host} is no longer at work on the server, end the task. Then audit again, "
            f"and mend what that finds before a hard reboot. To end the task, run: "
            f"openstack server set --state error {uuid}"
        )
    if host_state == "down":
        then = f"When its nova-compute starts, it {restart}" if restart else "Then audit again"
        return f"Bring {host} back. {then}. A delete while it is down would leave the guest behind."
    if task == "deleting" and host_state == "up":
        return (
            f"Restart nova-compute on {host}, which {restart}. Do not delete it again: Nova ignores that, and where "
            "deletes can be restored, it leaves a state that no restart cures."
        )
    if shelved and not (host and restart):
        return (
            f"Look for {uuid} in the logs, and make sure that no host is starting its guest. Do not reset its state, "
            "or Nova forgets that it is shelved. It can be unshelved again once you have run in the cell's database: "
            f"UPDATE instances SET task_state = NULL WHERE uuid = '{uuid}'{'' if host else ' AND host IS NULL'}"
        )
    if host_state != "up":
        return f"No host is at work on it. Look for {uuid} in the conductor's log. Deleting the server still works."
    first = f"Look for {uuid} in the log of nova-compute on {host}. If it is no longer at work on the server,"
    if restart_cures:
        return f"{first} restart it. That {restart}."
    then = "and delete it again" if task == "soft-deleting" else "and repeat the action, or hard-reboot it"
    return f"{first} end the task {then}. No restart does that. Run: openstack server set --state error {uuid}"


def _danger_of_reboot(near: Neighbours) -> str | None:
    if near.server.moves.abandoned(near.server.host):
        return "a live migration of it was abandoned"
    try:
        attached = [one["id"] for one in near.attachments]
    except CloudError:  # which may be why it is stuck
        return "Cinder does not answer, so its volumes are not checked" if near.records else None
    recorded = [record.attachment_id for record in near.records if not record.blank]
    return "its records of volumes disagree with Cinder" if disagreement(recorded, attached) else None
