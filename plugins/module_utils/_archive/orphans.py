"""Finds the old shadow rows of a server's tables whose parent row is not in the shadow tables.

Such a row was archived by itself, or is left from another tool's purge. Only a pass over a whole table finds them all,
so a night checks one share of a large table.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime

from .._base.once import Once
from .._db.schema import Link
from .._db.session import Row, quote
from .forest import INSTANCES, Forest, shadow
from .job import Job
from .shadow_index import old_enough

NIGHTS = 13
"""It is prime, so that a weekly run also reaches every share."""
_BLOCK_IDS = 50_000


def next_block(id_: int, cutoff: datetime) -> int:
    """Return the first id of tonight's first block that is not before this id's.

    The cut-off's date picks the blocks, so that an audit and the run of its plan check the same ones.
    """
    block = id_ // _BLOCK_IDS
    return (block + (cutoff.toordinal() - block) % NIGHTS) * _BLOCK_IDS


class Orphans:
    def __init__(self, job: Job, forest: Forest, *, every: bool) -> None:
        self._job = job
        self._forest = forest
        self._every = every
        self._archived = Once(self._read_archived)

    def of(self, link: Link, first: int, last: int) -> Iterator[list[Row]]:
        """Yield pages of rows, each with its id and its parent's key. The index checks them again."""
        db, table, key = self._job.cell.db, quote(shadow(link.table)), f"t.{quote(link.column)}"
        where = old_enough(self._job, self._forest, link.table)
        if by_id := link.parent_column == "id":
            where += f" AND NOT EXISTS (SELECT 1 FROM {quote(shadow(link.parent))} p WHERE p.id = {key})"
        for start in self._blocks(table, first, last):
            ids = f"id >= {start} AND id < {start + _BLOCK_IDS}"
            for page in db.pages(key if by_id else f"LOWER({key})", f"{table} t", f"{ids} AND {where}"):
                yield [row for row in page if by_id or not self._is_archived(row[1])]
            yield []

    def _blocks(self, table: str, first: int, last: int) -> Iterator[int]:
        db, start = self._job.cell.db, first
        large = last - first >= _BLOCK_IDS and db.rows(f"SELECT 1 FROM {table} LIMIT {_BLOCK_IDS}, 1")
        while start is not None:
            if large and not self._every:
                start = next_block(start, self._job.options.cutoff.moment)
            if start <= last:
                yield start
            if start + _BLOCK_IDS > last:
                return
            start = db.rows(f"SELECT MIN(id) FROM {table} WHERE id >= {start + _BLOCK_IDS}")[0][0]

    def _is_archived(self, uuid: str | None) -> bool:
        archived = self._archived()
        place = bisect_left(archived, key := hash(uuid))
        return uuid is not None and place < len(archived) and archived[place] == key

    def _read_archived(self) -> array[int]:
        """Return the archived servers, as numbers to save memory. A chance match only keeps a row for a night."""
        pages = self._job.cell.db.pages("LOWER(uuid)", shadow(INSTANCES))
        return array("q", sorted(hash(row[1]) for page in pages for row in page))
