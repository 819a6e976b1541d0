"""Decides whether to confirm a resize that its owner can no longer confirm. It does no I/O.

Nova accepts a confirm only in the state in which it also accepts a revert. A revert would discard all work since the
resize, and one after half a confirm deletes both disks. So the server is locked for as long as it is in that state.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..._base.host_names import is_host
from ..._base.losses import Loss
from ..._base.reasons import Code, Reason, needs_person
from ..._base.times import now
from ..._engine.verdict import Action, Facts, Report
from ..._nova.migrations import Move
from ..live.actions import Timeline, may_still_run
from ..live.extra import ending
from ..live.rules import Cure, Despite, in_error
from ..live.server import Edit, Edits, Server
from .leftovers import Confirm, MoveWrites, facts_of
from .stalled import Stalled

CONFIRM = Action("confirm_resize", destroys=False, loses=Loss.OLD_DISKS, undo_note=None)
METADATA = "instance_system_metadata"
LOCK_KEY, OUR_LOCK = "locked_reason", "stacktidy.cleanup is confirming this resize. Do not revert it."
"""A later run knows its own lock by this text, so never change it."""
ASKED_BY = ("resize", "migrate")

_NOT_CONFIRMED = (
    "The resize is not confirmed, because {}. Do not set the server's state to resized, and do not revert the resize: "
    "that can delete its disks."
)
_CHANGES_DISKS = ("rebuild", "evacuate", "shelve", "shelveOffload", "attach_volume", "detach_volume", "swap_volume")
_CHANGES_PORTS = ("attach_interface", "detach_interface")
_MAY_CONFIRM = ("active", "stopped", "error", "resized")


def is_our_lock(metadata: Mapping[str, str], history: Timeline) -> bool:
    """We lock by SQL, which leaves no action. An admin's lock with no reason keeps our reason."""
    last = history.last("lock", "unlock")
    return metadata.get(LOCK_KEY) == OUR_LOCK and not (last and last.name == "lock")


def only_unlock(move: Move) -> Cure[MoveWrites]:
    evidence = "An earlier run locked the server to confirm its resize, and stopped before it could unlock the server."
    facts = facts_of(move)._replace(kind="stuck_resize", evidence=evidence)
    writes, despite = MoveWrites(confirm=Confirm(move, {}, ask=False)), Despite.AGE | Despite.DOUBT | Despite.NO_HOST
    return Cure(facts, CONFIRM, "unlock the server", {"locked": True}, writes, None, despite)


def decide(stalled: Stalled, since: Timeline, facts: Facts, *, locked_by_us: bool) -> Cure[MoveWrites] | Report:
    server, move = stalled.records.server, stalled.records.move
    began = since.last("confirmResize")
    facts = facts.adding(
        "Its confirm did not finish, and Nova refuses another."
        if began or move.status == "confirming"
        else f"The server's state is {server.state.vm_state}, so Nova refuses to confirm it."
    )
    if move.status == "reverting" or since.last("revertResize"):
        facts = facts._replace(evidence=f"{facts_of(move).evidence} Its revert did not finish.", urgent=True)
        return Report(facts, revert_again(server, move, stalled.history), about_live=True)
    facts = facts.adding(f"{move.source} keeps the old disks and the old allocation.")
    if why := _astray(stalled) or _new_disk_in_doubt(stalled, since):
        reason = needs_person(
            f"{_NOT_CONFIRMED.format(why)} Do not reboot or shelve it before you know which disk is newest."
        )
        return Report(facts._replace(urgent=True), reason, about_live=True)
    if why := _why_not(stalled, since):
        return Report(facts, _move_away(server, why), about_live=True)
    obstacle = _obstacle(stalled, locked_by_us=locked_by_us)
    if move.status == "confirming":
        obstacle = obstacle or may_still_run(began, move.changed)
    writes = MoveWrites(confirm=Confirm(move, _prepare(server, move), ask=True))
    before = {"migration": facts.details, "vm_state": server.state.vm_state}
    despite = Despite.DOUBT | (Despite.AGE if locked_by_us else Despite.NOTHING)
    return Cure(facts, CONFIRM, "confirm the resize", before, writes, obstacle, despite)


def _prepare(server: Server, move: Move) -> Edits:
    reason = {"created_at": now().replace(microsecond=0), "deleted": 0, "key": LOCK_KEY, "value": OUR_LOCK}
    return {
        "instances": [server.edit(vm_state="resized", locked=1, locked_by="admin")],
        "migrations": [ending(move, "finished")],
        METADATA: [Edit(None, {}, {**reason, "instance_uuid": server.uuid})],
    }


