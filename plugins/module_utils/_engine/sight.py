"""Checks that a service shows us what we know is there. Only then do we believe that something is not there.

Cinder and Neutron hide other projects' resources from a login that their own policy does not count as an admin. They
give no sign of that. Placement hides nothing, but it may be another cloud's.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NoReturn

from .._cloud.cloud import Cloud
from .._cloud.glance import Glance
from .._cloud.ports import HOST
from .._cloud.service import CloudError
from .._db.deployment import Cell, Deployment
from .._db.session import Row

_PROJECTS, _EACH, _ROWS = 5, 3, 50
_SETTLED = "i.deleted = 0 AND i.task_state IS NULL AND i.launched_at IS NOT NULL"
_ADMIN = "Check that context_is_admin in {}'s policy accepts this login, and that its endpoint is this cloud's."

Sample = Mapping[str, Sequence[str]]
"""Some ids from each of a few projects."""
Check = Callable[[Deployment, Cloud, Collection[str]], None]


def hidden(sample: Sample, listed: Collection[str], shows: Callable[[str], object]) -> str | None:
    """Return an id that the service does not show, if it shows nothing of most projects.

    A resource may really be gone, so one that is shown is enough for its project. `listed` ids cost no request.
    """
    unseen = [ids for ids in sample.values() if not (any(one in listed for one in ids) or any(map(shows, ids[:_EACH])))]
    return unseen[0][0] if 2 * len(unseen) > len(sample) else None


def require_cinder(deployment: Deployment, cloud: Cloud, listed: Collection[str] = ()) -> None:
    def select(cell: Cell) -> str:
        owner = cell.schema.as_in("block_device_mapping", "instance_uuid", "i.uuid")
        return (
            f"SELECT i.project_id, LOWER(b.volume_id) FROM instances i STRAIGHT_JOIN block_device_mapping b "
            f"ON b.instance_uuid = {owner} WHERE b.deleted = 0 AND b.volume_id <> ''"
        )

    if cloud.has_cinder:
        sample = _sample(deployment, select, cloud.project_id)
        missing = hidden(sample, listed, cloud.cinder.volume)
        if missing and not (_is_tiny(sample) and cloud.cinder.some_owners() - {cloud.project_id}):
            _refuse("Cinder", "volume", missing, _ADMIN.format("Cinder"))
    elif ids := next(iter(_sample(deployment, select, "").values()), None):
        raise CloudError(
            f"The service catalog has no Cinder in this region, but a live server has volume {ids[0]}. So volumes "
            "cannot be checked. Add this region's Cinder to the catalog, or set block_storage_endpoint_override in "
            "the login."
        )


def require_neutron(deployment: Deployment, cloud: Cloud, listed: Collection[str] = ()) -> None:
    def select(cell: Cell) -> str:
        plugged, cached = (
            cell.schema.as_in(table, "instance_uuid", "i.uuid")
            for table in ("virtual_interfaces", "instance_info_caches")
        )
        # A deleted port leaves the cache, but its interface row stays.
        return (
            f"SELECT i.project_id, v.uuid FROM instances i STRAIGHT_JOIN virtual_interfaces v ON v.instance_uuid = "
            f"{plugged} STRAIGHT_JOIN instance_info_caches c ON c.instance_uuid = {cached} WHERE v.deleted = 0 "
            "AND v.uuid <> '' AND LOCATE(CAST(v.uuid AS BINARY), CAST(c.network_info AS BINARY))"
        )

    # The owner of a network sees all its ports, but only an admin sees their hosts.
    sample = _sample(deployment, select, cloud.project_id)
    missing = hidden(sample, listed, lambda id_: HOST in (cloud.neutron.port(id_) or ()))
    if missing and not (_is_tiny(sample) and any(HOST in one for one in islice(cloud.neutron.ports([HOST]), _ROWS))):
        _refuse("Neutron", "port", missing, _ADMIN.format("Neutron"))


def require_placement(deployment: Deployment, cloud: Cloud, listed: Collection[str] = ()) -> None:
    """Ask for the providers of compute nodes, because all allocations can really be lost at once."""
    select = (
        "SELECT uuid FROM compute_nodes n WHERE deleted = 0 AND uuid <> '' AND EXISTS "
        f"(SELECT 1 FROM instances i WHERE i.host <> '' AND {_SETTLED}) LIMIT {_ROWS}"
    )
    nodes = [row[0] for row in deployment.gather(lambda cell: cell.db.rows(select))]
    if missing := hidden({"": nodes} if nodes else {}, listed, lambda uuid: cloud.placement.providers(uuid=uuid)):
        _refuse("Placement", "resource provider", missing, "Check that Placement's endpoint is this cloud's.")


def glance(cloud: Cloud) -> Glance:
    if not cloud.has_glance:
        raise CloudError("The service catalog has no Glance.")
    return cloud.glance


def require_glance(_deployment: Deployment, cloud: Cloud, listed: Collection[str] = ()) -> None:
    """`listed` has the owners of private images. All snapshots may really be lost, so they cannot be the sample."""
    if not (set(listed) - {cloud.project_id} or cloud.glance.counts_us_as_admin()):
        raise CloudError(f"Glance may hide other projects' images from this login. {_ADMIN.format('Glance')}")


def _is_tiny(sample: Sample) -> bool:
    """Return whether the whole sample may really be gone. Any other proof of an admin's view will then do."""
    return sum(map(len, sample.values())) < _EACH


def _sample(deployment: Deployment, select: Callable[[Cell], str], own_project: str) -> Sample:
    """Return the resources of some live servers. Every login sees its own project, so that one is left out."""

    def of(cell: Cell) -> Iterator[Row]:
        seen = [own_project]
        for ids in cell.db.windows("instances"):
            query = f"{select(cell)} AND i.id {ids} AND {_SETTLED} AND i.project_id NOT IN %s LIMIT {_ROWS}"
            while len(seen) <= _PROJECTS:
                yield from (rows := cell.db.rows(query, [seen]))
                seen += {row[0] for row in rows}
                if len(rows) < _ROWS:
                    break
            if len(seen) > _PROJECTS:
                return

    sample: dict[str, list[str]] = defaultdict(list)
    for project, id_ in deployment.gather(of):
        if project in sample or len(sample) < _PROJECTS:
            sample[project].append(id_)
    return sample


def _refuse(service: str, noun: str, missing: str, advice: str) -> NoReturn:
    raise CloudError(
        f"{service} does not show what Nova's live servers are using, such as {noun} {missing}. Healthy servers "
        f"would look broken and leftovers would be missed, so nothing is concluded from its answers. {advice}"
    )
