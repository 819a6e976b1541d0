"""Decides whether to make a server shelved offloaded again, after a reset or a lost unshelve. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.reasons import Reason, needs_person
from ..._cloud.placement import Claim, resources_of
from ..._cloud.ports import HOST
from ..._engine.verdict import Action, Facts, Report
from ..live.actions import Act, may_still_run
from ..live.rules import Cure, Despite, in_error
from ..live.server import OFFLOADED, Server
from .facts import ServerWrites, Standing

RESHELVE = Action("restore_shelved_state", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)
UNSHELVABLE = "lost_shelved_state"
UNSHELVING = ("unshelving", "spawning")
"""The tasks of an unshelve before a host has claimed the server."""


class Shelved(NamedTuple):
    known: Standing
    from_volume: bool
    snapshot: str | None = None
    """The image that Nova would unshelve from. A server keeps this id after an unshelve that crashed."""
    snapshot_status: str | None = None
    conductors_up: bool = True
    claimed_on: Collection[str] = ()
    """The hosts on which the server has an allocation."""
    unbinds_ports: bool = True
    image: str | None = None
    """The image that the server names. During an unshelve, that is the snapshot."""
    base_image: str | None = None
    """The image that it named when it was shelved."""


def is_ours(server: Server) -> bool:
    was_reset = server.state.vm_state in ("active", "stopped", "error") and server.task in (None, *UNSHELVING)
    return bool(server.launched) and (was_reset or (server.state.vm_state == OFFLOADED and server.task in UNSHELVING))


def decide(shelved: Shelved) -> Cure[ServerWrites] | Report:
    known = shelved.known
    server, since = known.server, known.history.from_last("shelve", "shelveOffload")
    unshelves = [act for act in since.acts if act.name == "unshelve"]
    state = f"stuck in the task {server.task}" if server.task else f"in the state {server.state.vm_state}"
    details = {"vm_state": server.state.vm_state, "task_state": server.task, "snapshot": shelved.snapshot}
    evidence = f"The server has no host, but it is {state}, so it can be neither started nor unshelved."
    facts = Facts(UNSHELVABLE, evidence, server.updated, details=details)
    refusal = _not_shelved(known, since.acts[0] if since.acts else None, unshelves) or _in_use(shelved, unshelves)
    if refusal := refusal or _no_snapshot(shelved):
        return Report(facts, refusal, about_live=True)
    # The next unshelve would take the snapshot for the server's own image, and then delete it.
    borrowed = shelved.snapshot and shelved.image == shelved.snapshot and shelved.base_image
    image = {"image_ref": shelved.base_image} if borrowed else {}
    writes = ServerWrites(
        freed=[Claim(server.uuid, known.own, {})] if known.own else [],
        first={"instances": [server.edit(vm_state=OFFLOADED, task_state=None, **image)]},
    )
    obstacle = may_still_run(unshelves[-1], server.updated) if unshelves and (server.task or known.own) else None
    return Cure(
        facts,
        RESHELVE,
        "make the server shelved offloaded again",
        {**details, "image_ref": shelved.image, "allocations": resources_of(known.own)},
        writes,
        obstacle or in_error(server, is_subject=known.is_subject),
        Despite.TASK | Despite.NO_HOST,
        known.located if unshelves else None,
    )


def _not_shelved(known: Standing, shelve: Act | None, unshelves: list[Act]) -> Reason | None:
    server, located = known.server, known.located
    launched_since = shelve and shelve.began and server.launched and server.launched > shelve.began
    if located.guests:
        return needs_person(
            f"The server's guest is {located.shown}, so an unshelve would start a second guest on the same disks. The "
            "finding of step guests says what to do."
        )
    if not (shelve and shelve.succeeded) or launched_since or any(act.succeeded for act in unshelves):
        return needs_person(
            "Nova's records do not show that the server was last shelved. Its snapshot may be older than its disk, so "
            "its state is not changed. Let the role ask the hypervisors, and save any guest or folder that they show. "
            "Then boot a new server from the newest data."
        )
    if server.state.node:
        return needs_person(f"Nova still names the node {server.state.node}, so a guest may be there. Look with virsh.")
    if unshelves and not located.gap and located.has_folder:
        return needs_person(
            "An unshelve has left a folder on a host, and that may have newer data than the snapshot. The finding of "
            "step guests names it. Save or remove the folder, and run again."
        )
    if located.gap and (unshelves or server.task):
        return located.gap.after("An unshelve came after the last shelve, and it may have started a guest.")
    return None


def _in_use(shelved: Shelved, unshelves: list[Act]) -> Reason | None:
    known, stays = shelved.known, "so the server's state is not changed."
    uuid = known.server.uuid
    if unshelves and not (shelved.conductors_up and set(shelved.claimed_on) <= known.hosts.up):
        return needs_person(
            f"The unshelve may be waiting for a nova-conductor or a nova-compute that is not up, {stays} Start those "
            "services, and run again."
        )
    if known.own and not unshelves:
        return needs_person(
            f"The server has an allocation, {stays} If no host has its guest, run this, and then run again:",
            f"openstack resource provider allocation delete {uuid}",
        )
    for left in (left for left in known.ports if shelved.unbinds_ports and left.port.get(HOST)):
        return needs_person(
            f"Port {left.port['id']} is bound to {left.port[HOST]}, {stays} If that host has no guest of this server, "
            "run this, and then run again:",
            f"openstack port unset --host {left.port['id']}",
        )
    for disk in (disk for disk in known.disks if not all(one.reserved for one in disk.volume.own)):
        return needs_person(
            f"Volume {disk.volume.id} is connected to a host, {stays} Find out whether a guest uses it."
        )
    return None


def _no_snapshot(shelved: Shelved) -> Reason | None:
    """Never point the server at another image: Nova deletes that image once it has unshelved."""
    if shelved.snapshot_status == "active" or (shelved.from_volume and not shelved.snapshot):
        return None
    if shelved.snapshot_status:
        return needs_person(
            f"The server's snapshot {shelved.snapshot} is {shelved.snapshot_status}, so an unshelve would fail. Run "
            "again once the snapshot is active."
        )
    return needs_person(
        "Glance has no snapshot of the server's disk, so an unshelve cannot bring that disk back. Boot a new server "
        "from a backup, and give it this server's volumes and ports."
    )
