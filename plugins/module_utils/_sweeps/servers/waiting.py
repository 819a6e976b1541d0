"""Reports servers that have waited for weeks for something that nobody does. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta

from ..._base.reasons import Code, Reason, needs_person
from ..._base.times import now
from ..._db.deployment import CELL0_UUID
from ..._engine.verdict import Report, report
from ..._nova.activity import ABANDONED_AFTER
from ..._nova.instance import CellRow
from ..._nova.migrations import ENDED_MIGRATIONS

OLD_RESIZE, OVERDUE, FAILED_BUILD = "old_resize", "overdue_soft_delete", "old_failed_build"
LONG = timedelta(days=30)


def soft_delete_limit(reclaim_seconds: int) -> timedelta:
    """A host looks for servers to reclaim only once in each interval, so it may take two of them."""
    return timedelta(seconds=2 * reclaim_seconds, days=1) if reclaim_seconds > 0 else LONG


def decide(uuid: str, row: CellRow, resized: datetime | None, reclaim_seconds: int) -> Report | None:
    """`resized` is when the server's last migration finished, if that still waits for its confirm."""

    def days_since(moment: datetime | None, limit: timedelta = LONG) -> int | None:
        return (now() - moment).days if moment and now() - moment > limit and not row.task_state else None

    if row.vm_state == "resized" and (days := days_since(resized)):
        reason = Reason(
            Code.HARMLESS,
            "A revert would discard all that the guest has written to its local disks since then. If the owner agrees "
            "to keep the resize, run:",
            f"openstack server resize confirm {uuid}",
        )
        evidence = (
            f"The server's resize has waited {days:,} days for its confirm. The old host keeps its disks and its "
            "allocation, and the server cannot move."
        )
        return report(OLD_RESIZE, evidence, reason, resized, days=days)
    if row.vm_state == "soft-delete" and (days := days_since(row.deleted_at, soft_delete_limit(reclaim_seconds))):
        reason = needs_person(
            f"Nova reclaims the server only if nova-compute on {row.host} is up and has reclaim_instance_interval set. "
            "Until then it keeps its disks, ports and allocation. Correct that host. Or, while it is up, delete the "
            "server permanently:",
            f"openstack server delete --force {uuid}",
        )
        evidence = f"The server was soft-deleted {days:,} days ago, and Nova has not reclaimed it."
        return report(OVERDUE, evidence, reason, row.deleted_at, days=days)
    since = row.updated_at or row.created_at
    if row.vm_state == "error" and row.cell.uuid == CELL0_UUID and (days := days_since(since)):
        reason = Reason(
            Code.HARMLESS,
            "The server can never start. Its delete also deletes each volume that was to be deleted with it. If the "
            "owner agrees, run:",
            f"openstack server delete {uuid}",
        )
        evidence = f"The server's build found no host {days:,} days ago. It is in ERROR, and counts towards a quota."
        return report(FAILED_BUILD, evidence, reason, since, days=days)
    return None


def without_a_resize(uuid: str, row: CellRow, statuses: Collection[str], changed: datetime | None) -> Report | None:
    """A confirm ends the migration before it changes the server's state. `changed` is the last migration's date."""
    since = max(filter(None, (changed, row.updated_at)), default=None)
    if row.vm_state != "resized" or row.task_state or set(statuses) - set(ENDED_MIGRATIONS):
        return None
    if since and now() - since < ABANDONED_AFTER:
        return None
    reason = needs_person(
        "Make sure that its guest works. Then set its state:", f"openstack server set --state active {uuid}"
    )
    evidence = (
        "The server waits for the confirm of a resize that has already ended, so Nova refuses most actions on it."
    )
    return report("stuck_server", evidence, reason, since, vm_state="resized")
