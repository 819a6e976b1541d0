"""Live servers whose records in Nova's databases only a person can mend."""

from __future__ import annotations

from .._census import CellRow, Instance
from .._db.database import Database
from .._db.deployment import CELL0_UUID
from .._engine.verdict import ANY_AGE, Report, report
from .._revived import REVIVED_ADVICE, revival_signs
from .delete_marks import UNFINISHED
from .history import busy_with, rows_of


def revived(row: CellRow, uuid: str) -> Report | None:
    signs = revival_signs(row.cell.schema)
    found = row.cell.db.rows(f"SELECT {', '.join(signs.values())} FROM instances t WHERE uuid = %s", [uuid])
    tables = [table for table, damaged in zip(signs, found[0] if found else ()) if damaged]
    if not tables:
        return None
    if tables == ["block_device_mapping"]:
        return report(
            "revived_server",
            "The server is alive, but the block device record of its root disk is marked deleted.",
            "An undelete by SQL leaves that, and so does a reboot after the disk's attachment was lost. Do not reboot "
            "it. Set deleted to 0 in that record and audit again, to see whether its attachment is missing too.",
            ANY_AGE,
        )
    evidence = f"The server is alive, but its rows in {', '.join(tables)} are marked deleted or gone."
    return report("revived_server", evidence, REVIVED_ADVICE, ANY_AGE)


def half_deleted(row: CellRow, instance: Instance) -> Report | None:
    uuid = instance.uuid
    if row.cell.db.rows("SELECT 1 FROM instances WHERE uuid = %s AND deleted IS NULL", [uuid]):
        return report(
            "half_deleted_server",
            "Its deleted column is NULL, so Nova takes it for neither alive nor deleted.",
            "It is treated as alive. Set deleted to 0 in its instances row. Then keep it, or delete it through Nova.",
            ANY_AGE,
        )
    if row.task_state in UNFINISHED and not busy_with(instance):
        return report(
            "half_deleted_server",
            f"Its task has been {row.task_state} for more than a day.",
            "It keeps its volumes, ports and allocation. Restarting nova-compute on its host finishes a plain delete. "
            f"Otherwise, repeat the request after: openstack server set --state error {uuid}",
            row.updated_at,
        )
    if row.vm_state != "deleted":
        return None
    return report(
        "half_deleted_server",
        "Its vm_state is deleted, but its row is not marked deleted.",
        f"It keeps its volumes, ports and allocation. To finish the delete, run: openstack server delete {uuid}",
        row.updated_at,
    )


def lost_request_spec(api: Database, row: CellRow, uuid: str) -> Report | None:
    if api.rows("SELECT 1 FROM request_specs WHERE instance_uuid = %s", [uuid]):
        return None
    return report(
        "lost_request_spec",
        "The server has no request spec, so Nova fails to resize, move, rebuild or unshelve it.",
        "Nova cannot make it again. Copy its request_specs row from a backup of the API database, or boot a new "
        "server from a snapshot of this one.",
        row.created_at,
    )


def deleted_by_owner(row: CellRow, instance: Instance) -> Report | None:
    """A delete that comes before the conductor has mapped the server marks the mapping, and never finds the row."""
    mapping = instance.mapping
    mapped = instance.mapping_state == "ok"
    never_ran = not row.host and (row.vm_state == "building" or (row.vm_state == "error" and not mapped))
    if not (mapping and mapping.queued_for_delete and never_ran):
        return None
    steps = f"run: openstack server delete {instance.uuid}"
    if not mapped:
        update = f"UPDATE instance_mappings SET cell_id = {row.cell.id} WHERE instance_uuid = '{instance.uuid}';"
        steps = f"run in the API database: {update} Then {steps}"
    return report(
        "unfinished_delete",
        f"Its owner deleted it before it reached a host, but cell {row.cell.label} still has a live row for it.",
        f"It is left as it is, because mending its mapping would bring it back. To finish the delete, {steps}",
        row.created_at,
    )


def twins(row: CellRow, instance: Instance) -> Report | None:
    """For a server that is hidden, or alive in several cells. Both are right only during a resize between cells."""
    cells = instance.live_cells
    in_cell0 = any(cell.uuid == CELL0_UUID for cell in cells)
    hidden = [
        cell.label
        for cell in cells
        if cell.schema.has("instances", "hidden")
        and cell.db.rows("SELECT 1 FROM instances WHERE uuid = %s AND hidden", [instance.uuid])
    ]
    if len(cells) == 1:
        evidence = "The server is hidden, as during a resize between cells, but only one cell has it."
        advice = "Its owner cannot list it. If the guest is in this cell, set hidden to 0 in its instances row."
    else:
        evidence = f"The server is alive in more than one cell: {', '.join(cell.label for cell in cells)}."
        advice = (
            "Its mapping is left as it is. Find which cell's host has the guest; cell0 has no hosts. Make sure that "
            "no other host has a copy, and stop nova-manage's archive until our next run, because it would remove the "
            "live server's mapping. Then run in each other cell: UPDATE instances SET deleted = id, host = NULL, "
            f"cleaned = 1, deleted_at = UTC_TIMESTAMP() - INTERVAL 31 DAY WHERE uuid = '{instance.uuid}'"
        )
    if hidden and not in_cell0 and _may_be_resizing(row, instance):
        return None
    return report("duplicate_server", evidence, advice, row.updated_at if hidden else row.created_at)


def _may_be_resizing(row: CellRow, instance: Instance) -> bool:
    if row.vm_state == "resized" or busy_with(instance):
        return True
    # With no record of the move and no date of a last change, nothing says that it is over.
    undated = row.cell.db.rows("SELECT 1 FROM instances WHERE uuid = %s AND updated_at IS NULL", [instance.uuid])
    return bool(undated) and not rows_of([instance], "migrations", "id")[instance.uuid]
