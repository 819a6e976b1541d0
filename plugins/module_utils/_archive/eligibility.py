"""Which rows may start a tree, as SQL about a row called `t`. Built without a connection."""

from __future__ import annotations

from .._base.times import Cutoff
from .._census import GUEST_DESTROYED
from .._db.session import quote
from .forest import TASK_LOG, Forest

# For use with the cell's down hosts as its one parameter; see Census.down_hosts.
ON_DOWN_HOST = f"(NOT {GUEST_DESTROYED} AND COALESCE(host IN %s, 0))"

_HELD_DEVICE = "EXISTS (SELECT 1 FROM instances i WHERE i.uuid = {}.instance_uuid AND i.deleted = 0)"


def date_column(table: str) -> str:
    return "t.updated_at" if table == TASK_LOG else "t.deleted_at"


def eligible(forest: Forest, table: str, cutoff: Cutoff) -> str:
    """Deleted, old enough, not part of a larger tree, and of no use to a live instance."""
    conditions = [cutoff.sql(date_column(table))]
    if table != TASK_LOG:  # whose rows are never marked
        conditions.append("t.deleted <> 0")
    conditions += [f"NOT {test}" for test in (*_in_larger_tree(forest, table, "t"), *_in_use(forest, table))]
    return " AND ".join(conditions)


def _in_larger_tree(forest: Forest, table: str, row: str) -> list[str]:
    """Such a row moves with its deleted ancestor or stays with it, and never goes ahead alone."""
    tests = []
    for link in forest.parents(table):
        parent = f"{row}p"
        gone = " OR ".join([f"{parent}.deleted <> 0", *_in_larger_tree(forest, link.parent, parent)])
        tests.append(
            f"EXISTS (SELECT 1 FROM {quote(link.parent)} {parent} "
            f"WHERE {parent}.{quote(link.parent_column)} = {row}.{quote(link.column)} AND ({gone}))"
        )
    return tests


def _in_use(forest: Forest, table: str) -> list[str]:
    if table == "pci_devices":
        return [_HELD_DEVICE.format("t")]
    if table != "compute_nodes":
        return []
    live = "EXISTS (SELECT 1 FROM instances i WHERE i.deleted = 0 AND {})"
    by_name = "i.host = t.host AND i.node = t.hypervisor_hostname"
    tests = [f"EXISTS (SELECT 1 FROM pci_devices d WHERE d.compute_node_id = t.id AND {_HELD_DEVICE.format('d')})"]
    if forest.schema.has("instances", "compute_id"):
        return [*tests, live.format("i.compute_id = t.id"), live.format(f"i.compute_id IS NULL AND {by_name}")]
    return [*tests, live.format(by_name)]
