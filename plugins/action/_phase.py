# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The action plugin for the internal tasks of the roles."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ansible.plugins.action import ActionBase

from ..module_utils._base.options import Settings
from ..module_utils._base.values import Json
from ..plugin_utils._command import show_plainly
from ..plugin_utils._hypervisors import ask
from ..plugin_utils._internals import RunningTask, Variables
from ..plugin_utils._leash import execute_on_leash
from ..plugin_utils._role import RoleTask
from ..plugin_utils._schedule import check_schedule


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Variables | None = None) -> Mapping[str, object]:
        super().run(tmp, task_vars)
        action = RunningTask(self)
        phase, variables = action.task.args["phase"], task_vars or {}
        if phase == "ask_hypervisor":
            return ask(action, variables)
        if phase == "commands":
            return show_plainly([] if action.task.no_log else json.loads(action.task.args["request"]))

        def execute(arguments: Settings, folder: str | None) -> Json:
            if phase in ("survey", "explain", "undo"):
                return execute_on_leash(action, variables, arguments, folder)
            return action.run_module(arguments, variables)

        task = RoleTask(action, variables, execute)
        try:
            result = check_schedule(action, variables, task) if phase == "schedule" else dict(getattr(task, phase)())
        finally:
            action.remove_temporary_folder()
        return {**result, "ansible_facts": task.facts} if task.facts else result
