"""Decides whether to end a stale reboot or power task, or to take a server out of ERROR. It does no I/O."""

from __future__ import annotations

from ..._base.host_names import is_host
from ..._base.reasons import Reason, needs_person
from ..._db.rows import API, RowChange
from ..._db.session import Record
from ..._engine.verdict import ANY_AGE, Action, Facts, Report
from ..._nova.activity import DELETES
from ..._nova.migrations import RESIZES
from ..live.actions import Timeline, may_still_run
from ..live.request_spec import special_hardware, with_current_flavor
from ..live.rules import Cure, Despite
from ..live.server import Server
from .facts import ServerWrites, Standing

SET_STATE = Action("set_state", destroys=False, loses=None, undo_note=None)
STALE_TASK, IN_ERROR = "stale_task", "server_in_error"
POWER_TASKS = (
    "powering-off",
    "powering-on",
    "rebooting",
    "reboot_pending",
    "reboot_started",
    "rebooting_hard",
    "reboot_pending_hard",
    "reboot_started_hard",
)
"""No snapshot task is among them. If that is ended during the upload, Nova deletes the finished image."""
_NO_BINDING = ("binding_failed", "unbound")
_BY_GUEST = {"running": ("active", 1), "shut off": ("stopped", 4)}
"""The vm_state and the power_state for each state of a guest."""


def is_ours(server: Server, history: Timeline, *, is_subject: bool) -> bool:
    """An admin may have set ERROR on purpose. Step stuck_servers reports a failed delete and a failed build."""
    if server.state.vm_state == "error":
        delete = history.last(*DELETES, "restore")
        fits = server.launched and server.task in (None, *POWER_TASKS) and not (delete and delete.name in DELETES)
        return is_subject and bool(fits)
    return server.state.vm_state in ("active", "stopped") and server.task in POWER_TASKS


def decide(known: Standing, spec: Record | None = None) -> Cure[ServerWrites] | Report | None:
    """`spec` is the server's row in request_specs. A resize that fails leaves its own flavor there."""
    server, located = known.server, known.located
    restored = with_current_flavor(spec["spec"], known.extra) if spec and _resize_failed(server) else None
    details = {"vm_state": server.state.vm_state, "task_state": server.task}
    if in_error := server.state.vm_state == "error":
        facts = Facts(IN_ERROR, "The server is in ERROR, so Nova refuses most actions on it.", ANY_AGE, details=details)
    else:
        evidence = f"The server is stuck in the task {server.task}, so Nova refuses most other actions on it."
        facts = Facts(STALE_TASK, evidence, server.updated, details=details)
    refusal = _by_history(known) or located.gap or _by_guest(known) or (_by_hardware(known) if restored else None)
    if refusal or not located.only:
        # Step stuck_servers reports a task that we cannot end.
        return Report(facts, refusal, about_live=True) if in_error and refusal else None
    vm_state, power_state = _BY_GUEST[located.only.guest["state"]]
    first = {"instances": [server.edit(vm_state=vm_state, task_state=None, power_state=power_state)]}
    if stale := known.extra.without_context(*(one for one in server.moves.failed if is_host(one.source, server.host))):
        first["instance_extra"] = [*stale, *known.extra.without_new_flavor()]
    change = RowChange(API, "request_specs", spec, {"spec": restored}) if restored else None
    writes = ServerWrites(spec=change, first=first)
    last = known.history.acts[-1] if known.history.acts else None
    return Cure(
        facts.adding(f"Its guest is {located.shown}."),
        SET_STATE,
        f"make the server {vm_state}, with no task",
        details,
        writes,
        may_still_run(last, server.updated) if server.task else None,
        Despite.TASK,
        located,
    )


