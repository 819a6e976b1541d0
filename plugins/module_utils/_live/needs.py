"""Works out the allocation that a server should have in Placement, from its flavor, its image and its ports."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from .._cloud.service import Json
from .flavors import NestedError, resources
from .records import RECORDS
from .server import Server

_FOR_PORTS = ("NET_BW_", "NET_PACKET_RATE_")


def of_flavor(server: Server, offered: Collection[str], *, has_children: bool) -> dict[str, int]:
    """Return the resources that the server needs, according to its own copy of its flavor.

    `offered` holds the resource classes of the server's compute node.
    """
    db, uuid = server.cell.db, [server.uuid]
    found = db.rows("SELECT flavor FROM instance_extra WHERE instance_uuid = %s AND deleted = 0", uuid)
    metadata = db.rows(
        "SELECT `key`, value FROM instance_system_metadata WHERE instance_uuid = %s AND deleted = 0", uuid
    )
    image = {key.removeprefix("image_"): value for key, value in metadata if key.startswith("image_")}
    root = db.rows(
        f"SELECT destination_type FROM {RECORDS} WHERE instance_uuid = %s AND deleted = 0 AND boot_index = 0", uuid
    )
    no_image = "SELECT 1 FROM instances WHERE uuid = %s AND COALESCE(image_ref, '') = ''"
    from_volume = root[0][0] == "volume" if root else bool(db.rows(no_image, uuid))
    try:
        flavor = json.loads(found[0][0])["cur"]["nova_object.data"]
        if has_children and (flavor.get("extra_specs") or {}).get("pci_passthrough:alias"):
            raise NestedError("the server's flavor asks for PCI devices, which the host may track in Placement")
        return resources(flavor, image, from_volume=from_volume, pins="PCPU" in offered)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise NestedError("the server's flavor in table instance_extra cannot be read") from None


def of_ports(ports: Iterable[Json]) -> dict[str | None, Counter[str]]:
    """Return the resources that the ports need, by provider. A request that names no provider is under None."""
    needs: dict[str | None, Counter[str]] = defaultdict(Counter)
    for port in ports:
        for provider, amounts in _requests(port):
            needs[provider].update(amounts)
    return dict(needs)


def _requests(port: Json) -> Iterator[tuple[str | None, Mapping[str, int]]]:
    request, placed = port.get("resource_request") or {}, (port.get("binding:profile") or {}).get("allocation")
    # Before Yoga, a port had one request and one provider.
    groups = request.get("request_groups", [request] if request else [])
    providers = placed if isinstance(placed, dict) else {group.get("id"): placed for group in groups}
    yield from ((providers.get(group.get("id")), group.get("resources", {})) for group in groups)
    if placed and not groups:  # the port has lost its QoS policy, so we cannot tell how much it holds
        yield None, {}


def has_bandwidth(amounts: Iterable[str]) -> bool:
    return any(name.startswith(_FOR_PORTS) for name in amounts)


def without_spare_bandwidth(claims: Mapping[str, Json], ports: Iterable[Json]) -> dict[str, Json]:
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
