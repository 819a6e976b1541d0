"""Finds the tasks before the role that may set a hold. If such a task has not run, the role cannot know that hold."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from ansible import context
from ansible.errors import AnsibleError
from ansible.playbook import Playbook
from ansible.playbook.role.include import RoleInclude
from ansible.playbook.task import Task

from ..module_utils._base.naming import PREFIX
from ..module_utils._role.keeping import PROTECTIVE
from ._internals import Variables, id_of, loader_of, own_role, play_of, role_folder, role_name, role_of
from ._layers import lineage, tasks_of, uses_role
from ._releases import load_file, registered

_TEMPLATE = re.compile(r"\{[{%](.*?)[}%]\}", re.DOTALL)
_WORD = re.compile(r"(?<![\w.|])(?<!\| )[A-Za-z_]\w*")
_FOLDERS = {"include_vars": "vars", "include_tasks": "tasks"}


def setters(task: Task, variables: Variables) -> list[Task]:
    """Return the play's tasks before this one that may set a protective variable, or something that it is made of."""
    names = _names(variables)
    return [one for one in _before(task) if _sets(one, names) or _reads_unknown_file(one)]


def setters_that_differ_by_host(task: Task, variables: Variables) -> list[Task]:
    names = _names(variables)
    return [one for one in _before(task) if _sets(one, names) and not _is_the_same_everywhere(one)]


def setters_in_earlier_plays(task: Task, variables: Variables) -> list[Task]:
    """A task cannot see the other plays, so this loads the playbooks again."""
    files = filter(os.path.isfile, context.CLIARGS.get("args") or ())
    plays = [
        play for file in files for play in Playbook.load(file, task.get_variable_manager(), loader_of(task)).get_plays()
    ]
    here = max((place for place, play in enumerate(plays) if play.get_path() == play_of(task).get_path()), default=0)
    names = _names(variables)
    return [one for play in plays[:here] for one in tasks_of(play) if _counts(one) and _sets(one, names)]


def overwritten(task: Task) -> Iterator[Variables]:
    """Yield what the earlier tasks have certainly set. Ansible keeps only the last value of each variable."""
    for one in filter(_is_the_same_everywhere, _before(task)):
        if _action(one) == "set_fact":
            yield one.args
        elif _action(one) == "include_vars" and "name" not in one.args and (file := _named_file(one)):
            yield load_file(loader_of(one), file) or {}


def uses_facts(variables: Variables) -> bool:
    return not _names(variables).isdisjoint(("ansible_facts", "ansible_local"))


def _names(variables: Variables) -> set[str]:
    names = {PREFIX + key for key in PROTECTIVE}
    unread = list(names)
    while unread:
        new = set(_used_in(variables.get(unread.pop()))) - names - {"hostvars", "vars", "groups"}
        names |= new
        unread += new
    return names


def _used_in(value: object) -> Iterator[str]:
    return (word for expression in _TEMPLATE.findall(_as_text(value)) for word in _WORD.findall(expression))


def _before(task: Task) -> Iterator[Task]:
    around = {id_of(one) for one in lineage(task)}
    return filter(_counts, takewhile(lambda one: id_of(one) not in around, tasks_of(play_of(task))))


def _counts(task: Task) -> bool:
    return not uses_role(task) and "never" not in task.tags


def _action(task: Task) -> str:
    return str(task.action).rpartition(".")[2]


def _is_the_same_everywhere(task: Task) -> bool:
    return not (task.when or task.loop or task.register or _TEMPLATE.search(_as_text(task.args)))


def _sets(task: Task, names: set[str]) -> bool:
    if not names.isdisjoint(registered(task)):
        return True
    if _action(task) not in (*_FOLDERS, "set_fact", "include_role"):
        return False
    texts = [_as_text(task.args)]
    for file in _files(task):
        with suppress(AnsibleError):  # the task could not read it either
            texts.append(_as_text(load_file(loader_of(task), file)))
    return _assigns(" ".join(texts), names)


def _reads_unknown_file(task: Task) -> bool:
    return _action(task) == "include_vars" and not role_of(task) and not _named_file(task)


def _named_file(task: Task) -> str | None:
    with suppress(AnsibleError):
        file, folder = str(task.args.get("file") or task.args.get("_raw_params")), _FOLDERS.get(_action(task))
        return str(loader_of(task).path_dwim_relative_stack(task.get_search_path(), folder, file)) if folder else None
    return None


def _files(task: Task) -> list[str]:
    """Return the files that the task may read. If only the run can tell which, return all such files of its role."""
    if file := _named_file(task):
        return [file]
    folders = []
    if _action(task) == "include_role":
        with suppress(AnsibleError):
            where = {"variable_manager": task.get_variable_manager(), "loader": loader_of(task)}
            role = RoleInclude.load(role_name(task), play_of(task), collection_list=task.collections, **where)
            folders = [Path(role.get_role_path(), name) for name in _FOLDERS.values()]
    elif role_of(task) and _action(task) in _FOLDERS:
        folders = [role_folder(own_role(task)) / _FOLDERS[_action(task)]]
    return [str(file) for folder in folders for file in folder.rglob("*") if file.suffix in (".yml", ".yaml", ".json")]


def _as_text(value: object) -> str:
    # Do not use str(). It would decrypt a vaulted value.
    return json.dumps(value, default=lambda _other: None, skipkeys=True)


def _assigns(text: str, names: set[str]) -> bool:
    return not names.isdisjoint(re.findall(r'(\w+)(?:": |=)', text))
