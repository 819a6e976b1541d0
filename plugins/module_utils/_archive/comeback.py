"""Decides whether a server may be moved back from the shadow tables.

Each compute host looks for guests whose server is marked deleted. When it finds one, it destroys the guest. It also
deletes every volume that was ever set to be deleted with the server, even a volume that was detached since.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._db.deployment import Cell
from .._db.session import Row, quote
from .._nova.guest_rule import suspects
from .._nova.instance import Instance
from .forest import INSTANCES, shadow

Tree = Mapping[str, Sequence[int]]
_DANGER = (
    "If the server is brought back, a host that finds the guest destroys it and deletes the server's volumes. So the "
    "server is not brought back."
)


def objection(cell: Cell, instance: Instance, tree: Tree, *, looked: bool) -> str | None:
    """Return why the server must not be brought back, or None.

    `tree` has the server's ids in each shadow table. `looked` says that the operator has looked for the guest.
    """
    uuid = instance.uuid
    if not rows_of(cell, uuid, tree, INSTANCES, "id"):
        return "It was purged meanwhile, so it cannot be brought back. Only a database backup still has its rows."
    return (
        _unmarked(cell, uuid, tree) or _guest(instance, looked=looked) or _lack(cell, uuid, tree) or _clash(cell, tree)
    )


def rows_of(cell: Cell, uuid: str, tree: Tree, table: str, columns: str, where: str = "TRUE") -> list[Row]:
    """Return the server's rows from the main and the shadow table, because nova-manage may have stopped halfway."""
    owner = "uuid" if table == INSTANCES else "instance_uuid"
    main = cell.db.rows(f"SELECT {columns} FROM {table} WHERE {where} AND {owner} = %s", [uuid])
    archived = f"SELECT {columns} FROM {shadow(table)} WHERE {where} AND id IN %s"
    return [*main, *cell.db.rows_for(archived, tree.get(table, ()))]


def _unmarked(cell: Cell, uuid: str, tree: Tree) -> str | None:
    if INSTANCES not in tree or not rows_of(cell, uuid, tree, INSTANCES, "id", "COALESCE(deleted, 0) = 0"):
        return None
    return (
        "Its shadow row is not marked deleted, so it would come back as a live server. It stays archived. If the "
        f"server really was deleted, run in cell {cell.label}: "
        f"UPDATE {shadow(INSTANCES)} SET deleted = id WHERE uuid = '{uuid}'"
    )


def _guest(instance: Instance, *, looked: bool) -> str | None:
    """A host whose service was deleted holds no server. But it can come back, and on Nova 27 it then starts."""
    hosts = sorted(suspects(instance.ending)) if instance.ending else []
    if looked or not (hosts or instance.hold):
        return None
    return (
        f"Its guest is not known to be destroyed. {_DANGER} If virsh list --all on "
        f"{' and '.join(hosts) if hosts and all(hosts) else 'every host'} shows no such guest, run again with "
        "hold_down_hosts=false."
    )


def _lack(cell: Cell, uuid: str, tree: Tree) -> str | None:
    if rows_of(cell, uuid, tree, "instance_extra", "id", "flavor <> ''"):
        return None
    return (
        "It has no row in instance_extra with its flavor, so it is not brought back. Without that row, Nova would "
        "fail to list the deleted servers and the usage of the whole project. Copy the row from a backup into "
        "shadow_instance_extra, then run again."
    )


def _clash(cell: Cell, tree: Tree) -> str | None:
    for table, ids in tree.items():
        for (id_,) in cell.db.rows_for(f"SELECT id FROM {quote(table)} WHERE id IN %s", ids):
            return (
                f"Its id {id_} in {table} is taken by another row. Rows must keep their ids, so the server cannot be "
                "brought back and stays archived."
            )
    return None
