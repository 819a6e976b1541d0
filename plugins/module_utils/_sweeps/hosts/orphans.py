"""Decides what to do with a resource provider whose UUID belongs to no live compute node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from ..._base.naming import named
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.cloud import Cloud
from ..._cloud.placement import Member
from ..._engine.verdict import ANY_AGE, Action, Facts, Removal, Report, Verdict
from . import proof, provider_trees
from .options import RETIRED_HOSTS
from .records import ComputeHost, Node
from .target import HostTarget
from .writes import removal

REMOVE = Action(
    "remove_provider",
    destroys=False,
    undo_note="The resource provider was deleted. The journal has its inventories, traits and aggregates.",
)
_ORPHANED = "orphaned_provider"


def verdict(
    cloud: Cloud, target: HostTarget, archived: Node | None, retired: Collection[str], is_back: Callable[[], bool]
) -> Verdict | None:
    placement, records = cloud.placement, target.records
    if not (tree := placement.tree(target.id)):
        return None
    name = tree[0].name
    found = proof.find(placement, records, target.id, name, archived)
    if not found.nodes:
        return _unproven(cloud, tree) if name.lower() in retired and not records.host(name).service else None

    def witness() -> str | None:
        gone = cloud.nova.node_is_gone(target.id)
        return (
            None
            if gone
            else (
                "Nova's databases have no such compute node, but Nova's API still shows it. So the resource provider "
                "is not removed. Check that the API and the databases belong to the same Nova, and run again."
            )
        )

    host = records.host(found.nodes[-1].host)
    evidence = (
        f"Placement still has the resource provider of the deleted compute node {name}. A new host with that name "
        "cannot register while the provider exists."
    )
    kind, evidence = ("blocking_provider", _blocks(host, tree)) if found.blocked else (_ORPHANED, evidence)
    return Removal(
        Facts(kind, evidence, found.since, None, provider_trees.details(tree), hosts=[host.name or name]),
        REMOVE,
        removal(placement, tree, [], is_back),
        witness,
        obstacle=proof.why_kept(records, found)
        or provider_trees.why_kept(placement, tree)
        or _maybe_moved(cloud, found, retired),
        counted=True,
        needed_by_guest=False,
        proven=True,
    )


def _maybe_moved(cloud: Cloud, found: proof.Proof, retired: Collection[str]) -> Reason | None:
    """Since Nova 27, a machine keeps its compute node's UUID in a file, and takes the UUID along to another region."""
    node = found.deleted
    if not (cloud.shares_placement and node) or found.blocked or node.ironic or node.host.lower() in retired:
        return None
    return Reason(
        Code.SHARED_PLACEMENT,
        "Several regions share this Placement. If the machine has moved to another region, it may still use this "
        f"resource provider, so the provider is not removed. If no region uses the machine, add {node.host} to "
        f"{named(RETIRED_HOSTS.name)} and run again.",
    )


def _blocks(host: ComputeHost, tree: Sequence[Member]) -> str:
    said = [
        f"Host {host.name} cannot register, because an old resource provider has the name of the host's compute node, "
        f"{tree[0].name}. Once the old provider is removed, the host registers by itself."
    ]
    if host.aggregates:
        said.append(
            "The next run then adds the new provider to the host's aggregates, as "
            "nova-manage placement sync_aggregates would."
        )
    return " ".join([*said, *provider_trees.by_hand(tree, {one.uuid for one in host.aggregates})])


def _unproven(cloud: Cloud, tree: Sequence[Member]) -> Report:
    """Report a provider that has a retired host's name, but that this Nova has no record of.

    It is never removed, because the same list of retired hosts may be used for several regions that share a Placement.
    """
    evidence = (
        f"Resource provider {tree[0].name} has the name of a retired host, but this Nova has no record of that host."
    )
    facts = Facts(_ORPHANED, evidence, ANY_AGE, None, provider_trees.details(tree), hosts=[tree[0].name])
    advice = (
        "The resource provider may belong to another region, so it is not removed. If you know that no other region "
        f"uses it, run: {provider_trees.delete_command(tree)}"
    )
    kept = provider_trees.why_kept(cloud.placement, tree)
    return Report(facts, needs_person(kept.text if kept else advice), about_live=False)