def _astray(stalled: Stalled) -> str | None:
    server, move = stalled.records.server, stalled.records.move
    if any(seen.guest["active"] and not is_host(seen.host, server.host) for seen in stalled.located.guests):
        return f"the server's guest is {stalled.located.shown}"
    if stalled.records.port_elsewhere or not is_host(move.destination, server.host):
        return f"the server or one of its ports is not on {move.destination}"
    return None


def _new_disk_in_doubt(stalled: Stalled, since: Timeline) -> str | None:
    """The source deletes the old disks without asking whether the destination still has the new ones."""
    server, start = stalled.records.server, since.last("reboot", "start")
    guests = [seen.guest for seen in stalled.located.guests if is_host(seen.host, server.host)]
    if any(guest["active"] for guest in guests):
        return None
    if not guests and stalled.hypervisors.believes((server.host or "").lower(), but_for=server.uuid):
        return f"{server.host} has no guest of the server"
    if start and start.on_hosts and not start.succeeded:
        return f"the guest's last start on {server.host} failed"
    if server.state.vm_state == "error" and not server.running:
        return f"the server is in ERROR, and its guest does not run on {server.host}"
    return None


def _why_not(stalled: Stalled, since: Timeline) -> str | None:
    records = stalled.records
    server, move, extra = records.server, records.move, records.extra
    changed = since.last(*_CHANGES_DISKS, *_CHANGES_PORTS)
    checks = {
        "it went to another cell": stalled.cross_cell,
        "the server has another migration that is newer or still open": move != server.moves.all[-1]
        or any(one.open for one in server.moves.all[:-1]),
        f"the server is {server.state.vm_state}": server.state.vm_state not in _MAY_CONFIRM,
        "Nova no longer has the resize's action": not since.acts,
        f"the action {changed and changed.name} came after it": changed,
        "Nova no longer has its context and both flavors": not (
            extra.names(move) and extra.flavor("old") and extra.flavor("new")
        ),
        "its allocation is gone": not records.held,
    }
    return next((why for why, holds in checks.items() if holds), None)


def _obstacle(stalled: Stalled, *, locked_by_us: bool) -> Reason | None:
    server, move = stalled.records.server, stalled.records.move
    if not stalled.is_up(move.source):
        return Reason(
            Code.HOST_DOWN,
            f"The source host {move.source} must carry out the confirm, but it is not up. Start its nova-compute, and "
            "run again.",
        )
    if server.state.locked and not locked_by_us:
        return Reason(
            Code.LOCKED,
            "The server is locked, and the repair needs a lock of its own. If the server's owner agrees, run again "
            "after:",
            f"openstack server unlock {server.uuid}",
        )
    return in_error(server, is_subject=stalled.is_subject)


def _move_away(server: Server, why: str) -> Reason:
    return needs_person(
        f"{_NOT_CONFIRMED.format(why)} If the server works, shelve and unshelve it. The next run then ends the "
        "migration, and frees its allocation. To begin, run:",
        f"openstack server shelve {server.uuid}",
    )


def revert_again(server: Server, move: Move, history: Timeline) -> Reason:
    """Nova has no request that repeats a revert, and we never make one, because it discards the guest's work."""
    since = history.from_request(move, ASKED_BY)
    if not (since.acts and move.open) or since.last("confirmResize", *_CHANGES_DISKS):
        return needs_person(
            "Neither confirm nor revert this resize. The old disks may have been deleted or outdated since, so either "
            f"could delete the only good copy. Copy the folders whose names begin with {server.uuid} on {move.source} "
            f"and {move.destination} to a safe place, and move the server's work to a new server."
        )
    return needs_person(
        "Never confirm this resize: after half a revert, that deletes both copies of the disk. Only the revert may be "
        "repeated, and it discards what the guest has written to its local disks since the resize. Make sure that "
        f"nova-compute is up on {move.source} and {move.destination}, and that neither is still working on the server. "
        f"Then run in the cell's database: UPDATE instances i, migrations m SET i.vm_state = 'resized', "
        f"i.task_state = NULL, m.status = 'finished' WHERE i.id = {server.id} AND m.id = {move.id} "
        "AND m.status IN ('reverting', 'finished'); and at once run:",
        f"openstack server resize revert {server.uuid}",
    )
