"""Decides whether a shelve snapshot is lost, or has outlived its use. It does no I/O."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ..._base.reasons import Reason, needs_person
from ..._base.times import parse_date
from ..._cloud.shapes import Image
from ..._engine.verdict import ANY_AGE, Facts, Report
from ..._nova.instance import DEAD, LIVE, Instance

LOST, LEAKED = "lost_snapshot", "leaked_snapshot"
_SHELVED, _OFFLOADED = "shelved", "shelved_offloaded"


class Snapshot(NamedTuple):
    """An image that Nova's own rows prove to be a shelve snapshot of this server."""

    id: str
    image: Image | None
    server: Instance
    needed: bool
    """Whether the server still names it."""
    launched: datetime | None = None
    in_use: bool = False
    """Whether a live server was booted from it."""


def decide(snapshot: Snapshot) -> Report | None:
    server, row = snapshot.server, snapshot.server.row
    if not row or server.doubt or (server.alive and row.task_state):
        return None
    if server.state == LIVE and snapshot.needed:
        return _lost(snapshot, row.host) if row.vm_state in (_SHELVED, _OFFLOADED) else None
    if not (image := snapshot.image) or snapshot.in_use:
        return None
    made = parse_date(image["created_at"], "created_at")
    if server.state in DEAD:
        return _leaked(snapshot, image, "was deleted", made)
    has_disk = row.host or row.vm_state == _OFFLOADED
    if server.state == LIVE and has_disk and snapshot.launched and snapshot.launched > made:
        return _leaked(snapshot, image, "was unshelved since", snapshot.launched)
    return None


def _lost(snapshot: Snapshot, host: str | None) -> Report | None:
    status = snapshot.image["status"] if snapshot.image else None
    if status == "active":
        return None
    state = f"is {status}" if status else "is not in Glance"
    outlook = f"Its disk is still on {host}, until Nova offloads it." if host else "So an unshelve will fail."
    evidence = f"The server is shelved, and its snapshot {snapshot.id} {state}. {outlook}"
    details = {"image_id": snapshot.id, "image_status": status}
    facts = Facts(LOST, evidence, ANY_AGE, details=details, urgent=True)
    return Report(facts, _rescue(snapshot, host, status), about_live=True)


def _rescue(snapshot: Snapshot, host: str | None, status: str | None) -> Reason:
    if status == "deactivated":
        return needs_person(
            "Find out why an admin has deactivated the snapshot. Before anyone unshelves the server, run:",
            f"openstack image set --activate {snapshot.id}",
        )
    if host:
        return needs_person(
            "An offload would destroy the only copy of the disk. To keep it, unshelve the server now:",
            f"openstack server unshelve {snapshot.server.uuid}",
        )
    return needs_person(
        "Do not unshelve the server, because that puts it into ERROR. The snapshot was the only copy of its root "
        "disk. Restore it from a backup of Glance if you have one. Otherwise boot a new server, and give it this "
        "server's volumes and ports."
    )


def _leaked(snapshot: Snapshot, image: Image, fate: str, since: datetime) -> Report:
    size, id_ = image["size"] or 0, snapshot.id
    evidence = (
        f"Nova made the snapshot {id_} to shelve the server, which {fate}. It takes {size / 2**20:,.1f} MiB in project "
        f"{image['owner']}."
    )
    unprotect = f"openstack image set --unprotected {id_} && " if image["protected"] else ""
    protected = "Someone has protected it. " if image["protected"] else ""
    reason = needs_person(
        f"Nova will never use or delete it. {protected}If nobody wants this old copy of the disk, run:",
        f"{unprotect}openstack image delete {id_}",
    )
    facts = Facts(LEAKED, evidence, since, details={"image_id": id_, "image_bytes": size})
    return Report(facts, reason, about_live=snapshot.server.alive)
