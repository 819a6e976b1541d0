"""Finds the tasks before the role that may set a hold. If such a task has not run, the role cannot know that hold."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._base.naming import PREFIX
from ..module_utils._run.keeping import PROTECTIVE
from ._layers import lineage, load_file, tasks_of, uses_role

_TEMPLATE = re.compile(r"\{[{%](.*?)[}%]\}", re.DOTALL)
_WORD = re.compile(r"(?<![\w.|])(?<!\| )[A-Za-z_]\w*")
_FOLDERS = {"include_vars": "vars", "include_tasks": "tasks"}


def setters(task: Any, variables: Mapping[str, Any]) -> list[Any]:
    """Return the play's tasks before this one that may set a protective variable, or something that it is made of."""
    around, names = {one._uuid for one in lineage(task)}, _names(variables)
    earlier = takewhile(lambda one: one._uuid not in around, tasks_of(task.get_play()))
    return [one for one in earlier if not uses_role(one) and "never" not in one.tags and _may_set(one, names)]


def uses_facts(variables: Mapping[str, Any]) -> bool:
    return not _names(variables).isdisjoint(("ansible_facts", "ansible_local"))


def _names(variables: Mapping[str, Any]) -> set[str]:
    names = {PREFIX + key for key in PROTECTIVE}
    unread = list(names)
    while unread:
        new = set(_used_in(variables.get(unread.pop()))) - names - {"hostvars", "vars", "groups"}
        names |= new
        unread += new
    return names


def _used_in(value: Any) -> Iterator[str]:
    # Do not use str(). It would decrypt a vaulted value.
    text = json.dumps(value, default=lambda _other: None, skipkeys=True)
    return (word for expression in _TEMPLATE.findall(text) for word in _WORD.findall(expression))


def _may_set(task: Any, names: set[str]) -> bool:
    action = task.action.rpartition(".")[2]
    given = json.dumps(task.args, default=str)
    if task.register in names:
        return True
    if action == "set_fact":
        return _assigns(given, names)
    if action not in _FOLDERS:
        return False
    try:
        file = str(task.args.get("file") or task.args.get("_raw_params"))
        path = task._loader.path_dwim_relative_stack(task.get_search_path(), _FOLDERS[action], file)
        return _assigns(given + json.dumps(load_file(task._loader, path), default=lambda _other: None), names)
    except AnsibleError:
        # We cannot tell which file it reads. Other roles load their own variables in this way all the time.
        return action == "include_vars" and not task._role


def _assigns(text: str, names: set[str]) -> bool:
    return not names.isdisjoint(re.findall(r'(\w+)(?:": |=)', text))
