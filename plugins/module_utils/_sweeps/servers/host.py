"""Decides whether Nova names the wrong host for a server, and how to correct that. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..._base.host_names import is_host
from ..._base.losses import Loss
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.attachments import Attachment, backend_down
from ..._cloud.placement import Claim, Consumer, resources_of
from ..._cloud.ports import ACTIVE, HOST, INACTIVE, migrating_to
from ..._engine.verdict import Action, Facts, Report
from ..._nova.migrations import FAILED, LIVE_MIGRATION, RUNNING, Move
from ..live.actions import Act, Event, may_still_run
from ..live.extra import ending
from ..live.rules import Cure, Despite
from ..live.server import Server
from ..live.whereabouts import ONLY_IF_RUNNING, Elsewhere
from ..migrations.leftovers import BoundPort
from .facts import ServerWrites, Standing

CORRECT_HOST = Action("correct_host", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
WRONG_HOST = "wrong_host"
_RUNNING = 1
_NO_REBOOT = "Do not reboot, start or move the server, because that could start a second guest on the same disks."


class NamedNode(NamedTuple):
    id: int
    uuid: str | None
    host: str
    name: str


class Placing(NamedTuple):
    known: Standing
    nodes: Sequence[NamedNode]
    """The compute nodes of the host that Nova names, and of the host that has the guest."""
    compute_id: int | None = None
    has_compute_id: bool = True
    elsewhere: Elsewhere | None = None
    held: Consumer | None = None
    """The allocation of the migration that took the guest to its host."""
    evacuated_from: Collection[str] = ()
    """The hosts that would destroy a guest of this server when they start."""


def arrival(server: Server, host: str | None) -> Move | None:
    """Return the live migration that took the guest to this host, and that Nova never recorded as completed."""
    moves = (move for move in server.moves.recent if move.type == LIVE_MIGRATION and is_host(move.destination, host))
    return next((move for move in moves if move.status in (*RUNNING, *FAILED)), None)


def decide(facts: Placing) -> Cure[ServerWrites] | Report | None:
    known, found = facts.known, facts.elsewhere
    server, located = known.server, known.located
    if server.task not in (None, "migrating") or any(move.type != LIVE_MIGRATION for move in server.moves.unsettled):
        return None  # the steps stuck_servers and migrations report these
    faults, right = list(_faults(facts)), located.running_on
    details = {"host": server.host, "node": server.state.node, "guest": located.shown if not located.gap else None}
    about = Facts(WRONG_HOST, " ".join(faults), server.quiet_since, details=details, urgent=bool(found))
    if not right:
        reported = found and (found.move or located.guests[1:])  # by the steps migrations and guests
        return Report(about, _unproven(known), about_live=True) if faults and not (reported or server.task) else None
    moving, move = not is_host(right, server.host), arrival(server, right)
    unfinished = move and (moving or move.open or facts.held or _strays(known, right) or any(map(_untidy, known.ports)))
    if not (faults or moving or unfinished):
        return None
    if moving:
        faults.insert(0, f"Nova says that the server is on {server.host}, but its only guest is {located.shown}.")
    elif unfinished and move:
        faults.append(f"Migration {move.name} took the guest to {right}, but did not finish.")
    about = about._replace(evidence=" ".join(faults), urgent=moving or about.urgent)
    if server.task and not (move and _is_newest(known, move)):
        return None
    nodes = [node for node in facts.nodes if node.host.lower() == right]
    if refusal := _refusal(facts, right, nodes, whole=moving or bool(move)):
        return Report(about, refusal.after(_NO_REBOOT) if moving else refusal, about_live=True)
    return _cure(facts, about, nodes[0], move, whole=moving or bool(move))


def _is_newest(known: Standing, move: Move) -> bool:
    """Without its task, a newer migration would still move the guest, but Nova would not record the new host."""
    newer = any(one.open and one.id > move.id for one in known.server.moves.all)
    return not (newer or known.history.asked_since(move, "live-migration"))


def _faults(facts: Placing) -> Iterator[str]:
    known = facts.known
    state, hosts = known.server.state, known.hosts.up | known.hosts.down
    own = [
        one for one in facts.nodes if is_host(one.host, state.host) and one.name.lower() == (state.node or "").lower()
    ]
    if (state.host or "").lower() not in hosts:
        yield f"The server's host {state.host} has no compute service, so no request for the server is carried out."
    elif not own:
        yield f"{state.host} has no compute node {state.node}, so the server is not counted there, and cannot move."
    elif facts.compute_id not in (None, *(one.id for one in own)):
        yield f"The server's compute_id {facts.compute_id} is not that of its node {state.node}."
    for left in known.ports:
        bound = left.port.get(HOST)
        if any(is_host(bound, host) for host in hosts) and not is_host(bound, state.host):
            yield f"Port {left.port['id']} is bound to {bound}, and the server's host is {state.host}."


def _unproven(known: Standing) -> Reason:
    located = known.located
    if located.gap:
        return located.gap.after(_NO_REBOOT)
    return needs_person(
        f"The server's guest is {located.shown}. {ONLY_IF_RUNNING} If there is no guest, evacuate or delete the server."
    )


def _untidy(left: BoundPort) -> bool:
    return bool(left.spare or migrating_to(left.port))


def _strays(known: Standing, host: str) -> list[Attachment]:
    return [
        one
        for disk in known.disks
        for one in disk.volume.own
        if one.host and not is_host(one.host, host) and one.id != disk.device.attachment_id
    ]


def _refusal(facts: Placing, right: str, nodes: Sequence[NamedNode], *, whole: bool) -> Reason | None:
    """`whole` is False if only the node or a port is wrong. The disks and the allocation then stay as they are."""
    known = facts.known
    server, why = known.server, None
    if server.state.vm_state != "active":
        return needs_person(
            f"Nova says that the server is {server.state.vm_state}, and could stop its guest once the host is right. "
            "If the guest should run, set the state with this command, and run again:",
            f"openstack server set --state active {server.uuid}",
        )
    if len(nodes) != 1 or right not in known.hosts.up:
        return Reason(
            Code.HOST_DOWN,
            f"{right} is not a host of the server's cell that is up and has exactly one compute node, so nothing is "
            "changed. Start its nova-compute, and run again.",
        )
    if known.extra.has_pci or (whole and known.extra.has_numa):
        why = "it has a NUMA topology or PCI devices, whose records only Nova can move"
    elif any(is_host(source, right) for source in facts.evacuated_from):
        why = f"an evacuation from {right} is on record, so nova-compute would destroy the guest at its next start"
    elif whole and (disk := known.disk_away_from(right)):
        why = f"the block device mapping of volume {disk.volume.id} does not name an attachment on {right}"
    elif whole and (shared := _shared(known, right)):
        why = f"another server uses volume {shared} on the old host, and could lose it"
    elif port := _tied_to_its_host(known, right):
        why = f"port {port} has guaranteed bandwidth on the other host, which only Nova can move"
    if not why:
        return None
    return needs_person(
        f"Nova's records are not corrected, because {why}. Save what the guest on {right} has written, and move its "
        "work to a new server."
    )


def _tied_to_its_host(known: Standing, right: str) -> str | None:
    """Neutron cannot bind a port whose profile names another host's provider. A spare binding has its own profile."""
    moving = (
        left for left in known.ports if not any(is_host(one, right) for one in (left.port.get(HOST), *left.spare))
    )
    return next(
        (left.port["id"] for left in moving if (left.port.get("binding:profile") or {}).get("allocation")), None
    )


