"""Reading the role's variables and tags from Ansible."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.playbook.task import Task

from ..module_utils._base.errors import CleanupError
from ..module_utils._base.options import Settings
from ..module_utils._role.group import Looks, looks_of
from ..module_utils._steps.table import VARIABLES
from ._checks import Checked, check_values
from ._internals import Variables, is_imported, loader_of, own_role, parent_of, role_name, role_of

_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"


def set_by_user(task: Task, variables: Variables) -> Settings:
    """Return the cleanup's variables, not yet templated, except those that still have the role's default."""
    roles = [own_role(task), *task.get_play().get_roles()]
    defaults = [role.get_default_vars() for role in roles if role_name(role) == "nova_cleanup"]
    names = (option.variable for option in VARIABLES.values() if option.variable in variables)
    # Compare by identity and not by value, because a user may set a variable to the same value as its default.
    return {
        name: variables[name]
        for name in names
        if not any(name in one and one[name] is variables[name] for one in defaults)
    }


def checked(values: Settings) -> Checked:
    """Convert and check the variables. `values` are already templated, and have their full names as keys."""
    typed, problems = {}, []
    for key, option in VARIABLES.items():
        if option.variable not in values:
            continue
        try:
            option.require_text(values[option.variable], option.variable)
        except CleanupError as error:
            problems.append(str(error))
            continue
        # Treat a path as text here, because it must be expanded on its own host.
        spec = {name: "str" if value == "path" else value for name, value in option.spec().items()}
        spec = {name: value for name, value in spec.items() if name in ("type", "elements", "choices")}
        result = ArgumentSpecValidator({option.variable: spec}).validate({option.variable: values[option.variable]})
        if result.error_messages:
            wanted = " or ".join(option.choices) or f"a value of type {option.type}"
            problems.append(f"{option.variable}: this value is not valid. Give {wanted}.")
        else:
            value = result.validated_parameters[option.variable]
            # YAML turns 2025-01-31 into a date object, which the tasks cannot pass on as JSON.
            typed[key] = (
                json.loads(json.dumps(value, default=str, skipkeys=True)) if option.elements == "dict" else value
            )
    settings, more = check_values(typed)
    return Checked(settings, [*problems, *more])


def looks(host: str, variables: Variables) -> Looks:
    """Return what a host's variables say about its deployment.

    This uses the inventory and the extra variables, because Ansible shows nothing else of another host.
    """
    theirs, values = variables["hostvars"][host], {}
    for name in (VARIABLES[key].variable for key in ("name", "region_name", "cloud", "nova_config")):
        with suppress(AnsibleError, KeyError):  # the value may use a play variable, which is not visible here
            values[name] = json.loads(json.dumps(theirs[name], default=str))
    return looks_of(checked(values).settings)


def picked_by_tags(tags: list[str], task: Task, variables: Variables) -> bool:
    """Return whether Ansible would run a task with these tags next to `task`, with the caller's tags inherited."""
    probe = Task(block=parent_of(task), role=role_of(task))
    probe.set_loader(loader_of(task))
    probe.tags = tags
    return bool(probe.evaluate_tags(variables["ansible_run_tags"], variables["ansible_skip_tags"], variables))


def in_own_playbook(task: Task) -> bool:
    """Return whether one of our playbooks was run directly. If another playbook imports it, tags may be the user's."""
    play = task.get_play()
    return not is_imported(play) and Path(play.get_path().rpartition(":")[0]).resolve().parent == _PLAYBOOKS
