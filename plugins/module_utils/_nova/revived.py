"""Finds live servers whose own rows are marked deleted or are missing, for example after an undelete by SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from .._base.reasons import Code, Reason
from .._base.values import chunks
from .._db.deployment import Cell
from .._db.schema import Schema
from .._db.session import Row

REVIVED_ADVICE = (
    "Its rows are neither archived nor purged until you fix this. To keep the server, set deleted to 0 and "
    "deleted_at to NULL in the rows that were marked when it was deleted, and copy back any of its rows that are in "
    "the shadow tables. If you do not want the server, delete it through Nova's API."
)
REVIVED_REASON = Reason(
    Code.REVIVED, f"It is alive, but rows that it needs are marked deleted or gone. {REVIVED_ADVICE}"
)
_WINDOW_IDS = 10_000  # each live server costs a lookup in five tables
_LIST = 200  # short enough for the smallest max_allowed_packet


def revival_signs(schema: Schema) -> dict[str, str]:
    """Return an SQL condition for each table.

    It is true if the instance t's rows there are marked deleted or missing.
    """

    def has(table: str, condition: str, column: str = "instance_uuid") -> str:
        uuid = schema.as_in(table, column, "t.uuid")
        return f"EXISTS (SELECT 1 FROM {table} s WHERE s.{column} = {uuid} AND {condition})"

    def only_marked(table: str, which: str) -> str:
        return f"(NOT {has(table, f'{which} AND s.deleted = 0')} AND {has(table, f'{which} AND s.deleted <> 0')})"

    return {
        "instance_extra": f"({has('instance_extra', 's.deleted <> 0')} OR NOT {has('instance_extra', 'TRUE')})",
        "instance_info_caches": has("instance_info_caches", "s.deleted <> 0"),
        "instance_id_mappings": has("instance_id_mappings", "s.deleted <> 0", "uuid"),
        "instance_system_metadata": only_marked("instance_system_metadata", "TRUE"),
        "block_device_mapping": only_marked("block_device_mapping", "s.boot_index = 0"),
    }


def revived_in(cell: Cell) -> set[str]:
    pages = cell.db.sift("uuid", "instances t", _is_revived(cell), window=_WINDOW_IDS)
    return {row[1].lower() for page in pages for row in page}


def revived_among(
    cell: Cell, uuids: Iterable[str | None], query: Callable[[str, Sequence[object]], Sequence[Row]] | None = None
) -> set[str]:
    """Return the undeleted servers among these whose rows are damaged. Give `query` to ask inside a transaction."""
    select = f"SELECT LOWER(uuid) FROM instances t WHERE uuid IN %s AND {_is_revived(cell)}"
    asked = sorted({uuid for uuid in uuids if uuid})
    rows = (
        (row for some in chunks(asked, _LIST) for row in query(select, [some]))
        if query
        else cell.db.rows_for(select, asked)
    )
    return {row[0] for row in rows}


def _is_revived(cell: Cell) -> str:
    return f"NOT COALESCE(t.deleted, 0) AND ({' OR '.join(revival_signs(cell.schema).values())})"
