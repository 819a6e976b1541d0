"""The likely cure for a server that is stuck in a task. It follows what nova-compute does when it starts."""

from __future__ import annotations

from .server import Server

# By the start of the task's name: what a restart does with it.
_AT_RESTART = {
    "deleting": "finishes the delete",
    "building": "puts the server into ERROR, and its owner can then delete it",
    "rebuild": "puts the server into ERROR, and its owner can then rebuild it again",
    "image_": "gives the snapshot up",
    "powering-": "repeats the request",
    "reboot": "repeats the reboot, or ends the task",
    "pausing": "ends the task",
    "unpausing": "ends the task",
    "resize_prep": "ends the task",
}
_MOVING = ("migrating", "resize_")


def cure(server: Server, host_state: str | None) -> str:
    task, uuid, host = server.task or "", server.uuid, server.host
    restart = next((effect for start, effect in _AT_RESTART.items() if task.startswith(start)), None)
    if task.startswith(_MOVING) and not restart:
        return (
            "A large guest can take hours to move. If neither host's log shows progress, do not reboot the server or "
            f"reset its state: the guest may be on either host. Find it with virsh domstate {uuid}. If it is being "
            f"live-migrated, restart nova-compute on {host}. The next audit then says what the move left."
        )
    if host_state == "down":
        then = f"When its nova-compute starts, it {restart}" if restart else "Then audit again"
        return f"Bring {host} back. {then}. A delete while it is down would leave the guest behind."
    if task == "deleting" and host_state == "up":
        return (
            f"Restart nova-compute on {host}, which {restart}. Do not delete it again: Nova ignores that, and where "
            "deletes can be restored, it leaves a state that no restart cures."
        )
    if server.offloaded and "deleting" not in task:
        return (
            f"Look for {uuid} in the logs, and make sure that no host is starting its guest. Do not reset its state, "
            "or Nova forgets that it is shelved. It can be unshelved again once you have run in the cell's database: "
            f"UPDATE instances SET task_state = NULL WHERE uuid = '{uuid}' AND host IS NULL"
        )
    if host_state != "up":
        return f"No host is at work on it. Look for {uuid} in the conductor's log. Deleting the server still works."
    first = f"Look for {uuid} in the log of nova-compute on {host}. If it is no longer at work on the server,"
    # A host that starts passes over a server in ERROR.
    if restart and server.state.vm_state != "error":
        return f"{first} restart it. That {restart}."
    then = "and delete it again" if task == "soft-deleting" else "and repeat the action, or hard-reboot it"
    return f"{first} end the task {then}. No restart does that. Run: openstack server set --state error {uuid}"
