"""Builds the SQL conditions that say whether a row may be the root of a tree. The row's alias is `t`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from .._base.reasons import Code, Reason
from .._base.times import Cutoff, first_date_sql
from .._db.database import IN_WINDOW
from .._db.deployment import Cell
from .._db.session import quote
from .._nova.shares import has_share
from .forest import COMPUTE_NODES, INSTANCES, TASK_LOG, Forest

UNDATED_REASON = Reason(
    Code.NO_AGE,
    "It is marked deleted but has no date at all, so its age is unknown and it is not archived. Set its deleted_at, "
    "or archive with an age of 0.",
)

_MOST_LISTED = 10  # one statement repeats the list for every table
# Nova loads a live server's rows from these tables even if they are marked deleted.
_READ_WHEN_MARKED = (
    "instance_extra",
    "instance_id_mappings",
    "instance_info_caches",
    "instance_system_metadata",
    "migrations",
)


def date_column(table: str) -> str:
    """Return SQL for the row's date. A row that was deleted by hand may lack deleted_at, so its last update is used."""
    dates = ("t.updated_at", "t.created_at")
    return first_date_sql(*dates) if table == TASK_LOG else first_date_sql("t.deleted_at", *dates)


def owner(forest: Forest, table: str) -> str:
    """Return SQL for the UUID of the instance that the row t belongs to, or NULL."""
    if table == INSTANCES:
        return "t.uuid"
    if table == "instance_actions_events":
        return "(SELECT a.instance_uuid FROM instance_actions a WHERE a.id = t.action_id)"
    if column := next((link.column for link in forest.parents(table) if link.parent == INSTANCES), None):
        return f"t.{quote(column)}"
    return "t.instance_uuid" if forest.schema.has(table, "instance_uuid") else "NULL"


def belongs_to(forest: Forest, table: str, scope: Collection[str] | None) -> str:
    """Return an indexed SQL condition for the rows of these instances.

    It is true for every row if there is no scope, or if the scope is too long. So check each row's owner too.
    """
    if scope is None or len(scope) > _MOST_LISTED:
        return "TRUE"
    uuids = ", ".join(f"'{uuid}'" for uuid in sorted(scope)) or "NULL"
    if table == "instance_actions_events":
        return f"t.action_id IN (SELECT id FROM instance_actions WHERE instance_uuid IN ({uuids}))"
    return f"{owner(forest, table)} IN ({uuids})"


def due(forest: Forest, table: str, cutoff: Cutoff) -> str:
    """Return an SQL condition for the rows that are due to be archived.

    Such a row is deleted, is not known to be too recent, is not part of a larger tree, and is not the compute node or
    PCI device of a live instance.
    """
    old = cutoff.sql(date_column(table))
    conditions = [f"COALESCE({old}, TRUE)" if table == INSTANCES else old]
    if table != TASK_LOG:  # Nova never marks task_log rows as deleted
        conditions.append("t.deleted <> 0")
    conditions += [f"NOT {test}" for test in (*_in_larger_tree(forest, table, "t"), *_in_use(forest, table))]
    return " AND ".join(conditions)


def kept(forest: Forest, table: str, cutoff: Cutoff) -> str:
    """Return SQL for whether a row that is due must stay.

    That is an instance with no date or with a share, or a row that Nova still loads.
    """
    if table == INSTANCES:
        return f"(({cutoff.sql(date_column(table))}) IS NULL OR {has_share(forest.schema)})"
    if table not in _READ_WHEN_MARKED:
        return "FALSE"
    return f"EXISTS (SELECT 1 FROM instances i WHERE {_live(forest, 'uuid', owner(forest, table))})"


def eligible(forest: Forest, table: str, cutoff: Cutoff) -> str:
    return f"{due(forest, table, cutoff)} AND NOT {kept(forest, table, cutoff)}"


def newest_tasks(cell: Cell) -> set[int]:
    """Return the ids of each host's newest task_log rows.

    Without its newest row, a host would audit that period again and send its billing notifications twice.
    """
    select = (
        "SELECT n.task_name, n.host, n.id, n.ending, t.id FROM (SELECT task_name, host, MAX(id) id, MAX(period_ending) "
        f"ending FROM task_log WHERE id {IN_WINDOW} AND deleted = 0 GROUP BY 1, 2) n JOIN task_log t "
        "ON t.task_name = n.task_name AND t.host = n.host AND t.period_ending = n.ending"
    )
    rows_of = defaultdict(list)
    for task, host, *row in cell.db.in_windows(select, TASK_LOG):
        rows_of[task, host].append(row)
    # If the length of the period was changed, the last row written may not be the row of the latest period.
    ids = {max(row[0] for row in rows) for rows in rows_of.values()}
    for rows in rows_of.values():
        latest = max(row[1] or datetime.min for row in rows)
        ids.update(id_ for _last, ending, id_ in rows if (ending or datetime.min) == latest)
    return ids


def _in_larger_tree(forest: Forest, table: str, row: str) -> list[str]:
    """Return SQL tests for whether the row has a deleted ancestor.

    Such a row moves only together with that ancestor.
    """
    tests = []
    for link in forest.parents(table):
        parent = f"{row}p"
        gone = " OR ".join([f"{parent}.deleted <> 0", *_in_larger_tree(forest, link.parent, parent)])
        key = forest.schema.as_in(link.parent, link.parent_column, f"{row}.{quote(link.column)}")
        tests.append(
            f"EXISTS (SELECT 1 FROM {quote(link.parent)} {parent} "
            f"WHERE {parent}.{quote(link.parent_column)} = {key} AND ({gone}))"
        )
    return tests


def _live(forest: Forest, column: str, value: str) -> str:
    return f"i.{column} = {forest.schema.as_in(INSTANCES, column, value)} AND NOT COALESCE(i.deleted, 0)"


def _in_use(forest: Forest, table: str) -> list[str]:
    def used(column: str, value: str, also: str = "TRUE") -> str:
        return f"EXISTS (SELECT 1 FROM instances i WHERE {_live(forest, column, value)} AND {also})"

    if table == "pci_devices":
        return [used("uuid", "t.instance_uuid")]
    if table != COMPUTE_NODES:
        return []
    node = f"i.node = {forest.schema.as_in(INSTANCES, 'node', 't.hypervisor_hostname')}"
    tests = [
        f"EXISTS (SELECT 1 FROM pci_devices d WHERE d.compute_node_id = t.id AND {used('uuid', 'd.instance_uuid')})"
    ]
    if forest.schema.has(INSTANCES, "compute_id"):
        return [*tests, used("compute_id", "t.id"), used("host", "t.host", f"i.compute_id IS NULL AND {node}")]
    return [*tests, used("host", "t.host", node)]
