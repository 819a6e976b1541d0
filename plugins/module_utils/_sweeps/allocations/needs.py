"""Works out the allocation that a server should have, from its flavor, its image and its ports. It does no I/O."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from ..._base.values import Json
from ..._cloud.shapes import Allocations, Port
from ..._db.session import Row
from .flavors import NestedError, resources

FOR_PORTS = ("NET_BW_", "NET_PACKET_RATE_")
OF_FLAVORS = {"VCPU", "PCPU", "MEMORY_MB", "DISK_GB", "VGPU"}
"""The resource classes that only a flavor can ask for."""
UNREADABLE = (AttributeError, LookupError, TypeError, ValueError)


class Shape(NamedTuple):
    """What decides the size of a server's allocation."""

    flavor: Json
    image: dict[str, str]
    from_volume: bool


def of_flavor(shape: Shape | None, offered: Collection[str], *, has_children: bool) -> dict[str, int]:
    """Return the resources that the server needs. `offered` holds the resource classes of its compute node."""
    if shape:
        with suppress(*UNREADABLE):
            if has_children and (shape.flavor.get("extra_specs") or {}).get("pci_passthrough:alias"):
                raise NestedError("the server's flavor asks for PCI devices, which the host may track in Placement")
            return resources(shape.flavor, shape.image, from_volume=shape.from_volume, pins="PCPU" in offered)
    raise NestedError("the server's flavor in table instance_extra cannot be read")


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
    except (NestedError, *UNREADABLE):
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
    return any(name.startswith(FOR_PORTS) for name in amounts)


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


def is_plain(has: Allocations, sizes: Row) -> bool:
    """Return whether the allocation has just what the server's row says. Then its flavor need not be read."""
    vcpus, memory, disk, taken_back = sizes
    return not taken_back and {"DISK_GB": 0, **totals(has)} == {
        "VCPU": vcpus,
        "MEMORY_MB": memory,
        "DISK_GB": disk,
    }
