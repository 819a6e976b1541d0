"""The writes that remove a provider tree or a retired host, and their witnesses.

The next run can continue after any write.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from ..._base.times import now
from ..._cloud.cloud import Cloud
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


def node_witness(cloud: Cloud, uuid: str) -> str | None:
    if cloud.nova.node_is_gone(uuid):
        return None
    return (
        "Nova's databases have no such compute node, but Nova's API still shows it. So the resource provider "
        "is not removed. Check that the API and the databases belong to the same Nova, and run again."
    )


def service_witness(cloud: Cloud, name: str) -> str | None:
    if name not in {one["host"].lower() for one in cloud.nova.services() if one["binary"] == "nova-compute"}:
        return None
    return (
        "Nova's databases have no compute service for this host, but Nova's API shows one. So nothing is removed. "
        "Check whether the host is running again."
    )


def aggregates_witness(cloud: Cloud, name: str, missing: Collection[str]) -> str | None:
    if cloud.nova.aggregates_of(name).issuperset(missing):
        return None
    return (
        "Nova's databases say that the host is in that aggregate, but Nova's API does not agree. So the "
        "resource provider is not added. Check the aggregate's hosts, and run again."
    )
