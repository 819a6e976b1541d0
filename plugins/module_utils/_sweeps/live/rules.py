"""The safety rules that all repairs of live servers share. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from enum import Flag, auto
from typing import Generic, TypeVar

from ..._base.naming import in_role, named
from ..._base.options import Option
from ..._base.reasons import Code, Reason, needs_person
from ..._base.result import Values
from ..._engine.sweep import Request
from ..._engine.verdict import ANY_AGE, Action, Decision, Facts, Report
from .server import Server
from .sightings import Located

REPAIR_LIVE = Option(
    "repair_live",
    "bool",
    False,
    role=(
        "Repair the state, host, migrations, volumes and allocations of live servers. Without this option, those steps "
        "only report."
    ),
    safer=min,
    on_alone=True,
)

ASK_TO_REPAIR = Request(REPAIR_LIVE, "nobody else is repairing this server by hand")
ROLL_BACK_FIRST = needs_person(
    "A live migration of this server was abandoned, and it must be rolled back first. Do not reboot the server. To "
    "roll it back, use the module nova_migration_cleanup, or step migrations of the role."
)
OVERTAKEN = (
    "Someone has just started an action on the server, or changed its records, so the repair has stopped. The next run "
    "will check the server again."
)
W = TypeVar("W")


class Despite(Flag):
    """The shared rules that a repair sets aside, because it cures that very fault and has its own proof."""

    NOTHING = 0
    TASK = auto()
    NO_HOST = auto()
    """The server's host is down or gone, or it has none."""
    DOUBT = auto()
    """Nova's records leave a doubt about where the guest is."""
    AGE = auto()
    """Only for a repair that an earlier run has begun, and that leaves the server locked until it ends."""


@dataclass(frozen=True)
class Cure(Generic[W]):
    """The repair that a sweep would make to a server, if the shared safety rules allow it."""

    facts: Facts
    action: Action
    summary: str
    """Completes the sentence "The repair would ..."."""
    before: Values
    """The state before the repair, which the journal records."""
    writes: W
    """What to write, as plain data. The sweep turns it into stages."""
    obstacle: Reason | None = None
    despite: Despite = Despite.NOTHING
    located: Located | None = None
    """Set if the repair depends on where the guest is. A second look must then show the same."""


def must_find_guest(server: Server, *, for_a_cure: bool) -> bool:
    """Return whether the other services must be asked where the guest is. For most reports that is not worth it."""
    moves = server.moves
    moved = moves.failed or moves.unsettled or moves.ended_elsewhere(server.host, server.launched)
    return for_a_cure or bool(moved or server.lost_evacuations)


def moves_first(facts: Facts, server: Server, doubt: Reason | None, *, waits_for_rollback: bool) -> Report | None:
    """Return the report that replaces any other verdict, if a migration of the server must be dealt with first.

    Until then, another repair would do harm, whether we make it or the operator does.
    """
    reason = doubt
    if not reason and waits_for_rollback and server.moves.abandoned(server.host):
        reason = ROLL_BACK_FIRST.after(_stuck(server.task).text) if server.task else ROLL_BACK_FIRST
    return Report(facts._replace(urgent=True), reason, about_live=True) if reason else None


def asked(cure: Cure[W], server: Server, obstacle: Reason | None) -> Decision:
    """Decide about a repair that the operator has asked for. Its age counts from the server's last activity."""
    if Despite.AGE in cure.despite:
        return Decision(cure.facts._replace(since=ANY_AGE), cure.action, obstacle or cure.obstacle)
    dates = (date for date in (cure.facts.since, server.quiet_since) if date and date != ANY_AGE)
    return Decision(cure.facts._replace(since=max(dates, default=None)), cure.action, obstacle or cure.obstacle)


def unasked(cure: Cure[W], obstacle: Reason | None, request: Request | None, *, has_subject: bool) -> Report | None:
    if obstacle := obstacle or cure.obstacle:
        return (
            None
            if obstacle.code == Code.BUSY
            else Report(cure.facts, obstacle._replace(code=Code.NEEDS_PERSON), about_live=True)
        )
    if not request:
        how = f"Set {named(REPAIR_LIVE.name)}" if in_role() else "Run module nova_volume_repair"
        return Report(
            cure.facts,
            needs_person(
                f"This step only reports, so the problem remains. {how} to repair it. The repair would {cure.summary}."
            ),
            about_live=True,
        )
    # An operator who asks about one server wants to see its problem, even if the problem is new.
    facts = cure.facts._replace(since=ANY_AGE) if has_subject else cure.facts
    advice = (
        f"This repair is switched off, so the problem remains. Set {named(request.option.name)} to true "
        f"if you want it. The repair would {cure.summary}."
    )
    return Report(facts, Reason(Code.NOT_ASKED, advice), about_live=True)


def api_objects(server: Server, shown: Values | None, despite: Despite = Despite.NOTHING) -> str | None:
    """The second witness. `shown` is the server as Nova's API shows it."""
    if not shown:
        return (
            "Nova's databases say that the server is alive, but Nova's API does not show it. So the server is not "
            "repaired. Find out why the API does not show the server, and run again."
        )
    if shown.get("host_status") in ("DOWN", "UNKNOWN") and Despite.NO_HOST not in despite:
        return (
            f"Nova's API says that the server's host {server.host} is down, so the server is not repaired. Bring "
            "that host back, and run again."
        )
    state = (shown.get("OS-EXT-SRV-ATTR:host"), shown.get("OS-EXT-STS:task_state"), shown.get("locked"))
    task = server.state.task_state if Despite.TASK in despite else None
    return None if state == (server.host, task, bool(server.state.locked)) else OVERTAKEN


def in_error(server: Server, *, is_subject: bool) -> Reason | None:
    if server.state.vm_state != "error" or is_subject:
        return None
    return Reason(
        Code.NOT_SUBJECT,
        "The server is in ERROR, and an admin may have set that on purpose. So it is repaired only in a run for this "
        f"one server. To repair it, run again with {named('subject')} set to {server.uuid}.",
    )


def _stuck(state: str) -> Reason:
    return Reason(
        Code.STUCK,
        f"The server is stuck in {state}, so it is not repaired. Fix the stuck state first. Module "
        "nova_stuck_server_cleanup tells you how.",
    )


def unfit(
    server: Server, hosts_up: Collection[str], despite: Despite = Despite.NOTHING, *, revived: bool
) -> Reason | None:
    """Return why this server gets no repair at all."""
    if (server.task and Despite.TASK not in despite) or server.state.vm_state in ("deleted", "building"):
        return _stuck(server.task or "deleted")
    if not (server.offloaded or Despite.NO_HOST in despite) and (server.host or "").lower() not in hosts_up:
        why = (
            f"The server's host {server.host} is down or has no compute service"
            if server.host
            else "The server has no host"
        )
        return Reason(
            Code.HOST_DOWN,
            f"{why}, so nothing is changed. A server is repaired only while its host is up, or while it is shelved "
            "offloaded. Run again once the server is on a host that is up.",
        )
    if revived:
        return Reason(
            Code.REVIVED,
            "Database rows that the server needs are marked as deleted or are missing, so the server is not repaired. "
            "Restore those rows first, and run again.",
        )
    return None
