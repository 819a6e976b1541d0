"""Decides what to do with a volume that is still attached to a deleted server. It does no I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ..._base.host_names import same_host
from ..._base.losses import Loss
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.attachments import Attachment, attachment_command, backend_down, is_migrating, last_change
from ..._cloud.cinder import OWNER
from ..._cloud.shapes import Volume
from ..._engine.verdict import Action, Decision, Facts, Report
from ..._nova.activity import DELETES, ServerAction
from ..._nova.instance import DEAD, Instance

RELEASE_VOLUME = Action(
    "release_volume",
    destroys=False,
    loses=Loss.ATTACHMENTS,
    undo_note="The attachment was deleted. The volume and its data still exist.",
)

DELETE_VOLUME = Action(
    "delete_volume", destroys=True, loses=Loss.VOLUMES, undo_note="The volume and its data were deleted permanently."
)

_BUSY = Reason(
    Code.BUSY, "Cinder is busy with the volume, so the volume is not released yet. Run again when Cinder has finished."
)

# Deleting an attachment resets the volume's status. In any other status, that reset would hide an error, or disturb a
# backup or a migration.
_AT_REST = ("available", "reserved", "attaching", "detaching", "in-use", "error_attaching", "error_detaching")

# Nova records no action when it deletes a server that never had a host.
_UNRECORDED_DELETE = timedelta(minutes=1)

# This margin allows for a slow delete, and for the difference between Cinder's clock and Nova's clock.
_AFTERMATH = timedelta(minutes=10)


class DeleteFacts(NamedTuple):
    """What we must also know if the operator has asked for deletes."""

    protected: str | None
    meant_to_go: bool
    """Whether Nova recorded that this attachment's volume should be deleted with the server."""
    went: datetime | None
    attachments_at_first: int
    """How many the volume had before this run. Releasing one must not make a shared volume look unshared."""
    has_snapshots: bool


class LeakedVolume(NamedTuple):
    instance: Instance
    volume: Volume
    own: Attachment
    others: Sequence[Attachment] = ()
    maybe_alive: Sequence[Attachment] = ()
    """Those of `others` whose guest is not proven to be gone."""
    recorded: Mapping[str, str] = {}
    """The host of each live server whose block device mapping names the volume. It is empty for one with no host."""
    foreign: str | None = None
    """Why the server may belong to another Nova."""
    guest: Reason | None = None
    """Why the guest may still be on the attachment's host."""
    dead_backend: str | None = None
    deleting: DeleteFacts | None = None


def decide(leak: LeakedVolume) -> Report | Decision:
    volume, own = leak.volume, leak.own
    facts = Facts(
        "leaked_attachment",
        f"Volume {volume['id']} is {volume['status']}, and is still attached to this {leak.instance.state} server.",
        since=last_change(volume),
        project_id=volume.get(OWNER),
        details={"volume_id": volume["id"], "volume_name": volume["name"], "size_gb": volume["size"]},
        volume=volume["name"],
        hosts=[own.host],
    )
    if danger := _danger(leak):
        return Report(facts, danger, about_live=False)
    action = RELEASE_VOLUME
    if leak.deleting and (kept := _why_kept(leak, leak.deleting)):
        facts = facts.adding(f"The volume is not deleted, because {kept}.")
    elif leak.deleting:
        facts = facts.adding("The server's block device mapping says to delete the volume on termination.")
        action = DELETE_VOLUME
    obstacle = leak.guest if volume["status"] in _AT_REST and not is_migrating(volume) else _BUSY
    if own.connected or action is DELETE_VOLUME:
        obstacle = obstacle or backend_down(volume, leak.dead_backend)
    return Decision(facts, action, obstacle)


def is_gone(instance: Instance | None, guest: Reason | None, *, hold_down_hosts: bool) -> bool:
    """Return whether another server that has the volume is proven to have no guest."""
    if not instance or instance.state not in DEAD or instance.doubt or instance.sighting:
        return False
    return not (hold_down_hosts and instance.hold) and not guest


def _danger(leak: LeakedVolume) -> Reason | None:
    """Return why the operator must decide about this attachment, or None if releasing it is safe."""
    volume, own = leak.volume, leak.own
    if foreign := leak.foreign:
        return needs_person(
            f"{foreign} If you know that the server no longer exists, run:", attachment_command("delete", own.id)
        )
    if volume["status"].startswith("error") and volume["status"] not in _AT_REST:
        return needs_person(
            "The volume has an error status. It is not released, because that would make a volume that has failed "
            "look available. Check the volume on the storage backend. If the volume is healthy, the next run will "
            "release it after you run:",
            f"openstack volume set --state in-use {volume['id']}",
        )
    hosted = {server: host for server, host in leak.recorded.items() if host}
    if user := other_user(own, leak.maybe_alive, hosted, multiattach=bool(volume.get("multiattach"))):
        return needs_person(
            f"The volume is not released, because {user} uses this volume too, perhaps over the same connection. A "
            "release could disconnect the disk from a running guest. Once that other user is detached from the "
            "volume, the next run will delete this attachment."
        )
    return None


def other_user(
    own: Attachment, others: Sequence[Attachment], recorded: Mapping[str, str], *, multiattach: bool
) -> str | None:
    """Return the server or attachment that may depend on the connection of `own`, or None.

    Cinder tells the storage driver to unmap the volume from the attachment's host, and then to remove its export. Only
    a driver that supports multiattach looks for other users first, and each driver counts them in its own way.
    """

    def apart(host: str | None) -> bool:
        return bool(multiattach and own.host and host and not same_host(own.host, host))

    for server, host in recorded.items():
        if not any(other.server == server for other in others) or (own.connected and not apart(host)):
            return f"server {server}"
    for other in others:
        if own.connected and other.connected and not apart(other.host):
            return f"server {other.server}" if other.server else f"attachment {other.id}"
    return None


def _why_kept(leak: LeakedVolume, deleting: DeleteFacts) -> str | None:
    volume = leak.volume
    if deleting.protected:
        return deleting.protected
    if not deleting.meant_to_go:
        return "Nova has no record that it should be deleted with this server"
    if leak.others or leak.recorded or deleting.attachments_at_first > 1:
        return "something else uses it"
    if volume.get("group_id") or volume.get("consistencygroup_id") or deleting.has_snapshots:
        return "Cinder will not delete a volume that has snapshots or is in a group"
    # Operators usually fix a stuck volume by resetting its state, which leaves the attachment in place. The
    # volume's owner may then be using the volume again.
    went = deleting.went or datetime.min
    if volume["status"] == "available" or last_change(volume) > went + _AFTERMATH:
        return "it has changed since its server was deleted, so someone may be using it again"
    if volume.get(OWNER) != leak.instance.project_id:
        return "it belongs to a different project than its server did"
    return None


def went_with_server(removed: datetime | None, deleted: datetime | None, actions: Sequence[ServerAction]) -> bool:
    """Return whether a block device mapping was removed by its server's delete, and not by a detach."""
    if not removed:
        return True
    if any(a.name == "detach_volume" and a.requested <= removed <= (a.ended or removed) for a in actions):
        return False
    requests = [action.requested for action in actions if action.name in DELETES]
    return removed >= max(requests) if requests else bool(deleted and removed >= deleted - _UNRECORDED_DELETE)
