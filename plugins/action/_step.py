# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action plugin of every public module. meta/runtime.yml sends them here."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ansible.plugins.action import ActionBase

from ..plugin_utils._internals import RunningTask, Variables
from ..plugin_utils._leash import execute_on_leash


class ActionModule(ActionBase):
    """Runs the module in the normal way. In the role's own task, which has `_step`, the role sets all options."""

    def run(self, tmp: None = None, task_vars: Variables | None = None) -> Mapping[str, object]:
        self._supports_async = True
        super().run(tmp, task_vars)
        action, variables = RunningTask(self), task_vars or {}
        arguments = dict(action.task.args)
        if action.needs_async_wrapper and "_step" not in arguments:
            return action.run_module(arguments, variables, wrap_async=True)
        try:
            if "_step" not in arguments:
                return execute_on_leash(action, variables, arguments)
            from ..plugin_utils._role import RoleTask  # noqa: PLC0415 - slow, and a direct call does not need it

            return RoleTask(action, variables, partial(execute_on_leash, action, variables)).step(arguments["_step"])
        finally:
            action.remove_temporary_folder()
