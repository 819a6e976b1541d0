"""Reads what the rules for allocations need from Nova's databases and from Placement."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from ..._cloud.placement import resources_of
from ..._cloud.shapes import Allocations
from ..._db.deployment import Cell
from ..._db.session import Row
from ..._nova.evacuations import AWAITS_SOURCE
from ..live.block_devices import BLOCK_DEVICES
from ..live.neighbours import Neighbours
from ..live.server import Server
from . import needs
from .needs import FOR_PORTS, UNREADABLE, Shape


def shapes(cell: Cell, uuids: Collection[str]) -> dict[str, Shape]:
    """Read each server's own copy of its flavor. A server whose flavor cannot be read is left out."""

    def rows(columns: str, table: str, where: str = "TRUE") -> Iterator[Row]:
        select = f"SELECT LOWER(instance_uuid), {columns} FROM {table} WHERE deleted = 0 AND {where}"
        return cell.db.rows_for(f"{select} AND instance_uuid IN %s", uuids)

    images: dict[str, dict[str, str]] = defaultdict(dict)
    for uuid, key, value in rows("`key`, value", "instance_system_metadata", "LEFT(`key`, 9) = 'image_hw_'"):
        images[uuid][key.removeprefix("image_")] = value
    no_image = "SELECT LOWER(uuid), COALESCE(image_ref, '') = '' FROM instances WHERE uuid IN %s"
    from_volume: dict[str, int] = {
        **dict(cell.db.rows_for(no_image, uuids)),
        **dict(rows("destination_type = 'volume'", BLOCK_DEVICES, "boot_index = 0")),
    }
    found = {}
    for uuid, text in rows("flavor", "instance_extra"):
        with suppress(*UNREADABLE):
            found[uuid] = Shape(
                dict(json.loads(text)["cur"]["nova_object.data"]), images[uuid], bool(from_volume[uuid])
            )
    return found


def flavor_has_bandwidth(server: Server) -> bool:
    """Return whether the flavor itself asks for bandwidth. If so, not all of the server's bandwidth is for ports."""
    select = "SELECT 1 FROM instance_extra WHERE instance_uuid = %s AND flavor REGEXP %s"
    return bool(server.cell.db.rows(select, [server.uuid, f":({'|'.join(FOR_PORTS)})"]))


def awaited_source(cell: Cell, uuid: str, nodes: Sequence[str]) -> str | None:
    """Return the host that the server was evacuated from, if it has one of these nodes and may still come back."""
    select = (
        "SELECT source_compute FROM migrations WHERE instance_uuid = %s AND migration_type = 'evacuation' "
        "AND status IN %s AND source_node IN %s"
    )
    sources = cell.db.rows(select, [uuid, AWAITS_SOURCE, nodes]) if nodes else ()
    has_service = "SELECT 1 FROM services WHERE deleted = 0 AND `binary` = 'nova-compute' AND host = %s"
    return next((source[0] for source in sources if cell.db.rows(has_service, source)), None)


def own_node(near: Neighbours) -> str | None:
    """Return the provider of the only compute node that has both the server's host and the server's node name."""
    state = near.server.state
    rows = near.server.cell.db.rows(
        "SELECT uuid FROM compute_nodes WHERE deleted = 0 AND host = %s AND hypervisor_hostname = %s",
        [state.host, state.node],
    )
    return (
        str(rows[0][0]) if len(rows) == 1 and rows[0][0] and near.cloud.placement.providers(uuid=rows[0][0]) else None
    )


def node_of(near: Neighbours, provider: str) -> str | None:
    """Return the UUID of this Nova's compute node whose provider tree contains the provider, or None."""
    roots = [one.root for one in near.cloud.placement.providers(uuid=provider).values()]
    select = "SELECT uuid FROM compute_nodes WHERE uuid IN %s"
    return next((row[0] for cell in near.context.deployment.cells for row in cell.db.rows_for(select, roots)), None)


def on_other_nodes(near: Neighbours, node: str | None) -> list[str]:
    """Return the providers of the server's allocation that belong to another compute node than this one."""
    tree = near.cloud.placement.providers(in_tree=node) if node else {}
    return [one for one in resources_of(near.consumer) if one not in tree and node_of(near, one)]


def size_columns(cell: Cell) -> str:
    """Return the columns of an instance that `is_plain` needs. The row does not show a flavor's devices."""
    owner = cell.schema.as_in("migrations", "instance_uuid", "instances.uuid")
    taken_back = f"SELECT 1 FROM migrations WHERE instance_uuid = {owner} AND status IN ('reverted', 'error')"
    return f"vcpus, memory_mb, ephemeral_gb + IF(image_ref <> '', root_gb, 0), EXISTS ({taken_back})"


def misfits(cell: Cell, suspects: Mapping[str, Allocations]) -> Iterator[str]:
    found = shapes(cell, suspects)
    return (uuid for uuid, has in suspects.items() if needs.fits(has, found.get(uuid)) is False)
