"""Finds tags, console tokens and id mappings whose instance row is gone. nova-manage leaves such rows behind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from .._nova.instance import ALIVE, ARCHIVED
from .eligibility import belongs_to
from .forest import UNDECLARED, Forest
from .job import Job
from .trees import Root


@dataclass(frozen=True)
class Strays:
    table: str
    condition: str
    roots: list[Root]


def find(job: Job, forest: Forest) -> Iterator[Strays]:
    found, scope = [], job.options.scope
    for link in UNDECLARED:
        if link not in forest.parents(link.table):
            continue
        uuid = forest.schema.as_in(link.parent, link.parent_column, f"t.{link.column}")
        condition = f"NOT EXISTS (SELECT 1 FROM instances i WHERE i.uuid = {uuid})"
        condition += f" AND {belongs_to(forest, link.table, scope)}"
        if forest.schema.has(link.table, "deleted"):
            condition += " AND t.deleted = 0"  # rows that are marked deleted are archived by their own date
        if forest.schema.has(link.table, "created_at"):
            condition += f" AND {job.options.cutoff.sql('t.created_at')}"
        table, key = f"{link.table} t", forest.key(link.table)
        if key == "id":
            pages = job.cell.db.sift(link.column, table, condition)
        else:  # there is no id to make windows of
            every = job.cell.db.pages(
                f"{link.column}, {condition}", table, belongs_to(forest, link.table, scope), key=key
            )
            pages = ([row[:2] for row in page if row[2]] for page in every)
        found.append(Strays(link.table, condition, list(dict.fromkeys(Root(*row) for page in pages for row in page))))
    uuids = {root.owner.lower() for strays in found for root in strays.roots} - job.options.excluded.keys()
    uuids = set(filter(job.options.covers, uuids))
    # The metadata service may keep a live instance's id mapping in a cell that is not the instance's own.
    gone = {
        uuid
        for uuid, instance in (job.census.take(uuids) if uuids else {}).items()
        if instance.state not in ALIVE
        and (instance.state == ARCHIVED or not instance.mapping)
        and not instance.doubt
        and job.options.cutoff.passes(instance.dead_since or datetime.min)
    }
    for strays in found:
        yield Strays(strays.table, strays.condition, [root for root in strays.roots if root.owner.lower() in gone])
