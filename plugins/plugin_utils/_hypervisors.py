"""Asks the compute hosts for their guests. The lists are written to files, never to a variable or the console.

Ansible runs the items of a loop one after the other. To ask several hosts at once, each item only starts a process that
uses the item's connection. The last item waits for all of the processes.
"""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Mapping, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from ansible import constants, context

from ..module_utils._base.errors import CleanupError
from ..module_utils._base.naming import ROLE_FOLDER
from ..module_utils._base.options import Settings
from ..module_utils._base.result import Values
from ..module_utils._hypervisors import lists
from ..module_utils._hypervisors.options import HYPERVISORS, NOVA_HOST, ON_HOST, TIMEOUT
from ._board import Board
from ._internals import RunningTask, Variables
from ._releases import last_words, without_ssh_debug
from ._typos import nearest
from ._variables import checked, of_other_host

_MODULE = "stacktidy.cleanup.nova_hypervisor_info"
_PLAN, _LIST, _ALL = "asking", "hypervisor", "hypervisors"
_SECOND_LOOK = "second_look"
_MOST_HOSTS, _MOST_QUOTED = 20_000, 300
_TIMEOUTS_IN_ALL = 3
_SHARED_ABOVE = 100
"""A host with this many more folders than guests probably has shared storage, so other hosts need not measure it."""

_running: dict[str, BaseProcess] = {}
_shared_storage: set[str] = set()


def hosts_of(settings: Settings, groups: Mapping[str, Sequence[str]]) -> tuple[list[str], list[str]]:
    """Return the named compute hosts, and any problems. A mistyped group must not look like one with no guests."""
    hosts: list[str] = []
    problems = []
    for name in filter(None, map(str.strip, settings.get(HYPERVISORS.key, ()))):
        if found := groups.get(name) or ([name] if name in groups["all"] else []):
            hosts += found
        elif name in groups:
            problems.append(
                f"{HYPERVISORS.variable}: the group {name} has no hosts. Add the compute hosts to it, or name another "
                "group."
            )
        else:
            advice = (
                f"Did you mean {meant}?" if (meant := nearest(name, list(groups))) else "Give the inventory with -i."
            )
            problems.append(f"{HYPERVISORS.variable}: the inventory has no group or host called {name!r}. {advice}")
    if len(hosts := list(dict.fromkeys(hosts))) > _MOST_HOSTS:
        return [], [
            f"{HYPERVISORS.variable} names {len(hosts)} hosts, and the limit is {_MOST_HOSTS}. Name fewer hosts."
        ]
    return hosts, problems


def begin(board: Board, leader: str, taken: str, names: Sequence[str], settings: Settings, *, again: bool) -> None:
    shared = {option.key: settings[option.key] for option in ON_HOST if option.key in settings}
    board.forget(leader, [_ALL])
    for name in names:
        board.forget(f"{leader} {name}", [_LIST])
    board.put(leader, _PLAN, {"taken": taken, "last": names[-1:], "settings": {**shared, _SECOND_LOOK: again}})


def ask(action: RunningTask, variables: Variables) -> Values:
    """Start asking one compute host, as one item of the loop. `action` has the connection to that host."""
    board, leader, name = Board(action.task), variables["inventory_hostname"], action.task.delegate_to
    plan = board.get(leader, _PLAN)
    _wait(board, leader, until=(context.CLIARGS.get("forks") or constants.DEFAULT_FORKS) - 1)
    process = multiprocessing.get_context("fork").Process(target=_fetch, args=(action, variables, plan["settings"]))
    process.start()
    _running[name] = process
    if name in plan["last"]:
        _wait(board, leader, until=0)
    return {}


def _wait(board: Board, leader: str, until: int) -> None:
    while len(_running) > until:
        ended = wait([process.sentinel for process in _running.values()])
        for name in [name for name, process in _running.items() if process.sentinel in ended]:
            _running.pop(name).join()
            found = board.get(f"{leader} {name}", _LIST) or {}
            if found.get("storage") and found["folder_count"] > len(found["guests"]) + _SHARED_ABOVE:
                _shared_storage.add(found["storage"])


def _fetch(action: RunningTask, variables: Variables, shared: Settings) -> None:
    board, name = Board(action.task), action.task.delegate_to
    key, address = f"{variables['inventory_hostname']} {name}", action.address
    about: dict[str, object] = {"name": name, "address": address}
    try:
        names = (one.variable for one in (*ON_HOST, NOVA_HOST))
        own, problems = checked(of_other_host(action, variables, name, names))
        settings, about["nova_host"] = {**shared, **own}, own.get(NOVA_HOST.key)
        if problems:
            raise CleanupError(problems[0])
        seconds = _TIMEOUTS_IN_ALL * settings.get(TIMEOUT.key, TIMEOUT.default)
        board.put(key, _LIST, {**about, "error": f"The host did not answer within {seconds} seconds."})
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)
        found = _run_module(action, variables, settings)
    except Exception as error:
        # After any error, this host counts as not checked, and the other hosts continue.
        found = {"error": f"{' '.join(without_ssh_debug(error).split())[:_MOST_QUOTED].rstrip('.')}."}
    board.put(key, _LIST, {**found, **about})
    action.clean_up()


def _run_module(action: RunningTask, variables: Variables, settings: Settings) -> Values:
    arguments = {option.name: settings[option.key] for option in ON_HOST if option.key in settings}
    arguments[_SECOND_LOOK] = settings[_SECOND_LOOK]
    action.tell_module({ROLE_FOLDER: "."})
    result = action.run_module({**arguments, "skip_storage": sorted(_shared_storage)}, variables, _MODULE)
    if result.get("failed") or "guests" not in result:
        raise CleanupError(f"{result.get('msg') or 'The module cannot start on this host.'} {last_words(result)}")
    return {key: result[key] for key in (*lists.HostList._fields, "folder_count") if key in result}


def send(action: RunningTask, board: Board, leader: str, names: Sequence[str]) -> str:
    """Copy all lists to the task's host, and return the path. The copy is removed with the task's temporary folder."""
    path = board.path(leader, _ALL)
    if not path.exists():
        if not (plan := board.get(leader, _PLAN)):
            raise CleanupError(
                "The compute hosts have not been asked for their guests, so this task cannot run. Start the role at "
                "its first task."
            )
        unasked = {
            "error": (
                "Ansible could not set up the connection to this host. Check the host's variables in the inventory."
            )
        }
        found = (board.get(f"{leader} {name}", _LIST) or {"name": name, **unasked} for name in names)
        board.write(leader, _ALL, lists.as_text(plan["taken"], found))
    return action.copy_to_host(path, "hypervisors.json")
