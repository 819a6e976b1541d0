"""Every use of Ansible's private attributes on the controller. Check this file first for a new ansible-core."""

from __future__ import annotations

import copy
import gc
import inspect
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MethodType
from typing import Any

from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.play import Play
from ansible.playbook.role import Role
from ansible.playbook.task import Task
from ansible.plugins.action import ActionBase

from ..module_utils._base.naming import DIRECT, ENVELOPE
from ..module_utils._base.values import Json
from ._releases import not_a_template

Variables = Mapping[str, Any]
"""Variables as Ansible has them. Nothing is known about their values."""
_RARE_COLLECTIONS = 100_000
"""By default, collecting garbage doubles the time that Ansible needs to pack our code. A worker ends with its task."""


class RunningTask:
    """A task while its action plugin runs, with the connection to its host."""

    def __init__(self, action: ActionBase) -> None:
        self._action = action
        self._connection = action._connection
        self.task: Task = action._task
        self.templar = action._templar
        self._told: dict[str, str] = {}
        self._under_mitogen = hasattr(self._connection, "get_chain")
        if self._under_mitogen:
            _run_modules_as_ansible_does(action)

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    @property
    def becomes(self) -> bool:
        return bool(self._connection.become)

    @property
    def address(self) -> str | None:
        address = self._action._play_context.remote_addr
        return str(address) if address else None

    @property
    def needs_async_wrapper(self) -> bool:
        return bool(self.task.async_val and not self._connection.has_native_async)

    def add_environment(self, environment: object) -> None:
        self.task.environment = [*(self.task.environment or ()), not_a_template(environment)]

    def tell_module(self, values: Mapping[str, str]) -> None:
        """Give our module these environment variables. They go with its options, and so also reach a container."""
        self._told.update(values)

    def run_module(
        self, arguments: Variables, variables: Variables, name: str | None = None, *, wrap_async: bool = False
    ) -> Json:
        """Run the task's own module, or the one of ours with this name."""
        gc.set_threshold(_RARE_COLLECTIONS)
        self.add_environment({DIRECT: "1"})

        def run(**more: object) -> Json:
            every = {**arguments, ENVELOPE: {"environment": self._told, **more}}
            return dict(self._action._execute_module(name, every, task_vars=variables, wrap_async=wrap_async))

        result = run()
        if paths := result.get("shared_paths"):  # the module is in a container, and asks what the host has there
            command = shlex.join(["stat", "--dereference", "--printf", r"%d:%i %n\n", "--", *paths])
            return run(on_host=self._action._low_level_execute_command(command)["stdout_lines"])
        return result

    def read_as_become_user(self, path: str, variables: Variables) -> Json:
        return dict(self._action._execute_module("ansible.legacy.slurp", {"src": path}, task_vars=variables))

    def run_command(self, command: str) -> str:
        """Return a shell command's output, which is empty after any failure. A module may be running meanwhile."""
        with suppress(Exception):  # Ansible's errors and Mitogen's share no base class
            if self._under_mitogen:  # its main process on the host is busy with the module
                helper = self._connection.get_chain(use_fork=True).context
                code, output = helper.call(subprocess.getstatusoutput, command)
                return "" if code else str(output)
            # Use a copy, because a connection stores the state of the command that it is running.
            code, text, _errors = copy.copy(self._connection).exec_command(command, sudoable=False)
            return "" if code else str(text.decode(errors="replace"))
        return ""

    def temporary(self, name: str) -> str:
        """Return a path in the task's temporary folder on the host."""
        return str(self._connection._shell.join_path(self._folder(), name))

    def writable_file(self, name: str) -> str:
        # The become user may enter the folder, but may not create files in it.
        return self.shared_file(name) if self._action._is_become_unprivileged() else self.temporary(name)

    def shared_file(self, name: str) -> str:
        """Create a file that both the login and the become user can use. No other user may enter its folder."""
        path = self.temporary(name)
        self._action._low_level_execute_command(f"umask 0 && touch {shlex.quote(path)}", sudoable=False)
        return path

    def copy_from_host(self, there: str, path: Path) -> None:
        """This does not use `become`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self._connection.fetch_file(there, str(path))

    def copy_to_host(self, path: Path, name: str) -> str:
        there = self.temporary(name)
        self._action._transfer_file(str(path), there)
        self._action._fixup_perms2([self._folder(), there], execute=True)
        return there

    def remove_temporary_folder(self) -> None:
        self._action._remove_tmp_path(self._connection._shell.tmpdir)

    def clean_up(self) -> None:
        self._action.cleanup()

    def _folder(self) -> str:
        return str(self._connection._shell.tmpdir or self._action._make_tmp_path())


def _run_modules_as_ansible_does(action: ActionBase) -> None:
    """Mitogen would run each module inside one lasting process, so keep only its connection.

    Our modules need a process each: they have a time budget, handle signals, and exit when the controller is gone.
    """
    for name in ("_execute_module", "_configure_module", "_is_pipelining_enabled"):
        setattr(action, name, MethodType(getattr(ActionBase, name), action))
    execute = action._low_level_execute_command
    known = inspect.signature(execute).parameters  # Mitogen lacks Ansible's options for Windows
    action._low_level_execute_command = lambda *given, **named: execute(
        *given, **{name: named[name] for name in named if name in known}
    )


def id_of(thing: Task | Role) -> str:
    return str(thing._uuid)


def loader_of(task: Task) -> DataLoader:
    return task._loader


def parent_of(task: Task) -> Task | None:
    return task._parent


def play_of(task: Task) -> Play:
    while not hasattr(task, "_play"):
        task = task._parent
    return task._play


def role_of(task: Task) -> Role | None:
    return task._role


def own_role(task: Task) -> Role:
    """Return the role of one of our own tasks."""
    return task._role


def role_name(thing: Task | Role | None) -> str:
    """Return the name of a role, or of the role that a task includes. It is empty for anything else."""
    return str(getattr(thing, "_role_name", ""))


def role_folder(role: Role) -> Path:
    return Path(role._role_path)


def role_variables(role: Role) -> tuple[Variables, ...]:
    return role.get_default_vars(), role._role_vars, role.vars, role._role_params


@contextmanager
def other_defaults(roles: Sequence[Role], value: object) -> Iterator[None]:
    """During the block, every default of these roles has this value."""
    before = [(role, role._default_vars) for role in roles]
    for role, defaults in before:
        role._default_vars = dict.fromkeys(defaults, value)
    try:
        yield
    finally:
        for role, defaults in before:
            role._default_vars = defaults


def variables_of(task: Task, host: str) -> Variables:
    """Return the variables that the task has on this host."""
    theirs = inventory_of(task).get_host(host)
    return dict(task.get_variable_manager().get_vars(play=play_of(task), host=theirs, task=task))


def inventory_of(task: Task) -> InventoryManager:
    return task.get_variable_manager()._inventory


def inventory_sources(task: Task) -> list[str]:
    return list(inventory_of(task)._sources)


def set_by_tasks(task: Task, host: str) -> list[Variables]:
    manager = task.get_variable_manager()
    return [cache.get(host, {}) for cache in (manager._vars_cache, manager._nonpersistent_fact_cache)]


def is_imported(play: Play) -> bool:
    return bool(play._included_path)
