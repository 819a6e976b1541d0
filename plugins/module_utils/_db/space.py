"""Estimates the disk space that a rebuild of each table would free. A delete does not shrink the table's file."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

from .database import Database
from .schema import Schema, Storage
from .session import quote

_PAGE_BYTES = 16_384
_PAGE_FILL = 15_200  # the bytes that InnoDB puts into a page of a newly built table
_ROW_OVERHEAD = 24
_FIXED_BYTES = 5
# A healthy file has some free extents, and a small table is not worth a rebuild.
_RESERVE_BYTES, _RESERVE_SHARE = 8 << 20, 0.15
_SAMPLE_ROWS = 100
_MISJUDGED = 0.25  # the database server's row count can be wrong by this share
_TEXT_TYPES = ("char", "text", "blob", "json", "binary")


def wasted(table: Storage, row_bytes: float) -> int:
    """Return the bytes in free extents, plus the bytes in pages that rows of this size do not need."""
    size = row_bytes + _ROW_OVERHEAD
    pages = table.rows / (_PAGE_FILL // size) if size < _PAGE_FILL / 2 else table.rows * math.ceil(size / _PAGE_FILL)
    slack = 1 - pages * _PAGE_BYTES / max(table.data_bytes, 1)
    total = table.free_bytes + (int(table.bytes * slack) if slack > _MISJUDGED else 0)
    return total if total > max(_RESERVE_BYTES, _RESERVE_SHARE * table.bytes) else 0


def reclaimable(db: Database, schema: Schema, storage: Mapping[str, Storage]) -> dict[str, int]:
    """Return the bytes that a rebuild would free, by table.

    Tables in the shared tablespace are left out, because it never shrinks. They all report the same free space, which
    is how we recognise them.
    """
    small = Counter(table.free_bytes for table in storage.values() if table.free_bytes and not table.rows)
    shared = {free for free, tables in small.items() if tables > len(storage) / 4}
    large = [
        name
        for name, table in storage.items()
        if table.bytes + table.free_bytes > _RESERVE_BYTES and table.free_bytes not in shared and schema.has(name, "id")
    ]
    sizes = db.rows(" UNION ALL ".join(_row_bytes(schema, name, n) for n, name in enumerate(large))) if large else ()
    return {large[number]: wasted(storage[large[number]], float(size or 0)) for number, size in sizes}


def _row_bytes(schema: Schema, table: str, number: int) -> str:
    lengths = " + ".join(
        f"COALESCE(LENGTH({quote(name)}) + 1, 0)"
        if kind.endswith(_TEXT_TYPES)
        else f"IF({quote(name)} IS NULL, 0, {_FIXED_BYTES})"
        for name, kind in schema.tables[table].items()
    )
    ends = (f"(SELECT {lengths} n FROM {quote(table)} ORDER BY id {way} LIMIT {_SAMPLE_ROWS})" for way in ("", "DESC"))
    return f"SELECT {number}, AVG(n) FROM ({' UNION ALL '.join(ends)}) sample"
