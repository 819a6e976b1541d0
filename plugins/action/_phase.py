# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action plugin for the internal tasks of the roles."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._command import show_plainly
from ..plugin_utils._hypervisors import ask
from ..plugin_utils._leash import execute_on_leash
from ..plugin_utils._role import RoleTask
from ..plugin_utils._schedule import check_schedule


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        phase, variables = self._task.args["phase"], task_vars or {}
        if phase == "ask_hypervisor":
            return ask(self, variables)
        if phase == "commands":
            return show_plainly([] if self._task.no_log else json.loads(self._task.args["request"]))

        def execute(arguments: dict[str, Any], folder: str | None) -> dict[str, Any]:
            if phase in ("survey", "explain", "undo"):
                return execute_on_leash(self, variables, arguments, folder)
            return dict(self._execute_module(module_args=arguments, task_vars=variables))

        task = RoleTask(self, variables, execute)
        try:
            result = check_schedule(self, variables, task) if phase == "schedule" else dict(getattr(task, phase)())
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        return {**result, "ansible_facts": task.facts} if task.facts else result
