"""The writes that remove a provider tree or a retired host. The next run can continue after any of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ..._base.times import now
from ..._cloud.placement import Member, Placement
from ..._db import rows
from ..._db.database import Database
from ..._db.deployment import Deployment
from ..._db.rows import API, RowChange
from ..._db.session import Record
from ..._engine.fix import Change, Fix, OvertakenError, Stage
from .records import ComputeHost

Rows = list[tuple[Database, list[RowChange]]]
"""Each list is one transaction."""


def rows_of(deployment: Deployment, host: ComputeHost) -> Rows:
    """Return the row changes that remove the host, with the compute nodes first.

    Nova would never discover a node again if the node is marked as mapped but has no host mapping.
    """
    names, found = sorted(host.spellings), []
    for cell in deployment.cells:
        nodes = [row for row in rows.read(cell.db, "compute_nodes", names) if not row["deleted"] or row.get("mapped")]
        found.append((cell.db, [RowChange(cell.uuid, "compute_nodes", row, _deleted(row)) for row in nodes]))
    tables = ("aggregate_hosts", "host_mappings")
    in_api = [RowChange(API, table, row, None) for table in tables for row in rows.read(deployment.api, table, names)]
    return [(db, changes) for db, changes in (*found, (deployment.api, in_api)) if changes]


def _deleted(node: Record) -> Record:
    """Return the compute node's row as Nova leaves it when Nova deletes the node's service."""
    marks = {} if node["deleted"] else rows.plain({"deleted": node["id"], "deleted_at": now().replace(microsecond=0)})
    return {**node, **marks, **({"mapped": 0} if "mapped" in node else {})}


def removal(placement: Placement, members: Sequence[Member], own_rows: Rows, is_back: Callable[[], bool]) -> Fix:
    """Return the fix that deletes the providers, children first, and then changes the rows.

    The rows come last, because only they prove that the providers belong to this Nova.
    """

    def guarded(write: Callable[[], None]) -> None:
        if is_back():
            raise OvertakenError(
                "The host or its compute node has come back in the meantime, so nothing more is removed. The next run "
                "will check the host again."
            )
        write()

    first, *rest = (
        partial(guarded, write)
        for write in (
            *(partial(placement.delete_provider, one.uuid) for one in reversed(members)),
            *(partial(_swap, db, changes) for db, changes in own_rows),
        )
    )

    def apply() -> bool:
        first()
        return True

    remote = {"providers": [one._asdict() for one in members]} if members else None
    change = Change([one for _db, changes in own_rows for one in changes], remote)
    return Fix(lambda: [change], apply, [Stage(write, "The removal is only partly done.") for write in rest])


def _swap(db: Database, changes: Sequence[RowChange]) -> None:
    if not rows.swap(db, changes):
        raise OvertakenError(
            "Someone has just changed the host's database rows, so the removal has stopped. Check that the host is "
            "not running, and run again."
        )
