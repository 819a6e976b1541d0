"""Decides what to do with the allocation of a deleted server, or of a migration. It does no I/O."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.placement import Consumer, resources_of
from ..._engine.compute_nodes import Providers
from ..._engine.verdict import Action, Decision, Facts, Report, report
from ..._nova.instance import UNKNOWN, Instance
from ..._nova.migrations import ARRIVED, ENDED_MIGRATIONS
from ..live.whereabouts import Whereabouts
from . import advice, needs
from .needs import Shape

REMOVE_ALLOCATION = Action(
    "remove_allocation",
    destroys=False,
    loses=Loss.ALLOCATIONS,
    undo_note="The allocation was deleted. The journal has its amounts.",
)

_NOVAS_TYPES = (None, "unknown", "INSTANCE", "MIGRATION")


class LeakedAllocation(NamedTuple):
    """An allocation of a server that is not alive, or of one of its migrations."""

    instance: Instance
    consumer: Consumer
    providers: Providers
    has_zun: bool = False
    """Zun's consumers have no type, and they use Nova's resource providers."""
    foreign: str | None = None
    """Why the server may belong to another Nova."""
    guest: Reason | None = None
    """Why the guest may still be on one of the allocation's nodes."""


class MoveAllocation(NamedTuple):
    """An allocation of a live server's migration."""

    where: Whereabouts
    consumer: Consumer
    providers: Providers
    status: str | None
    source: str | None
    changed: datetime | None
    own: Consumer | None
    """The server's own allocation."""
    shape: Shape | None = None
    source_is_down: bool = False


def of_dead_server(leak: LeakedAllocation) -> Report | Decision | None:
    instance, consumer = leak.instance, leak.consumer
    of_migration = consumer.uuid != instance.uuid
    holder = "a migration of a server" if of_migration else "a server"
    facts = _facts("leaked_allocation", consumer, leak.providers, f"{holder} whose state is {instance.state}")
    if instance.state == UNKNOWN and not (of_migration or instance.mapping):
        if not _could_be_novas(leak):
            return None
        if leak.foreign:
            text = f"{leak.foreign} If you know that the server no longer exists, run:"
            return Report(facts, needs_person(text, _delete_command(consumer)), about_live=False)
    return Decision(facts, REMOVE_ALLOCATION, leak.guest)


def _could_be_novas(leak: LeakedAllocation) -> bool:
    kind = leak.consumer.body.get("consumer_type")
    # Nova always allocates from the compute node's own provider. Other services use only its child providers.
    on_node = any(provider in leak.providers.nodes for provider in leak.consumer.resources)
    return on_node and kind in _NOVAS_TYPES and (kind in ("INSTANCE", "MIGRATION") or not leak.has_zun)


def of_migration(move: MoveAllocation, *, hold_down_hosts: bool) -> Report | Decision:
    danger = _still_needed(move)
    if move.status not in ENDED_MIGRATIONS:
        evidence = (
            f"The allocation belongs to a migration that is still marked {move.status}, although the server is idle."
        )
        abandoned = needs_person(
            "The migration was abandoned, and its allocation keeps resources from other servers. Do not delete the "
            "allocation, because Nova needs it to end the migration. The finding of step migrations, or of the module "
            "nova_migration_cleanup, says how to end it."
        )
        return report("migration_allocation", evidence, danger or abandoned, move.changed)
    facts = _facts("migration_allocation", move.consumer, move.providers, f"a migration that has ended ({move.status})")
    obstacle = danger or (_source_is_away(move) if hold_down_hosts else None) or _second_guest(move.where)
    return Decision(facts._replace(since=move.changed), REMOVE_ALLOCATION, obstacle)


def _still_needed(move: MoveAllocation) -> Reason | None:
    server, own_nodes = move.where.server, move.providers.nodes_of(resources_of(move.own))
    if lost := advice.lost_guest(move.where, own_nodes):
        return lost
    if server.state.node not in move.providers.nodes_of(move.consumer.resources):
        return None
    if move.own and server.state.node in own_nodes:
        return _may_be_the_right_one(move, move.own)
    return needs_person(
        "This allocation is all that reserves resources on the node where the server runs. Without it, the "
        "scheduler could overbook that node, so it is not removed. First give the server its own allocation:",
        advice.heal_command(server.uuid),
    )


def _may_be_the_right_one(move: MoveAllocation, own: Consumer) -> Reason | None:
    """Return advice if the migration's allocation, and not the server's own on the same node, may be the right one."""
    held = move.consumer
    if needs.without_bandwidth(own.resources) == needs.without_bandwidth(held.resources):
        return None
    own_fits, held_fits = (needs.fits(one.resources, move.shape) for one in (own, held))
    if held_fits is False or (own_fits is not False and move.status in ARRIVED):
        return None
    why = "This allocation may be the right one for the server, and the server's own differs from it. So it stays."
    if own_fits is False:
        return needs_person(
            f"{why} Step allocation_repair, or the module nova_allocation_repair, gives it back to the server."
        )
    return needs_person(
        f"{why} Both suit the flavor, so check which providers the guest really uses. If the server's own allocation "
        f"is right, run:",
        _delete_command(held),
    )


def _source_is_away(move: MoveAllocation) -> Reason | None:
    if move.source_is_down:
        return Reason(
            Code.GUEST_MAY_RUN,
            f"The source host {move.source} is down, so the guest may still be running there. The allocation is not "
            "removed. Bring that host back, and run again.",
        )
    if silence := move.where.hypervisors.silence(move.source):
        text = "The allocation is not removed, because a copy of the guest may still be on the source host."
        return Reason(Code.GUEST_MAY_RUN, f"{text} {silence}")
    return None


def _second_guest(where: Whereabouts) -> Reason | None:
    for other in where.hypervisors.elsewhere(where.server.uuid, where.server.host):
        if other.guest["active"]:
            return Reason(
                Code.GUEST_EXISTS,
                f"The server has a guest that is {other}, which is not the host that Nova names. This allocation may "
                "reserve resources for that guest, so it is not removed. Deal with that guest first, and run again.",
            )
    return None


def left_behind(where: Whereabouts, consumer: Consumer, providers: Providers, source: str | None) -> Report | None:
    """Report a live server's own allocation on another node. `source` is as in `advice.misplaced`."""
    nodes, own = providers.nodes_of(consumer.resources), where.server.state.node
    if not (left := sorted(nodes.keys() - {own})):
        return None
    evidence = (
        f"Nova says that the server is on {own or 'no host'}. But the server has an allocation on {', '.join(left)}."
    )
    return report("misplaced_allocation", evidence, advice.misplaced(where, nodes, source), consumer.modified)


def _facts(kind: str, consumer: Consumer, providers: Providers, holder: str) -> Facts:
    resources = sum(map(Counter, consumer.resources.values()), Counter[str]())
    return Facts(
        kind,
        f"The allocation belongs to {holder}. No other server can use these resources.",
        since=consumer.modified,
        project_id=consumer.body["project_id"],
        details={
            "consumer": consumer.uuid,
            "resources": dict(resources),
            "nodes": sorted(providers.nodes_of(consumer.resources)),
        },
    )


def _delete_command(consumer: Consumer) -> str:
    return f"openstack resource provider allocation delete {consumer.uuid}"
