"""Works out the allocation that a server should have in Placement, from its flavor, its image and its ports."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from ..._base.values import Json
from ..._cloud.shapes import Allocations, Port
from ..._db.deployment import Cell
from ..._db.session import Row
from ..live.block_devices import BLOCK_DEVICES
from ..live.server import Server
from .flavors import NestedError, resources

_FOR_PORTS = ("NET_BW_", "NET_PACKET_RATE_")
OF_FLAVORS = {"VCPU", "PCPU", "MEMORY_MB", "DISK_GB", "VGPU"}
"""The resource classes that only a flavor can ask for."""
_UNREADABLE = (AttributeError, LookupError, TypeError, ValueError)


class Shape(NamedTuple):
    """What decides the size of a server's allocation."""

    flavor: Json
    image: dict[str, str]
    from_volume: bool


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
        with suppress(*_UNREADABLE):
            found[uuid] = Shape(
                dict(json.loads(text)["cur"]["nova_object.data"]), images[uuid], bool(from_volume[uuid])
            )
    return found


def of_flavor(server: Server, offered: Collection[str], *, has_children: bool) -> dict[str, int]:
    """Return the resources that the server needs. `offered` holds the resource classes of its compute node."""
    try:
        flavor, image, from_volume = shapes(server.cell, [server.uuid])[server.uuid]
        if has_children and (flavor.get("extra_specs") or {}).get("pci_passthrough:alias"):
            raise NestedError("the server's flavor asks for PCI devices, which the host may track in Placement")
        return resources(flavor, image, from_volume=from_volume, pins="PCPU" in offered)
    except _UNREADABLE:
        raise NestedError("the server's flavor in table instance_extra cannot be read") from None


def totals(claims: Allocations) -> dict[str, int]:
    """Add up an allocation over its providers, without what belongs to ports."""
    return dict(sum((Counter(amounts) for amounts in without_bandwidth(claims).values()), Counter[str]()))


def without_bandwidth(claims: Allocations) -> Allocations:
    return without_spare_bandwidth(claims, ())


def fits(claims: Allocations, shape: Shape | None) -> bool | None:
    """Return whether Nova could have made this allocation for the flavor, or None if we cannot tell.

    Devices add classes that the flavor does not name. An older Nova counted pinned CPUs as VCPU, and counted the root
    disk of a server that boots from a volume.
    """
    has = totals(claims)
    if not shape or not has.keys() & OF_FLAVORS:  # a bare-metal server has none of these
        return None
    try:
        variants = product({shape.from_volume, False}, (True, False))
        wanted = [resources(shape.flavor, shape.image, from_volume=volume, pins=pins) for volume, pins in variants]
    except (NestedError, *_UNREADABLE):
        return None
    compared = [{name for name in (*one, *OF_FLAVORS) if not has_bandwidth([name])} for one in wanted]
    return any(all(has.get(name) == one.get(name) for name in names) for one, names in zip(wanted, compared))


def of_ports(ports: Iterable[Port]) -> dict[str | None, Counter[str]]:
    """Return the resources that the ports need, by provider. A request that names no provider is under None."""
    needs: dict[str | None, Counter[str]] = defaultdict(Counter)
    for port in ports:
        for provider, amounts in _requests(port):
            needs[provider].update(amounts)
    return dict(needs)


def _requests(port: Port) -> Iterator[tuple[str | None, Mapping[str, int]]]:
    request, placed = port.get("resource_request") or {}, (port.get("binding:profile") or {}).get("allocation")
    # Before Yoga, a port had one request and one provider.
    groups = request.get("request_groups", [request] if request else [])
    providers = placed if isinstance(placed, dict) else {group.get("id"): placed for group in groups}
    yield from ((providers.get(group.get("id")), group.get("resources", {})) for group in groups)
    if placed and not groups:  # the port has lost its QoS policy, so we cannot tell how much it holds
        yield None, {}


def has_bandwidth(amounts: Iterable[str]) -> bool:
    return any(name.startswith(_FOR_PORTS) for name in amounts)


def without_spare_bandwidth(claims: Allocations, ports: Iterable[Port]) -> Allocations:
    """Return the allocations without the bandwidth of ports that the server no longer has.

    They are returned unchanged if the share of any port cannot be worked out.
    """
    needs = of_ports(ports)
    if None in needs:
        return dict(claims)

    def kept(provider: str, name: str, amount: int) -> int:
        return min(amount, needs.get(provider, Counter())[name]) if has_bandwidth([name]) else amount

    trimmed = {
        provider: {name: left for name, amount in amounts.items() if (left := kept(provider, name, amount))}
        for provider, amounts in claims.items()
    }
    return {provider: amounts for provider, amounts in trimmed.items() if amounts}


def flavor_has_bandwidth(server: Server) -> bool:
    """Return whether the flavor itself asks for bandwidth. If so, not all of the server's bandwidth is for ports."""
    select = "SELECT 1 FROM instance_extra WHERE instance_uuid = %s AND flavor REGEXP %s"
    return bool(server.cell.db.rows(select, [server.uuid, f":({'|'.join(_FOR_PORTS)})"]))
