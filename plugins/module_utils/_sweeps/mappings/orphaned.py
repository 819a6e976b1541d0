"""Decides whether the API database's rows of an instance that is in no cell may go. It does no I/O."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.reasons import Code, Reason
from ..._base.times import now
from ..._engine.verdict import Action, Facts, Removal, no_other_source
from ..._nova.activity import ABANDONED_AFTER
from ..._nova.instance import ARCHIVED, UNKNOWN, Instance, InstanceMapping

PURGE_MAPPING = Action("purge_mapping", destroys=False, loses=Loss.API_ROWS, undo_note=None)


class OrphanedRows(NamedTuple):
    instance: Instance
    unmapped: bool = False
    """Whether it has a request spec or a group membership, but no mapping."""
    created: datetime | None = None
    """When that row was written."""
    accepted: bool = False
    excluded: Reason | None = None


def decide(rows: OrphanedRows, *, hold_down_hosts: bool) -> Removal | None:
    instance, mapping = rows.instance, rows.instance.mapping
    if instance.state not in (ARCHIVED, UNKNOWN) or not (mapping or rows.unmapped):
        return None
    if instance.came_back:
        return None  # the shadow purge counts the server's age from this mapping
    if not mapping:
        # Nova creates the mapping together with these rows, and finds the rows only through the mapping.
        evidence = (
            "No cell has the instance, and it has no instance mapping. But its request spec or server group "
            "membership is still in the API database."
        )
    elif instance.row:
        evidence = "The instance is in a shadow table, but its instance mapping is still in the API database."
    elif _deleted_before_its_cell(mapping):
        evidence = (
            "The server was deleted before its build reached a cell, but its instance mapping is still in the API "
            "database."
        )
    elif instance.state == ARCHIVED:
        evidence = (
            "No cell has the instance. Its instance mapping is marked as queued for delete, but is still in the "
            "API database."
        )
    else:
        evidence = (
            "No cell has the instance, and it has no build request. But its instance mapping is still in the API "
            "database."
        )
    since = mapping.created_at if mapping else rows.created
    proven = not mapping or _deleted_before_its_cell(mapping)
    return Removal(
        Facts("orphaned_mapping", evidence, since),
        PURGE_MAPPING,
        None,
        no_other_source,
        obstacle=_why_kept(rows, hold_down_hosts=hold_down_hosts),
        counted=instance.state == UNKNOWN and not proven,
        needed_by_guest=False,
        proven=proven,
    )


def _why_kept(rows: OrphanedRows, *, hold_down_hosts: bool) -> Reason | None:
    hold = rows.instance.hold
    if hold_down_hosts and hold and hold.keeps_rows:
        return hold.reason
    if rows.accepted:
        return Reason(
            Code.ACCEPTED,
            "Another finding of this server is accepted, so the server's rows in the API database are kept. They "
            "can be purged once that finding is no longer accepted.",
        )
    return rows.excluded


def _deleted_before_its_cell(mapping: InstanceMapping) -> bool:
    """The conductor may still be creating the server's row when the delete comes, so wait until it has given up."""
    old = mapping.created_at is not None and now() - mapping.created_at > ABANDONED_AFTER
    return old and not mapping.cell and bool(mapping.queued_for_delete)
