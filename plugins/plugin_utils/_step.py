"""The action plugin of every module that can run for a long time."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ._leash import execute_on_leash


class StepAction(ActionBase):
    """Runs the module in the normal way. In the role's own task, which has `_step`, the role sets all options."""

    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments, variables = dict(self._task.args), task_vars or {}
        if self._task.async_val and not self._connection.has_native_async and "_step" not in arguments:
            return dict(self._execute_module(module_args=arguments, task_vars=variables, wrap_async=True))
        try:
            if "_step" not in arguments:
                return execute_on_leash(self, variables, arguments)
            from ._role import RoleTask  # noqa: PLC0415 - slow, and a direct call does not need it

            return RoleTask(self, variables, partial(execute_on_leash, self, variables)).step(arguments["_step"])
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
