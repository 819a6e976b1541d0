"""Read-only views: cells with their backlog, and instances with their census state."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from .._base.result import Result, Values
from .._base.shapes import CellContents, CellInfo, Setup
from .._base.times import Cutoff, first_date_sql, iso, now
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError
from .._db.space import reclaimable
from .census import Census
from .policy import Policy

_AGES = {"under 7 days": 7, "7 to 30 days": 30, "30 to 90 days": 90, "90 days to 1 year": 365}
_OLDEST = "over 1 year"


def instance_info(deployment: Deployment, uuids: Sequence[str]) -> Result[Values]:
    instances = [
        {
            "uuid": instance.uuid,
            "state": instance.state,
            "cell": instance.cell.label if instance.cell else None,
            "mapping": instance.mapping_state,
            "project_id": instance.project_id,
            "host": instance.row.host if instance.row else None,
            "deleted_at": iso(instance.deleted_at) if instance.deleted_at else None,
        }
        for instance in Census(deployment).take(uuids).values()
    ]
    return Result({"instances": instances})


def cell_info(deployment: Deployment, *, count: bool = True) -> Result[Setup]:
    def info(cell: Cell) -> CellInfo:
        try:
            contents: CellContents = _contents(cell) if count else {}
        except DatabaseError as error:
            cell.give_up(str(error))
            contents = {}
        return {
            "name": cell.label,
            "uuid": cell.uuid,
            "disabled": cell.disabled,
            "reachable": not cell.failure,
            "error": cell.failure,
            **contents,
        }

    cells = deployment.each(info, deployment.selected)
    values: Setup = {"cells": cells, "deployment": deployment.identity, "unreadable": deployment.failures}
    policy = Policy.read(deployment.config)._asdict()
    return Result(
        {**values, "policy": policy}, warnings=[*deployment.failures, *filter(None, [deployment.wrong_clock])]
    )


def _contents(cell: Cell) -> CellContents:
    (live, deleted), (_none, archived) = _by_age(cell, "instances"), _by_age(cell, "shadow_instances")
    backlog = {"deleted": deleted, "archived": archived}
    storage = cell.schema.storage()
    shadow_bytes = sum(table.bytes for name, table in storage.items() if name.startswith("shadow_"))
    main_bytes, wasted = (
        sum(table.bytes for table in storage.values()) - shadow_bytes,
        reclaimable(cell.db, cell.schema, storage),
    )
    return {
        "instances": {"live": live, **{state: sum(ages.values()) for state, ages in backlog.items()}},
        "backlog": backlog,
        "bytes": {"main": main_bytes, "shadow": shadow_bytes, "reclaimable": sum(wasted.values())},
        "tables": {
            name: {"rows": table.rows, "bytes": table.bytes, "reclaimable": wasted.get(name, 0)}
            for name, table in storage.items()
            if table.rows or wasted.get(name)
        },
    }


def _by_age(cell: Cell, table: str) -> tuple[int, dict[str, int]]:
    """Count the live servers, and the deleted ones by age."""
    date = first_date_sql("deleted_at", "updated_at", "created_at")
    passed = " + ".join(f"({Cutoff(now() - timedelta(days=days)).sql(date)})" for days in _AGES.values())
    counts = cell.db.count_by(f"IF(deleted, COALESCE({passed}, {len(_AGES)}), -1)", table, "deleted IS NOT NULL")
    return counts[-1], {name: counts[place] for place, name in enumerate([*_AGES, _OLDEST])}
