"""Reports live servers whose records only an operator can repair. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.reasons import needs_person
from ..._db.deployment import CELL0_UUID
from ..._db.session import Record
from ..._engine.verdict import ANY_AGE, Report, report
from ..._nova.instance import CellRow, Instance
from ..._nova.revived import REVIVED_ADVICE

UNFINISHED = ("deleting", "soft-deleting", "restoring")


class ServerRecords(NamedTuple):
    """What the census does not read. Each part is read only for the candidates that need it."""

    damaged_tables: Sequence[str] = ()
    deleted_is_null: bool = False
    launched: bool = True
    undated: bool = False
    """Whether the row has no updated_at, and the server has no migration."""
    busy: bool = False
    has_spec: bool = True
    hidden_somewhere: bool = False
    mapped_cell: int | None = None
    """The id of the cell that the instance mapping names right now."""
    build_request: Record | None = None
    share_row: int | None = None


def revived(tables: Sequence[str]) -> Report | None:
    if not tables:
        return None
    if list(tables) == ["block_device_mapping"]:
        return report(
            "revived_server",
            "The server is alive, but the block device mapping of its root disk is marked deleted.",
            needs_person(
                "This happens after an undelete by SQL, or after a reboot when the disk's volume attachment was "
                "lost. Do not reboot the server. Set deleted to 0 in that block device mapping. Then run a new "
                "audit, to see whether the attachment is missing too."
            ),
            ANY_AGE,
        )
    evidence = f"The server is alive, but its rows in {', '.join(tables)} are marked deleted or are missing."
    return report("revived_server", evidence, needs_person(REVIVED_ADVICE), ANY_AGE)


def half_deleted(row: CellRow, instance: Instance, records: ServerRecords) -> Report | None:
    uuid = instance.uuid
    if records.deleted_is_null:
        return report(
            "half_deleted_server",
            "The server's deleted column is NULL, so Nova treats it as neither alive nor deleted.",
            needs_person(
                "The cleanup treats the server as alive. Set deleted to 0 in its instances row. Then keep the "
                "server, or delete it through Nova."
            ),
            ANY_AGE,
        )
    if row.task_state in UNFINISHED and not records.busy:
        return report(
            "half_deleted_server",
            f"The server's task state has been {row.task_state} for more than a day.",
            needs_person(
                "The server keeps its volumes, ports and allocation. A repeated delete can harm a port or a volume "
                "that someone has reused. Step stuck_servers, or the module nova_stuck_server_cleanup, checks that "
                "and tells you how to end the task."
            ),
            row.updated_at,
        )
    if row.vm_state != "deleted":
        return None
    return report(
        "half_deleted_server",
        "The server's vm_state is deleted, but its row is not marked deleted.",
        needs_person(
            "The server keeps its volumes, ports and allocation. First make sure that nobody has reused them, "
            "because a delete would disconnect or destroy them. To finish the delete, run:",
            f"openstack server delete {uuid}",
        ),
        row.updated_at,
    )


def lost_request_spec(row: CellRow, records: ServerRecords) -> Report | None:
    if records.has_spec:
        return None
    # The conductor deletes the request spec of a server that fails its second quota check. That server never runs.
    if row.vm_state == "error" and not row.host and not records.launched:
        return None
    return report(
        "lost_request_spec",
        "The server has no request spec, so Nova cannot resize, move, rebuild or unshelve it.",
        needs_person(
            "Nova cannot create the request spec again. Step server_repair, or the module nova_server_repair, builds "
            "one from the server's own rows."
        ),
        row.created_at,
    )


def deleted_by_owner(row: CellRow, instance: Instance) -> Report | None:
    """Report a server that was deleted before the conductor mapped it. Such a delete marks only the mapping."""
    mapping = instance.mapping
    mapped = instance.mapping_state == "ok"
    never_ran = not row.host and (row.vm_state == "building" or (row.vm_state == "error" and not mapped))
    if not (mapping and mapping.queued_for_delete and never_ran):
        return None
    steps = "run:"
    if not mapped:
        update = f"UPDATE instance_mappings SET cell_id = {row.cell.id} WHERE instance_uuid = '{instance.uuid}';"
        steps = f"run in the API database: {update} Then {steps}"
    return report(
        "unfinished_delete",
        f"The owner deleted the server before it reached a host, but cell {row.cell.label} still has a live row for "
        "it.",
        needs_person(
            "Nothing is changed, because repairing the instance mapping would bring the server back. To finish the "
            f"delete, {steps}",
            f"openstack server delete {instance.uuid}",
        ),
        row.created_at,
    )


def twins(row: CellRow, instance: Instance, records: ServerRecords) -> Report | None:
    """Report a server that is hidden, or alive in several cells. Both are normal only during a resize between cells."""
    cells = instance.live_cells
    in_cell0 = any(cell.uuid == CELL0_UUID for cell in cells)
    hidden = records.hidden_somewhere
    if len(cells) == 1:
        evidence = "The server is hidden, as during a resize between cells, but only one cell has it."
        advice = (
            "The owner cannot see the server in the server list. If the guest is in this cell, set hidden to 0 in the "
            "server's instances row."
        )
    else:
        evidence = f"The server is alive in more than one cell: {', '.join(cell.label for cell in cells)}."
        advice = (
            "The instance mapping is not changed, because you must decide which cell is right. Find out which cell has "
            "the host with the guest (cell0 has no hosts). Make sure that no other host has a copy of the guest. Do "
            "not run nova-manage's archive until the next cleanup has run, because it would remove the live server's "
            "mapping. Then run in each other cell: UPDATE instances SET deleted = id, host = NULL, cleaned = 1, "
            "launched_at = NULL, power_state = 0, "
            f"deleted_at = UTC_TIMESTAMP() - INTERVAL 63 DAY WHERE uuid = '{instance.uuid}'"
        )
    # Without a migration record and without updated_at, nothing shows that the resize has ended.
    if hidden and not in_cell0 and (row.vm_state == "resized" or records.busy or records.undated):
        return None
    return report("duplicate_server", evidence, needs_person(advice), row.updated_at if hidden else row.created_at)
