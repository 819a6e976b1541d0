"""Manila shares that a deleted server still has. Nova's row is its only pointer to a locked access rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from .._db.database import IN_WINDOW
from .._db.deployment import Cell
from .._db.schema import Schema

_TABLE = "share_mapping"


def has_share(schema: Schema) -> str:
    """Return SQL for whether the instance t has a share."""
    if _TABLE not in schema.tables:
        return "FALSE"
    return (
        f"EXISTS (SELECT 1 FROM {_TABLE} s WHERE s.instance_uuid = {schema.as_in(_TABLE, 'instance_uuid', 't.uuid')})"
    )


def shares_of_deleted(cell: Cell, uuids: Iterable[str] | None = None) -> dict[str, dict[str, int]]:
    """Return the row id of each share, by deleted server. With no `uuids`, return those of all deleted servers."""
    if _TABLE not in cell.schema.tables:
        return {}
    select = (
        f"SELECT LOWER(i.uuid), s.share_id, s.id FROM {_TABLE} s STRAIGHT_JOIN instances i "
        f"ON i.uuid = {cell.schema.as_in('instances', 'uuid', 's.instance_uuid')} WHERE i.deleted <> 0"
    )
    if uuids is None:
        rows = cell.db.in_windows(f"{select} AND s.id {IN_WINDOW}", _TABLE)
    else:
        rows = cell.db.rows_for(f"{select} AND s.instance_uuid IN %s", uuids)
    shares: dict[str, dict[str, int]] = defaultdict(dict)
    for uuid, share, id_ in rows:
        shares[uuid][share or str(id_)] = id_
    return dict(shares)


def how_to_release(cell: Cell, share: str, row_id: int) -> str:
    return (
        f"Nova has not released its Manila share {share}. A locked access rule may be left, and its owner cannot "
        "remove it. The server's rows are kept as the only record of that. Find the rule with "
        f"openstack share access list {share}. Servers on one host share an NFS rule, so first make sure that no other "
        f"server uses it. Remove it with openstack share access delete --unrestrict {share} RULE_ID. Then run in cell "
        f"{cell.label}: DELETE FROM {_TABLE} WHERE id = {row_id}"
    )
