"""Decides what to do with a resource provider whose UUID belongs to no live compute node. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.naming import named
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.placement import Member
from ..._engine.verdict import ANY_AGE, Action, Decision, Facts, Report
from . import proof, provider_trees
from .options import RETIRED_HOSTS
from .proof import Proof
from .provider_trees import ProviderTree
from .records import ComputeHost, HostRecords

REMOVE = Action(
    "remove_provider",
    destroys=False,
    loses=Loss.HOSTS,
    undo_note="The resource provider was deleted. The journal has its inventories, traits and aggregates.",
)
_ORPHANED = "orphaned_provider"


class OrphanedProvider(NamedTuple):
    records: HostRecords
    tree: ProviderTree
    proof: Proof
    retired: Collection[str] = ()
    shares_placement: bool = False


def decide(orphan: OrphanedProvider) -> Report | Decision | None:
    records, found, tree = orphan.records, orphan.proof, orphan.tree.members
    name = tree[0].name
    if not found.nodes:
        return _unproven(orphan.tree) if name.lower() in orphan.retired and not records.host(name).service else None
    host = records.host(found.nodes[-1].host)
    evidence = (
        f"Placement still has the resource provider of the deleted compute node {name}. A new host with that name "
        "cannot register while the provider exists."
    )
    kind, evidence = ("blocking_provider", _blocks(host, tree)) if found.blocked else (_ORPHANED, evidence)
    facts = Facts(kind, evidence, found.since, None, provider_trees.details(tree), hosts=[host.name or name])
    return Decision(
        facts, REMOVE, proof.why_kept(records, found) or provider_trees.why_kept(orphan.tree) or _maybe_moved(orphan)
    )


def _maybe_moved(orphan: OrphanedProvider) -> Reason | None:
    """Since Nova 27, a machine keeps its compute node's UUID in a file, and takes the UUID along to another region."""
    node = orphan.proof.deleted
    if (
        not (orphan.shares_placement and node)
        or orphan.proof.blocked
        or node.ironic
        or node.host.lower() in orphan.retired
    ):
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


def _unproven(whole: ProviderTree) -> Report:
    """Report a provider that has a retired host's name, but that this Nova has no record of.

    It is never removed, because the same list of retired hosts may be used for several regions that share a Placement.
    """
    tree = whole.members
    evidence = (
        f"Resource provider {tree[0].name} has the name of a retired host, but this Nova has no record of that host."
    )
    facts = Facts(_ORPHANED, evidence, ANY_AGE, None, provider_trees.details(tree), hosts=[tree[0].name])
    advice = needs_person(
        "The resource provider may belong to another region, so it is not removed. If you know that no other region "
        "uses it, run:",
        provider_trees.delete_command(tree),
    )
    kept = provider_trees.why_kept(whole)
    return Report(facts, kept._replace(code=Code.NEEDS_PERSON) if kept else advice, about_live=False)
