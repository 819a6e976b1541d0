"""Live servers whose own rows are marked deleted or gone, as after an undelete by SQL."""

from __future__ import annotations

from ._db.deployment import Cell
from ._db.schema import Schema

REVIVED_ADVICE = (
    "Its rows are neither archived nor purged. If it should live, set deleted to 0 and deleted_at to NULL in the rows "
    "that its delete marked, and copy back any that are in the shadow tables. If not, delete it through Nova's API."
)
REVIVED_REASON = f"It is alive, but rows that it needs are marked deleted or gone. {REVIVED_ADVICE}"


def revival_signs(schema: Schema, uuid: str) -> dict[str, str]:
    """For each table, SQL that is true if it is damaged for the server `uuid`. Nova does none of this to a live one."""

    def has(table: str, condition: str, column: str = "instance_uuid") -> str:
        return (
            f"EXISTS (SELECT 1 FROM {table} s WHERE s.{column} = {schema.as_in(table, column, uuid)} AND {condition})"
        )

    def only_marked(table: str, which: str) -> str:
        return f"({has(table, f'{which} AND s.deleted <> 0')} AND NOT {has(table, f'{which} AND s.deleted = 0')})"

    return {
        "instance_extra": f"({has('instance_extra', 's.deleted <> 0')} OR NOT {has('instance_extra', 'TRUE')})",
        "instance_info_caches": has("instance_info_caches", "s.deleted <> 0"),
        "instance_id_mappings": has("instance_id_mappings", "s.deleted <> 0", "uuid"),
        "instance_system_metadata": only_marked("instance_system_metadata", "TRUE"),
        "block_device_mapping": only_marked("block_device_mapping", "s.boot_index = 0"),
    }


def is_revived(schema: Schema, uuid: str) -> str:
    return f"({' OR '.join(revival_signs(schema, uuid).values())})"


def revived_in(cell: Cell) -> set[str]:
    pages = cell.db.pages("uuid", "instances t", f"NOT COALESCE(t.deleted, 0) AND {is_revived(cell.schema, 't.uuid')}")
    return {row[1].lower() for page in pages for row in page}