def _shared(known: Standing, right: str) -> str | None:
    others = [other for disk in known.disks for other in disk.volume.others]
    strays = _strays(known, right)
    return next(
        (a.volume_id for a in strays for b in others if a.volume_id == b.volume_id and is_host(a.host, b.host)), None
    )


def _cure(facts: Placing, about: Facts, node: NamedNode, move: Move | None, *, whole: bool) -> Cure[ServerWrites]:
    """The server's own row comes first, because a reboot with the port already moved would start a second writer."""
    known, server = facts.known, facts.known.server
    place = {"host": node.host, "node": node.name, **({"compute_id": node.id} if facts.has_compute_id else {})}
    rebind = [left for left in known.ports if not is_host(left.port.get(HOST), node.host)]
    release = _strays(known, node.host) if whole else []
    released = {one.volume_id for one in release}
    if any(disk.volume.id in released and not disk.device.is_rbd for disk in known.disks):
        about = about.adding(
            "Unless the old host has rebooted since, it still has the devices of the server's volumes. Flush them, or "
            "reboot that host, before it gets new volumes."
        )
    claims = _claims(known, facts.held) if whole else []
    last = (
        {"migrations": [ending(move, "completed")], "instance_extra": known.extra.without_context(move)} if move else {}
    )
    first = {"instances": [server.edit(**place, task_state=None, power_state=_RUNNING)]}
    if whole and (stale := known.extra.without_context(*(one for one in server.moves.failed if one != move))):
        first["instance_extra"] = stale
    writes = ServerWrites(
        first=first,
        rebind=rebind,
        tidy=[_once_bound(left, node.host) for left in known.ports] if whole else (),
        release=release,
        claims=claims,
        last=last,
    )
    before = {
        **server.state._asdict(),
        "compute_id": facts.compute_id,
        "ports": [left.shown() for left in known.ports],
        "attachments": [one.shown() for one in release],
        "allocations": {claim.uuid: resources_of(claim.before) for claim in claims},
        "migration": move and {"id": move.id, "status": move.status},
    }
    obstacle = _busy(known, release)
    if server.task:  # the last part of a live migration looks the same while it runs
        running = Act("live-migration", move and move.changed, [Event("compute_live_migration", None, None)])
        obstacle = may_still_run(running, server.updated) or obstacle
    despite = Despite.TASK | Despite.NO_HOST | Despite.DOUBT
    summary = f"put the server, its ports, its volumes and its allocation on {node.host}"
    return Cure(about, CORRECT_HOST, summary, before, writes, obstacle, despite, known.located)


