"""Decides what to do if a server's rows in the API database disagree with its cell. It does no I/O."""

from __future__ import annotations

from ..._base.losses import Loss
from ..._base.reasons import needs_person
from ..._base.times import now, parse_date
from ..._db.session import Record
from ..._engine.verdict import Action, Decision, Facts, Report
from ..._nova.activity import ABANDONED_AFTER
from ..._nova.instance import BUILDING, DELETED, LIVE, CellRow, Instance
from ..._nova.shares import how_to_release
from . import damaged_servers
from .damaged_servers import UNFINISHED, ServerRecords

MARK = "queued_for_delete"
MAPPING, BUILD_REQUEST, SPEC, ROWS, STATE = "mapping", "build_request", "request_spec", "rows", "state"

REPAIR_MAPPING = Action("repair_mapping", destroys=False, loses=None, undo_note=None)

DROP_REQUEST = Action("drop_build_request", destroys=False, loses=Loss.BUILD_REQUESTS, undo_note=None)

SET_MARK = Action("set_queued_for_delete", destroys=False, loses=None, undo_note=None)

_FAULTS = {
    "missing": "the server has no instance mapping",
    "no_cell": "the server's instance mapping names no cell",
    "wrong_cell": "the server's instance mapping names another cell",
}


def wanted_mark(deleted: bool, vm_state: str | None, task_state: str | None) -> bool | None:
    """Return the correct value of the mark, or None while a delete or a restore is unfinished.

    In that case the mark may be the only record of the request.
    """
    if deleted:
        return True
    if vm_state == "deleted" or task_state in UNFINISHED:
        return None
    return vm_state == "soft-delete"


def decide(resource: str, instance: Instance, records: ServerRecords) -> Report | Decision | None:
    """`resource` is MARK, one of the five names above, or the id of a share."""
    row = instance.row
    if instance.state == BUILDING and resource == BUILD_REQUEST:
        return _stuck(records.build_request)
    if instance.state == DELETED and row:
        return _mark(instance, row) if resource == MARK else _share(row, resource, records.share_row)
    if instance.state != LIVE or not row or resource not in (MAPPING, BUILD_REQUEST, SPEC, ROWS, STATE, MARK):
        return None
    # The conductor may still be creating these rows. If the build request disappears, the conductor assumes that
    # the server was deleted.
    if row.vm_state == "building" and row.created_at and now() - row.created_at < ABANDONED_AFTER:
        return None
    if resource == ROWS:
        return damaged_servers.revived(records.damaged_tables)
    if resource == STATE:
        return damaged_servers.half_deleted(row, instance, records)
    if resource == SPEC:
        return damaged_servers.lost_request_spec(row, records)
    if len(instance.live_cells) > 1 or row.hidden:
        return damaged_servers.twins(row, instance, records) if resource == MAPPING else None
    if resource == BUILD_REQUEST:
        evidence = f"The server was created in cell {row.cell.label}, but its build request was never removed."
        return (
            Decision(Facts("stale_build_request", evidence, row.created_at), DROP_REQUEST, None)
            if records.build_request
            else None
        )
    mend = _mapping(instance, row, records) if resource == MAPPING else _mark(instance, row)
    return damaged_servers.deleted_by_owner(row, instance) or mend


def _mark(instance: Instance, row: CellRow) -> Decision | None:
    mapping, wanted = instance.mapping, wanted_mark(row.deleted, row.vm_state, row.task_state)
    if not mapping or mapping.cell is not row.cell or wanted in (None, mapping.queued_for_delete):
        return None
    state = "deleted" if row.deleted else "restorable" if wanted else "alive"
    found = "NULL" if mapping.queued_for_delete is None else int(mapping.queued_for_delete)
    evidence = (
        f"The server is {state}, but {MARK} in its instance mapping is {found}. Nova uses that column to count "
        "quota, so the project's usage may be wrong."
    )
    facts = Facts("wrong_queued_for_delete", evidence, row.created_at, details={MARK: wanted})
    return Decision(facts, SET_MARK, None)


def _mapping(instance: Instance, row: CellRow, records: ServerRecords) -> Decision | None:
    fault = _FAULTS.get(instance.mapping_state)
    if not fault or records.mapped_cell == row.cell.id:
        return None
    evidence = (
        f"Only cell {row.cell.label} has this live server, but {fault}. So Nova's API cannot find the server in "
        "its cell."
    )
    facts = Facts("broken_mapping", evidence, row.created_at, details={"mapping": instance.mapping_state})
    return Decision(facts, REPAIR_MAPPING, None)


def _stuck(request: Record | None) -> Report | None:
    if not request:
        return None
    facts = Facts(
        "stuck_build_request",
        "The server has a build request, but no cell has a live row for the server.",
        request["created_at"] and parse_date(request["created_at"], "created_at"),
        request["project_id"],
    )
    advice = (
        "The server's build has not reached any cell, so the server stays in BUILD. Check the conductor's log. If "
        "the conductor has lost the build, delete the server through Nova's API."
    )
    return Report(facts, needs_person(advice), about_live=True)


def _share(row: CellRow, share: str, row_id: int | None) -> Report | None:
    if not row_id:
        return None
    facts = Facts("leaked_share", f"The server is deleted, but Nova still has share {share} attached to it.", None)
    return Report(facts, needs_person(how_to_release(row.cell, share, row_id)), about_live=False)
