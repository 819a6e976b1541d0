"""Checks the settings that the schedule role will store, and picks the play's variables to store with them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._base.naming import PREFIX
from ..module_utils._report.report import Json
from ..module_utils._run.schedule import budgets, reconcile, retention, without_prefix
from ..module_utils._run.variables import SCHEDULE, check_names
from ._role import local_folder
from ._variables import checked, set_by_user

_STATE, _LISTED = f"{PREFIX}{SCHEDULE}state", f"{PREFIX}{SCHEDULE}variables"


def check_schedule(action: Any, variables: Mapping[str, Any]) -> Json:
    """Check the timer's variables. The result has their names and not their values, which may be passwords."""
    own = [name.removeprefix(PREFIX) for name in action._task._role.get_default_vars()]
    present = action._templar.template(variables[_STATE]) == "present"
    # A mistake in the cleanup's variables must not prevent the removal of a timer.
    relevant = {name: value for name, value in variables.items() if present or str(name).startswith(PREFIX + SCHEDULE)}
    problems, notes = check_names(relevant, own)
    result: Json = {}
    if present:
        plain = action._templar.template(set_by_user(action._task, variables))
        listed = {str(name): value for name, value in dict(action._templar.template(variables[_LISTED])).items()}
        from_plain, from_listed, names = checked(plain), checked(listed), check_names(listed)
        problems += [*names.problems, *without_prefix(listed), *from_plain.problems, *from_listed.problems]
        changes, more = reconcile(from_plain.settings, from_listed.settings, local_folder(action))
        notes += [*names.notes, *more]
        stored = {**from_plain.settings, **from_listed.settings, **checked(changes).settings}
        minutes = int(action._templar.template(variables[f"{PREFIX}{SCHEDULE}budget_minutes"]))
        result = {"names": list(plain), "changes": changes, "budgets": budgets(minutes, stored)}
        result["retention"] = retention(stored)
    if problems:
        return {
            "failed": True,
            "msg": "The timer was not changed. Fix the listed problems, then run again.",
            "problems": problems,
        }
    return {**result, "warnings": notes}
