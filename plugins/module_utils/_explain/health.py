"""Says how a live server is doing, and what is plainly wrong with it. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.naming import PREFIX
from .facts import Condition, PastAction, ServerRow
from .words import Answer, Chapter, Trouble, items, when

_RUNNING, _LONGEST_FAULT = 1, 300
_POWER = {0: "unknown", _RUNNING: "running", 3: "paused", 4: "shut down", 6: "crashed", 7: "suspended"}
_STATES = {
    "stopped": "It runs again after a start.",
    "paused": "It runs again after an unpause.",
    "suspended": "It runs again after a resume.",
    "rescued": "It runs a rescue image until an unrescue.",
    "resized": "Nova refuses most actions until the resize is confirmed or reverted.",
    "shelved": "It runs again after an unshelve.",
    "shelved_offloaded": "It gets a host again at its unshelve. Until then, its volumes stay reserved.",
}
_ASK = f"To learn where its guest is, explain it again with {PREFIX}hypervisors."


def add(chapter: Chapter, uuid: str, row: ServerRow, answer: Answer[Condition]) -> str:
    """Add the server's state, last actions and fault. Return the words that end its title."""
    condition = next(iter(items(answer)), None)
    chapter.facts.append(" ".join(_state(row, condition)))
    chapter.say("Last actions", answer, lambda one: map(_action, one.actions), "none")
    chapter.say("Nova's last fault", answer, _fault, "none")
    chapter.blocks += _lock(uuid, condition) if condition else ()
    chapter.troubles += _troubles(uuid, row, condition)
    if row.vm_state == "soft-delete":
        return "is deleted, and can still be restored"
    state = "in ERROR" if row.vm_state == "error" else (row.vm_state or "in no state").replace("_", " ")
    return f"is {state}{f', with the task {row.task_state}' if row.task_state else ''}"


def _state(row: ServerRow, condition: Condition | None) -> Iterator[str]:
    yield f"It is on {row.host or 'no host'}."
    if condition and condition.size:
        yield f"Its size is {condition.size[0]:,} VCPU and {condition.size[1]:,} MiB."
    if condition and row.host and condition.power_state in _POWER:
        yield f"Nova last saw its guest as {_POWER[condition.power_state]}."
    if row.vm_state in _STATES:
        yield _STATES[row.vm_state]


def _lock(uuid: str, condition: Condition) -> Iterator[str]:
    if condition.locked_by:
        why = f" The reason for the lock is {condition.lock_reason!r}." if condition.lock_reason else ""
        yield f"The {condition.locked_by} has locked server {uuid}, so Nova refuses a user's actions on it.{why}"


def _action(action: PastAction) -> str:
    ended = "succeeded" if action.finished == action.events else "not finished"
    result = "FAILED" if action.failed else ended if action.events else "no result"
    return f"{action.name} {when(action.started)}, {result}"


def _fault(condition: Condition) -> Iterator[str]:
    if condition.fault:
        moment, message = condition.fault
        text = " ".join((message or "no message").split())
        yield f"{text[:_LONGEST_FAULT]!r}, {when(moment)}"


def _troubles(uuid: str, row: ServerRow, condition: Condition | None) -> Iterator[Trouble]:
    server, last = f"Server {uuid}", condition and next(iter(condition.actions), None)
    if row.vm_state == "error" and condition and not (condition.launched or row.host):
        advice = (
            "Remove the cause in Nova's fault, and boot a new server. A delete of this one also deletes each volume "
            "that was to be deleted with it. If the owner agrees, run:"
        )
        yield Trouble(f"{server} is in ERROR, because its build failed.", advice, f"openstack server delete {uuid}")
    elif row.vm_state == "error":
        yield Trouble(f"{server} is in ERROR.", f"Remove the cause in Nova's fault. {_ASK}")
    elif row.task_state or row.vm_state == "building":
        advice = "If that has not ended within an hour, explain it again."
        yield Trouble(f"{server} is still {row.task_state or 'building'}, so Nova refuses most actions on it.", advice)
    elif last and last.failed:
        advice = "Nova's fault, or the action's events, may name the cause. To list the actions, run:"
        yield Trouble(
            f"The last action of server {uuid} failed: {last.name}.", advice, f"openstack server event list {uuid}"
        )
    if not row.host and row.vm_state not in ("error", "building", "shelved_offloaded"):
        yield Trouble(f"{server} is {row.vm_state}, but on no host, so nobody can use it.", _ASK)
    if row.host and condition:
        yield from _of_host(server, row, condition)


def _of_host(server: str, row: ServerRow, condition: Condition) -> Iterator[Trouble]:
    if condition.host_is_up is None:
        advice = (
            "If the host was renamed, give it its old name back. If the guest is on another host, a run can correct "
            f"that. {_ASK}"
        )
        yield Trouble(f"{server} is on {row.host}, which has no compute service. So no action on it can work.", advice)
    elif not condition.host_is_up:
        text = f"{server} is on {row.host}, whose nova-compute is down. So no action on it can work."
        yield Trouble(text, f"Its guest may still run. Before you start nova-compute there, explain host:{row.host}.")
    elif row.vm_state == "active" and not row.task_state and condition.power_state not in (None, _RUNNING):
        yield Trouble(f"{server} is active, but Nova last saw that its guest was not running.", _ASK)