def _once_bound(left: BoundPort, host: str) -> BoundPort:
    """Return the port as it will be when its active binding is on this host."""
    if not any(is_host(one, host) for one in left.spare):
        return left
    bindings = [one.copy() for one in left.bindings]
    port = left.port.copy()
    for one in bindings:
        one["status"] = ACTIVE if is_host(one["host"], host) else INACTIVE
    port["binding:profile"] = {"migrating_to": host}  # the stage looks whether the new binding has that key
    return left._replace(port=port, bindings=bindings)


def _claims(known: Standing, held: Consumer | None) -> list[Claim]:
    """An allocation on several providers of the wrong node is left to step allocation_repair."""
    has, node = resources_of(known.own), known.provider
    model = has or resources_of(held)
    if node in has:
        after = {one: amounts for one, amounts in has.items() if one not in known.on_other_nodes}
    elif node and len(model) == 1:
        after = {node: next(iter(model.values()))}
    else:
        return []
    changes = [Claim(known.server.uuid, known.own, after)] if after != has else []
    return changes + ([Claim(held.uuid, held, {})] if held else [])


def _busy(known: Standing, release: Sequence[Attachment]) -> Reason | None:
    for _device, volume, _connections, dead_backend in known.disks:
        if not (volume.body and any(one.volume_id == volume.id for one in release)):
            continue
        if volume.body["status"] != "in-use":
            text = f"The status of volume {volume.id} is {volume.body['status']}. Run again once it is in-use."
            return Reason(Code.VOLUME_STATE, text)
        if down := backend_down(volume.body, dead_backend):
            return down
    return None
