"""Decides whether a provider tree may be deleted, and says what the operator must do afterwards. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..._base.reasons import Code, Reason
from ..._base.result import some_of
from ..._cloud.placement import Member

_SHARES = "MISC_SHARES_VIA_AGGREGATE"
_NOVAS_TRAITS = {"OWNER_NOVA", "COMPUTE_MANAGED_PCI_DEVICE"}
_NOVAS_CLASSES = {"VCPU", "PCPU", "MEMORY_MB", "VGPU", "MEM_ENCRYPTION_CONTEXT"}


class ProviderTree(NamedTuple):
    members: Sequence[Member]
    """Each parent comes before its children."""
    consumers: Sequence[str] = ()


def why_kept(whole: ProviderTree) -> Reason | None:
    """Return why the provider tree must be kept, or None if all of it can be deleted.

    The whole tree is checked first, because Placement would refuse to delete a parent only after we had deleted its
    children.
    """
    tree, consumers = whole
    if sharing := next((one for one in tree if _SHARES in one.traits), None):
        return Reason(
            Code.SHARING,
            f"Resource provider {sharing.name} shares its resources with other hosts, which may still need them. So "
            "its provider tree is not removed. If no host needs these resources, delete the providers by hand.",
        )
    if consumers:
        return Reason(
            Code.ALLOCATIONS,
            "The resource provider still has allocations, so nothing is removed. The allocations belong to "
            f"{some_of(list(consumers))}. The step allocations frees the allocations of deleted servers. The step "
            "allocation_repair frees the allocations of live servers that are on other hosts. Run again after those "
            "steps.",
        )
    if others := [one for one in tree if one.parent_provider_uuid and not _is_made_again(one)]:
        return Reason(
            Code.FOREIGN_CHILD,
            "The resource provider has child providers that Cyborg or another service created: "
            f"{some_of([one.name for one in others])}. Cyborg never creates such providers again, so nothing is "
            f"removed. If these devices are permanently gone, run:",
            delete_command(others),
        )
    return None


def delete_command(members: Sequence[Member]) -> str:
    return "; ".join(f"openstack resource provider delete {one.uuid}" for one in reversed(members))


def details(members: Sequence[Member]) -> dict[str, list[str]]:
    return {"providers": [one.uuid for one in members]}


def _is_neutrons(child: Member) -> bool:
    return bool(child.inventories) and all(name.startswith("NET_") for name in child.inventories)


def _is_made_again(child: Member) -> bool:
    """Return whether the child provider is known to belong to Nova or Neutron, which create it again.

    Cyborg also offers vGPUs, but it marks those providers as its own.
    """
    owners = {trait for trait in child.traits if trait.startswith("OWNER_")}
    if owners - _NOVAS_TRAITS:
        return False
    return _is_neutrons(child) or child.inventories.keys() <= _NOVAS_CLASSES or bool(_NOVAS_TRAITS & {*child.traits})


def by_hand(tree: Sequence[Member], novas_aggregates: Collection[str | None]) -> Iterator[str]:
    """Yield what the operator must do by hand for a host that will register again."""
    root = tree[0]
    if any(map(_is_neutrons, tree)):
        yield "Then restart the host's network agent, or Neutron will not create its resource providers again."
    if traits := [trait for trait in root.traits if trait.startswith("CUSTOM_")]:
        yield (
            "The new provider will not have the old provider's custom traits. Set them again if you need them: "
            f"{', '.join(traits)}."
        )
    if others := [uuid for uuid in root.aggregates if uuid not in novas_aggregates]:
        yield (
            f"The old provider is also in these aggregates, which the new provider will not join: {', '.join(others)}."
        )