def _by_history(known: Standing) -> Reason | None:
    server, history, located = known.server, known.history, known.located
    shelve, since = history.last("shelve", "shelveOffload", "unshelve"), history.from_last("rebuild").acts
    if since and not any(act.succeeded for act in since):
        if not since[0].on_hosts:
            return needs_person(
                "The server's last rebuild never reached its host, so it still has its old disks. Its owner can "
                "rebuild it again, or keep those disks with a hard reboot."
            )
        return needs_person(
            "The server's last rebuild did not finish, so its disk may be neither the old one nor the new one. A "
            "rebuild erases the root disk. If the owner still wants that, run:",
            f"openstack server rebuild {server.uuid}",
        )
    # An offload that stopped may have deleted the disks, which it does after it has removed the guest.
    cut_short = shelve and shelve.name != "unshelve" and shelve.on_hosts and not (located.gap or located.guests)
    if shelve and (cut_short or (shelve.name == "unshelve") != shelve.succeeded):
        return needs_person(
            f"The server's last {shelve.name} left it on {server.host}, so its state is not changed. Look for "
            f"{server.uuid} in that host's log. If its disks are complete there, a hard reboot starts it."
        )
    if any(move.open for move in server.moves.all):
        return needs_person("A migration of the server has not ended. The finding of step migrations says what to do.")
    return None


def _by_guest(known: Standing) -> Reason | None:
    server, located, rescue = known.server, known.located, known.history.last("rescue", "unrescue")
    if not (located.only and is_host(located.only.host, server.host)):
        if located.guests:
            return needs_person(
                f"The server's guest is {located.shown}, and Nova names {server.host}. Do not reboot the server. Its "
                "other findings say what to do first."
            )
        return _reboot(known, "No host has a guest for the server")
    guest = located.only.guest
    in_rescue = any((disk["source"] or "").endswith("disk.rescue") for disk in guest["disks"])
    if in_rescue or (rescue and (rescue.name == "rescue") == rescue.succeeded):
        return _reboot(known, "The guest was started from a rescue disk")
    if guest["saved"] or guest["state"] not in _BY_GUEST:
        return _reboot(known, f"The guest is {'suspended' if guest['saved'] else guest['state']}")
    return _first_agree(known) or (None if guest["active"] else _after_failed_resize(server))


def _resize_failed(server: Server) -> bool:
    return any(move.type in RESIZES and move.status == "error" for move in server.moves.recent)


def _by_hardware(known: Standing) -> Reason | None:
    if not (hardware := special_hardware(known.extra)):
        return None
    return needs_person(
        f"A resize failed and left its flavor in the request spec. The server has {hardware}, whose records we do not "
        "change, so its state is not changed. Run the command below. Then resize the server again before you move it:",
        f"openstack server set --state active {known.server.uuid}",
    )


def _after_failed_resize(server: Server) -> Reason | None:
    """A resize that fails just after its copy leaves the server's folder renamed, and Nova never names it back."""
    if not _resize_failed(server):
        return None
    return needs_person(
        f"A resize failed and the guest is off, so the server's state is not changed. If {server.host} has a folder "
        f"{server.uuid}_resize, the server's files are in it: name it back to {server.uuid} first. Then run:",
        f"openstack server reboot --hard {server.uuid}",
    )


def _first_agree(known: Standing) -> Reason | None:
    stays, host = "The server's state is not changed yet, because", known.server.host
    if why := known.disagreeing:
        return needs_person(f"{stays} {why}. Repair its other findings first.")
    for port in (left.port for left in known.ports if left.port.get("binding:vif_type") in _NO_BINDING):
        return needs_person(
            f"{stays} Neutron could not bind port {port['id']}. Nova would put the server into ERROR again. See that "
            f"the network agent on {host} is up, bind the port with this command, and run again:",
            f"openstack port set --host {host} {port['id']}",
        )
    return None


def _reboot(known: Standing, why: str) -> Reason:
    return _first_agree(known) or needs_person(
        f"{why}, so the server's state is not changed. A hard reboot starts it from its own disks, and discards what "
        "was in its memory. To do that, run:",
        f"openstack server reboot --hard {known.server.uuid}",
    )
