"""Finds the archived servers that are old enough to purge, and which of them must stay."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from .._base.reasons import Code, Reason
from .._nova.revived import REVIVED_REASON, revived_among
from .eligibility import belongs_to, date_column
from .forest import INSTANCES, Forest
from .job import Job, came_back_reason

_ALIVE = Reason(
    Code.ALSO_ALIVE,
    "It is alive, but also has a row in shadow_instances, for example after an undelete by SQL. Its newer shadow "
    "rows cannot be told from the old ones, so none of them is purged. If you do not need that row, delete it from "
    "shadow_instances.",
)


class Due(NamedTuple):
    ids: Sequence[int]
    """The ids in shadow_instances that were checked, in rising order. A row that was archived later must stay."""
    held: Mapping[str, Reason]
    to_destroy: int

    def has(self, id_: int) -> bool:
        place = bisect_left(self.ids, id_)
        return place < len(self.ids) and self.ids[place] == id_


NOTHING = Due((), {}, 0)


def condition(job: Job, forest: Forest) -> str:
    return f"{job.options.cutoff.sql(date_column(INSTANCES))} AND {belongs_to(forest, INSTANCES, job.options.scope)}"


def find(job: Job, forest: Forest, after: int = -1, most: int | None = None) -> Due:
    """Check the rows after the id `after`, and at most `most` of them."""
    cell, options = job.cell, job.options
    uuid_sql = forest.schema.as_in(INSTANCES, "uuid", "t.uuid")
    is_alive = f"EXISTS (SELECT 1 FROM instances i WHERE i.uuid = {uuid_sql} AND NOT COALESCE(i.deleted, 0))"
    pages = cell.db.sift(f"LOWER(uuid), {is_alive}", "shadow_instances t", f"id > {after} AND {condition(job, forest)}")
    ids, by_uuid, alive = array("q"), {}, set()
    for id_, uuid, lives in islice((row for row in chain.from_iterable(pages) if options.covers(row[1])), most):
        ids.append(id_)
        if uuid not in options.excluded or lives:
            by_uuid[uuid] = id_
        if lives:
            alive.add(uuid)
    by_uuid.pop(None, None)
    back = job.unarchived(by_uuid)
    held: dict[str, Reason] = {
        **{uuid: came_back_reason(when) for uuid, when in back.items() if not options.cutoff.passes(when)},
        **job.guests(by_uuid, archived=True),
        **dict.fromkeys(alive, _ALIVE),
        **dict.fromkeys(revived_among(cell, alive), REVIVED_REASON),
    }
    return Due(ids, held, len(by_uuid) - len(held))
