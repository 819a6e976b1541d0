"""The action of every module that can run long."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ._progress import execute_watched


class StepAction(ActionBase):
    """Runs the module as any other. In the role's own task, which has `_step`, the role gives all its options."""

    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments, variables = dict(self._task.args), task_vars or {}
        if self._task.async_val and not self._connection.has_native_async and "_step" not in arguments:
            return dict(self._execute_module(module_args=arguments, task_vars=variables, wrap_async=True))
        try:
            if "_step" not in arguments:
                return execute_watched(self, variables, arguments)
            from ._role import RoleTask  # noqa: PLC0415 - it loads every kind, which a direct call need not wait for

            return RoleTask(self, variables, partial(execute_watched, self, variables)).step(arguments["_step"])
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
