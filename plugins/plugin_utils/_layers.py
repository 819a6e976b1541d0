"""The places in which Ansible finds variables. It shows a task only the one that wins, and a hold must not be lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ansible import context
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.template import Templar
from ansible.vars.plugins import get_vars_from_inventory_sources, get_vars_from_path

from ..module_utils._base.values import Json
from ._internals import (
    Variables,
    inventory_of,
    inventory_sources,
    loader_of,
    parent_of,
    play_of,
    role_name,
    role_of,
    role_variables,
    set_by_tasks,
)
from ._releases import evaluate, load_file

ROLE = "nova_cleanup"


def extra_variables(loader: DataLoader, text: str) -> Variables:
    """Return the variables of one -e argument."""
    if text.startswith("@"):
        return dict(load_file(loader, text[1:]))
    return dict(loader.load(text) if text.startswith("{") else parse_kv(text))


def from_files(task: Task, templar: Templar) -> Iterator[Variables]:
    """Yield the variables of each -e argument, and of each of the play's vars_files."""
    loader, play = loader_of(task), play_of(task)
    yield from (extra_variables(loader, text) for text in context.CLIARGS.get("extra_vars") or () if text)
    for choices in play.get_vars_files():
        for name in choices if isinstance(choices, list) else [choices]:
            with suppress(AnsibleError):  # Ansible skips such a file too
                path = loader.path_dwim_relative_stack(play.get_search_path(), "vars", evaluate(templar, name))
                found = load_file(loader, path) or {}
                yield from found if isinstance(found, list) else [found]
                break


def of_host(task: Task, name: str) -> Iterator[Variables]:
    """Yield the variables of a host and of each of its groups, and those that tasks have set for it."""
    loader = loader_of(task)
    host, sources = inventory_of(task).get_host(name), map(Path, inventory_sources(task))
    bases = [Path(loader.get_basedir()), *(one if one.is_dir() else one.parent for one in sources if one.exists())]
    for one in (*host.get_groups(), host):
        yield one.vars
        yield get_vars_from_inventory_sources(loader, inventory_sources(task), [one], "task")
        yield get_vars_from_path(loader, loader.get_basedir(), [one], "task")
        # Ansible merges the files of one host or group before we see them.
        for folder in (base / ("host_vars" if one is host else "group_vars") for base in bases):
            yield from (load_file(loader, file) or {} for file in loader.find_vars_files(str(folder), one.name))
    yield from set_by_tasks(task, name)


def of_play(task: Task) -> Iterator[Variables]:
    """Yield the play's variables, and those of each use of the role in the play."""
    yield play_of(task).vars
    own = list(_of_use(task))
    yield from own
    for use in filter(uses_role, tasks_of(play_of(task))):
        theirs = list(_of_use(use))
        # Another use may be for another deployment, whose projects do not exist here.
        if not (_deployment(own) and _deployment(theirs)) or _deployment(own) == _deployment(theirs):
            yield from theirs


def _of_use(task: Task) -> Iterator[Variables]:
    yield from (one.vars for one in lineage(task))
    for role in task.get_dep_chain() or filter(None, [role_of(task)]):
        yield from role_variables(role)


def _deployment(layers: Iterable[Variables]) -> Json:
    names = (f"{ROLE}_name", f"{ROLE}_region_name")
    return {name: layer[name] for layer in layers for name in names if name in layer}


def lineage(task: Task) -> Iterator[Task]:
    """Yield the task, and the blocks and includes around it."""
    while task:
        yield task
        task = parent_of(task)


def uses_role(task: Task) -> bool:
    return ROLE in (role_name(role_of(task)), role_name(task).rpartition(".")[2])


def tasks_of(play: Play) -> list[Task]:
    """Return the play's tasks in order, without what its dynamic includes will add."""

    def inside(items: Iterable[Task]) -> Iterator[Task]:
        for item in items:
            yield from inside((*item.block, *item.rescue, *item.always)) if isinstance(item, Block) else [item]

    return list(inside(play.compile()))
