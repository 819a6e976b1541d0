"""Collects everything with which a play asks to keep something, however Ansible delivers, hides or skips it.

What we can read is obeyed. What we cannot read stops the role before any change.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ansible import context
from ansible.errors import AnsibleError
from ansible.inventory.host import Host
from ansible.playbook.task import Task
from ansible.template import Templar

from ..module_utils._base.naming import PREFIX
from ..module_utils._base.options import Settings
from ..module_utils._role import keeping
from ..module_utils._role.group import PlayHost, names_of
from ..module_utils._role.keeping import HOLD_LISTS, PROTECTIVE, keeping_more
from . import _earlier_tasks, _hypervisors, _layers
from ._checks import SCHEDULE, check_names
from ._internals import RunningTask, Variables, inventory_of, play_of, variables_of
from ._releases import evaluate, lost_lists
from ._variables import checked, in_own_playbook, set_by_user

_OF_BYSTANDERS = (*PROTECTIVE, "cells", "plan")
_NAMES = ("name", "region_name", "cloud")
_STARTED_LATE = (
    "--start-at-task may have skipped a task that sets a hold, so the cleanup does not run. Run the playbook from its "
    "start, or choose the cleanup with tags."
)


class Kept(NamedTuple):
    settings: Settings
    problems: list[str]
    notes: list[str]


def with_hidden(action: RunningTask, variables: Variables, settings: Settings) -> Kept:
    """Add the holds that a variable of the same name overrides, and the module defaults that keep more."""
    task, templar = action.task, action.templar
    layers = [*_layers.from_files(task, templar), *_layers.of_host(task, variables["inventory_hostname"])]
    layers += (*_layers.of_play(task), *_earlier_tasks.overwritten(task))
    more, problems = _with_lists(settings, layers, templar)
    notes = [
        f"{PREFIX}{key} is set in several places. The lists add up."
        for key in HOLD_LISTS
        if more.get(key) != settings.get(key)
    ]
    kept, unmet = _with_module_defaults(task, templar, more)
    if changed := [PREFIX + key for key in kept if (kept[key] or None) != (more.get(key) or None)]:
        notes.append(f"module_defaults keep more, so they apply to {', '.join(changed)}.")
    return Kept(kept, [*problems, *unmet, *_skipped(task, variables)], notes)


def _emptied(layers: Sequence[Variables]) -> list[str]:
    inner = (layer.get(f"{PREFIX}{SCHEDULE}variables") for layer in layers)
    if names := sorted({name for one in (*layers, *inner) for name in lost_lists(one) if name.startswith(PREFIX)}):
        return [
            f"This ansible-core reads {', '.join(names)} as empty, because the tag !unsafe is on the file or the "
            "dictionary around it. A hold could be lost. Put the tag on single texts. If this is the timer's file of "
            "release 1.1.0: Install the schedule again."
        ]
    return []


def _with_lists(settings: Settings, layers: Sequence[Variables], templar: Templar) -> tuple[Settings, list[str]]:
    kept, problems = settings, _emptied(layers)
    raw = {
        (name, id(layer[name])): layer[name]
        for layer in layers
        for key in HOLD_LISTS
        if (name := PREFIX + key) in layer
    }
    for (name, _id), value in raw.items():
        with suppress(AnsibleError):  # a value that cannot be worked out here is meant to be overridden
            found = checked(evaluate(templar, {name: value}))
            kept = keeping_more(kept, {key: some for key, some in found.settings.items() if some})
            problems += found.problems
    return kept, problems


def _with_module_defaults(task: Task, templar: Templar, settings: Settings) -> tuple[Settings, list[str]]:
    kept, problems = settings, []
    for target, raw in (pair for level in task.module_defaults or () for pair in level.items()):
        if not (steps := keeping.steps_with_defaults(target)):
            continue
        try:
            defaults = _read(evaluate(templar, _read(raw) if isinstance(raw, Mapping) else raw) or {})
        except AnsibleError as error:
            problems.append(f"The module_defaults of {target} cannot be read, and may have a hold: {error}")
            continue
        for step, name in ((step, name) for step in steps for name in defaults if defaults[name] is not None):
            if option := keeping.variable_for(step, name):
                found = checked({option.variable: defaults[name]})
                kept = keeping_more(kept, found.settings)
                problems += (f"module_defaults of {target}: {problem}" for problem in found.problems)
        problems += (problem for step in steps for problem in keeping.unmet_defaults(step, defaults, settings))
    return kept, problems


def _read(defaults: Variables) -> Variables:
    return {name: defaults[name] for name in defaults if name in keeping.READ_FROM_DEFAULTS}


def _skipped(task: Task, variables: Variables) -> Iterator[str]:
    tags = variables["ansible_run_tags"], variables["ansible_skip_tags"]
    if in_own_playbook(task):
        return
    if context.CLIARGS.get("start_at_task"):
        yield _STARTED_LATE
    if not tags[1] and "all" in tags[0]:
        return
    yield from (
        f"Your tags skip the task '{one.get_name()}', which may set a hold. Give that task the tag always."
        for find in (_earlier_tasks.setters_in_earlier_plays, _earlier_tasks.setters)
        for one in find(task, variables)
        if not one.evaluate_tags(*tags, variables)
    )


def bystanders(action: RunningTask, variables: Variables, present: Sequence[str]) -> list[PlayHost]:
    """Return the hosts that the play names, that ask to keep something, and that are not `present`.

    `serial`, `--limit`, `run_once` and `when` all leave such hosts out, and `delegate_to` hides its host's variables.
    """
    task = action.task
    inventory = inventory_of(task)
    named = inventory.get_hosts(play_of(task).hosts, ignore_limits=True, ignore_restrictions=True)
    names = dict.fromkeys([*(host.name for host in named), *filter(inventory.hosts.__contains__, [task.delegate_to])])
    remaining = variables["ansible_play_hosts"]
    later = set(remaining[remaining.index(variables["ansible_play_batch"][-1]) + 1 :])
    limited = names.keys() - variables["ansible_play_hosts_all"] - {task.delegate_to}
    unknown = {
        **dict.fromkeys(later, later and _not_yet_set(task, variables)),
        **dict.fromkeys(limited, limited and _never_set(task, variables)),
    }
    found = (
        _bystander(action, variables, inventory.get_host(name), unknown.get(name) or None, later=name in later)
        for name in names
        if name not in present
    )
    return [host for host in found if host.settings or host.problems]


def _not_yet_set(task: Task, variables: Variables) -> str | None:
    causes = [f"the task '{one.get_name()}'" for one in _earlier_tasks.setters(task, variables)]
    if _earlier_tasks.uses_facts(variables):
        causes.append("its facts")
    advice = "Run the role in a play without serial."
    return next((f"comes in a later batch, and may get a hold from {cause}. {advice}" for cause in causes), None)


def _never_set(task: Task, variables: Variables) -> str | None:
    names = (one.get_name() for one in _earlier_tasks.setters_that_differ_by_host(task, variables))
    advice = "Add the host to --limit, or move the hold to the inventory."
    return next(
        (f"is left out by --limit, and may get a hold from the task '{name}'. {advice}" for name in names), None
    )


def _bystander(action: RunningTask, variables: Variables, host: Host, unknown: str | None, *, later: bool) -> PlayHost:
    task = action.task
    theirs = variables_of(task, host.name)
    templar, raw = action.templar.copy_with_new_env(available_variables=theirs), set_by_user(task, theirs)
    values, problems = {}, check_names(theirs).problems
    for key, name in ((key, PREFIX + key) for key in (*_OF_BYSTANDERS, *_NAMES) if PREFIX + key in raw):
        try:
            values.update(evaluate(templar, {name: raw[name]}))
        except AnsibleError:
            # A variable of the whole play may need a fact that a host never gets if it does not run the play.
            if key not in _NAMES and (later or raw[name] != variables.get(name)):
                problems.append(f"{name} cannot be read for host {host.name}, and may have a hold. Correct it.")
    own = checked(values)
    settings, hidden = _with_lists(own.settings, list(_layers.of_host(task, host.name)), templar)
    if unknown:
        problems.append(f"Host {host.name} {unknown}")
    return PlayHost(
        host.name,
        "",
        [],
        {key: value for key, value in settings.items() if key in _OF_BYSTANDERS},
        problems=[*problems, *(f"Host {host.name}: {problem}" for problem in (*own.problems, *hidden))],
        hypervisors=_hypervisors.hosts_of(settings, variables["groups"])[0],
        names=names_of(settings),
    )
