"""The places in which Ansible finds variables. It shows a task only the one that wins, and a hold must not be lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible import context, release
from ansible.errors import AnsibleError
from ansible.parsing.splitter import parse_kv
from ansible.playbook.block import Block
from ansible.vars.plugins import get_vars_from_inventory_sources, get_vars_from_path

Layer = Mapping[str, Any]
ROLE = "nova_cleanup"
_NEEDS_TRUST = tuple(map(int, release.__version__.split(".")[:2])) >= (2, 19)


def load_file(loader: Any, path: str) -> Any:
    return loader.load_from_file(path, **({"trusted_as_template": True} if _NEEDS_TRUST else {}))


def extra_variables(loader: Any, text: str) -> Layer:
    """Return the variables of one -e argument."""
    if text.startswith("@"):
        return dict(load_file(loader, text[1:]))
    return dict(loader.load(text) if text.startswith("{") else parse_kv(text))


def from_files(task: Any, templar: Any) -> Iterator[Layer]:
    """Yield the variables of each -e argument, and of each of the play's vars_files."""
    loader, play = task._loader, task.get_play()
    yield from (extra_variables(loader, text) for text in context.CLIARGS.get("extra_vars") or () if text)
    for choices in play.get_vars_files():
        for name in choices if isinstance(choices, list) else [choices]:
            with suppress(AnsibleError):  # Ansible skips such a file too
                path = loader.path_dwim_relative_stack(play.get_search_path(), "vars", templar.template(name))
                found = load_file(loader, path) or {}
                yield from found if isinstance(found, list) else [found]
                break


def of_host(task: Any, name: str) -> Iterator[Layer]:
    """Yield the variables of a host and of each of its groups, and those that tasks have set for it."""
    manager, loader = task.get_variable_manager(), task._loader
    host, sources = manager._inventory.get_host(name), map(Path, manager._inventory._sources)
    bases = [Path(loader.get_basedir()), *(one if one.is_dir() else one.parent for one in sources if one.exists())]
    for one in (*host.get_groups(), host):
        yield one.vars
        yield get_vars_from_inventory_sources(loader, manager._inventory._sources, [one], "task")
        yield get_vars_from_path(loader, loader.get_basedir(), [one], "task")
        # Ansible merges the files of one host or group before we see them.
        for folder in (base / ("host_vars" if one is host else "group_vars") for base in bases):
            yield from (load_file(loader, file) or {} for file in loader.find_vars_files(str(folder), one.name))
    yield from (cache.get(name, {}) for cache in (manager._vars_cache, manager._nonpersistent_fact_cache))


def of_play(task: Any) -> Iterator[Layer]:
    """Yield the play's variables, and those of each use of the role in the play."""
    yield task.get_play().vars
    own = list(_of_use(task))
    yield from own
    for use in filter(uses_role, tasks_of(task.get_play())):
        theirs = list(_of_use(use))
        # Another use may be for another deployment, whose projects do not exist here.
        if not (_deployment(own) and _deployment(theirs)) or _deployment(own) == _deployment(theirs):
            yield from theirs


def _of_use(task: Any) -> Iterator[Layer]:
    yield from (one.vars for one in lineage(task))
    for role in task.get_dep_chain() or filter(None, [task._role]):
        yield from (role.get_default_vars(), role._role_vars, role.vars, role._role_params)


def _deployment(layers: Iterable[Layer]) -> dict[str, Any]:
    names = (f"{ROLE}_name", f"{ROLE}_region_name")
    return {name: layer[name] for layer in layers for name in names if name in layer}


def lineage(task: Any) -> Iterator[Any]:
    """Yield the task, and the blocks and includes around it."""
    while task:
        yield task
        task = task._parent


def uses_role(task: Any) -> bool:
    name = task._role._role_name if task._role else ""
    return ROLE in (name, str(getattr(task, "_role_name", "")).rpartition(".")[2])


def tasks_of(play: Any) -> list[Any]:
    """Return the play's tasks in order, without what its dynamic includes will add."""

    def inside(items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            yield from inside((*item.block, *item.rescue, *item.always)) if isinstance(item, Block) else [item]

    return list(inside(play.compile()))
