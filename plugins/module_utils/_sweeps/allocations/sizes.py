"""Mends a live server's allocation that is on the right node, but does not have the size of its flavor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._base.reasons import needs_person
from ..._cloud.placement import Claim, resources_of
from ..._cloud.shapes import Allocations
from ..._db.deployment import Cell
from ..._db.session import Row
from ..._engine.verdict import Action, Facts, Report
from ..live.neighbours import Neighbours
from ..live.sweep import Cure
from . import needs, writes
from .flavors import NestedError

CORRECT = Action("correct_allocation", destroys=False, undo_note=None)


def columns(cell: Cell) -> str:
    """Return the columns of an instance that `is_plain` needs. The row does not show a flavor's devices."""
    owner = cell.schema.as_in("migrations", "instance_uuid", "instances.uuid")
    taken_back = f"SELECT 1 FROM migrations WHERE instance_uuid = {owner} AND status IN ('reverted', 'error')"
    return f"vcpus, memory_mb, ephemeral_gb + IF(image_ref <> '', root_gb, 0), EXISTS ({taken_back})"


def is_plain(has: Allocations, sizes: Row) -> bool:
    """Return whether the allocation has just what the server's row says. Then its flavor need not be read."""
    vcpus, memory, disk, taken_back = sizes
    return not taken_back and {"DISK_GB": 0, **needs.totals(has)} == {
        "VCPU": vcpus,
        "MEMORY_MB": memory,
        "DISK_GB": disk,
    }


def misfits(cell: Cell, suspects: Mapping[str, Allocations]) -> Iterator[str]:
    shapes = needs.shapes(cell, suspects)
    return (uuid for uuid, has in suspects.items() if needs.fits(has, shapes.get(uuid)) is False)


def correct(near: Neighbours, node: str, has: Allocations) -> Cure | Report | None:
    """Return the repair if the size is wrong. `has` is the server's allocation without that on other nodes."""
    server, placement = near.server, near.cloud.placement
    shape = needs.shapes(server.cell, [server.uuid]).get(server.uuid)
    if needs.fits(has, shape) is not False:
        return None
    amounts = ", ".join(f"{amount} {name}" for name, amount in sorted(needs.totals(has).items()))
    facts = Facts(
        "wrong_allocation",
        f"The server's allocation has {amounts}, which is not what its flavor needs. So the scheduler may overbook "
        "its host, or leave a part of it unused.",
        near.consumer.modified if near.consumer else None,
    )
    # If a resize on one host is reverted while Placement fails, the migration keeps the right allocation.
    last = server.moves.all[-1] if server.moves.all else None
    held = placement.consumer(last.uuid) if last and last.uuid and not last.open else None
    changes = []
    if held and node in held.resources and needs.fits(held.resources, shape):
        right, changes = needs.without_bandwidth(held.resources), [Claim(held.uuid, held, {})]
    else:
        try:
            right = _on_the_node(near, node, has)
        except NestedError as error:
            return Report(facts, needs_person(writes.only_the_scheduler(server, error)), about_live=True)
    after = {one: dict(amounts) for one, amounts in right.items()}
    for provider, own in has.items():
        if bandwidth := {name: amount for name, amount in own.items() if needs.has_bandwidth([name])}:
            after.setdefault(provider, {}).update(bandwidth)
    changes.append(Claim(server.uuid, near.consumer, after))
    before = {"allocations": {one.uuid: resources_of(one.before) for one in changes}}
    facts = facts._replace(details={"allocations": after})
    return Cure(facts, CORRECT, "give the allocation the flavor's size", before, [writes.stage(near, changes)])


def _on_the_node(near: Neighbours, node: str, has: Allocations) -> Allocations:
    """Return the allocation with the right amounts on the node, if what is on other providers can stay as it is."""
    placement, others = near.cloud.placement, needs.without_bandwidth({k: v for k, v in has.items() if k != node})
    offered, elsewhere = placement.usage(node), needs.totals(others)
    wanted = needs.of_flavor(near.server, offered, has_children=len(placement.providers(in_tree=node)) > 1)
    own = {name: amount for name, amount in wanted.items() if name not in elsewhere}
    odd = {name for name in own if name not in offered}
    odd.update(
        name for name in elsewhere if name in {*wanted, *needs.OF_FLAVORS} and elsewhere[name] != wanted.get(name)
    )
    if odd:
        raise NestedError(f"{', '.join(sorted(odd))} would come from a nested or a shared provider")
    return {**others, node: own}
