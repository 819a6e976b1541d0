"""Whether a compute node's tree of providers may be deleted, and what must be done by hand after that."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from .._base.result import some_of
from .._cloud.placement import Member, Placement
from .._engine.verdict import Reason

_SHARES = "MISC_SHARES_VIA_AGGREGATE"
_NOVAS_TRAITS = {"OWNER_NOVA", "COMPUTE_MANAGED_PCI_DEVICE"}
_NOVAS_CLASSES = {"VCPU", "PCPU", "MEMORY_MB", "VGPU", "MEM_ENCRYPTION_CONTEXT"}


def why_kept(placement: Placement, tree: Sequence[Member]) -> Reason | None:
    """The whole tree is checked before any of it goes: Placement would refuse a parent only after its children."""
    if sharing := next((one for one in tree if _SHARES in one.traits), None):
        return Reason("sharing", f"Provider {sharing.name} shares its resources with other hosts, so its tree stays.")
    if consumers := sorted({consumer for one in tree for consumer in placement.claims_on(one.uuid)}):
        return Reason(
            "allocations",
            f"Its provider still has allocations, so nothing is removed. They are for {some_of(consumers)}. Step "
            "allocations frees those of deleted servers, and step allocation_repair those of live servers that are "
            "elsewhere. Run again after that.",
        )
    if others := [one for one in tree if one.parent_provider_uuid and not _is_made_again(one)]:
        return Reason(
            "foreign_child",
            f"Its provider has children that Cyborg or another service made: {some_of([one.name for one in others])}. "
            "Cyborg never makes them again, so nothing is removed. If these devices are gone for good, run: "
            f"{delete_command(others)}",
        )
    return None


def delete_command(members: Sequence[Member]) -> str:
    return "; ".join(f"openstack resource provider delete {one.uuid}" for one in reversed(members))


def details(members: Sequence[Member]) -> dict[str, list[str]]:
    return {"providers": [one.uuid for one in members]}


def _is_neutrons(child: Member) -> bool:
    return bool(child.inventories) and all(name.startswith("NET_") for name in child.inventories)


def _is_made_again(child: Member) -> bool:
    """Only what is known to be Nova's or Neutron's. Cyborg offers vGPUs too, and marks them as its own."""
    owners = {trait for trait in child.traits if trait.startswith("OWNER_")}
    if owners - _NOVAS_TRAITS:
        return False
    return _is_neutrons(child) or child.inventories.keys() <= _NOVAS_CLASSES or bool(_NOVAS_TRAITS & {*child.traits})


def by_hand(tree: Sequence[Member], novas_aggregates: Collection[str | None]) -> Iterator[str]:
    """For a host that is to register again."""
    root = tree[0]
    if any(map(_is_neutrons, tree)):
        yield "Then restart its network agent, or Neutron does not make its providers again."
    if traits := [trait for trait in root.traits if trait.startswith("CUSTOM_")]:
        yield f"Set these traits again if the new provider needs them: {', '.join(traits)}."
    if others := [uuid for uuid in root.aggregates if uuid not in novas_aggregates]:
        yield f"The old provider is also in these aggregates, which the new one will not join: {', '.join(others)}."
