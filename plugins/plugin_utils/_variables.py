"""Reading the role's variables and tags from Ansible."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.playbook.task import Task
from ansible.utils.display import Display

from ..module_utils._base.errors import CleanupError
from ..module_utils._base.options import Settings
from ..module_utils._role.group import Looks, looks_of
from ..module_utils._steps.table import NO_STEP, VARIABLES
from ._checks import Checked, check_values
from ._internals import (
    RunningTask,
    Variables,
    is_imported,
    loader_of,
    other_defaults,
    own_role,
    parent_of,
    play_of,
    role_name,
    role_of,
    variables_of,
)
from ._layers import ROLE, lineage
from ._releases import evaluate

_DEFAULT = "\0the default"
_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"


def set_by_user(task: Task, variables: Variables) -> Settings:
    """Return the cleanup's variables, not yet templated, except those that still have the role's default."""
    play = play_of(task)
    roles = [own_role(task), *(one for role in play.get_roles() for one in (role, *role.get_all_dependencies()))]
    # A user may give a variable its default value, and Python has only one `True`. So look again with other defaults.
    with other_defaults([role for role in roles if role_name(role) == ROLE], _DEFAULT):
        marked = variables_of(task, variables["inventory_hostname"])
    names = (option.variable for option in VARIABLES.values() if option.variable in variables)
    return {name: variables[name] for name in names if not _is_default(marked.get(name))}


def _is_default(value: object) -> bool:
    return isinstance(value, str) and value == _DEFAULT  # a comparison would decrypt a vaulted value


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


def of_other_host(action: RunningTask, variables: Variables, host: str, names: Iterable[str]) -> Settings:
    """Return these variables of another host, from the inventory and the extra variables. Ansible shows no others."""
    theirs = variables["hostvars"].raw_get(host)
    templar = action.templar.copy_with_new_env(available_variables=theirs)
    return dict(evaluate(templar, {name: theirs[name] for name in names if name in theirs}))


def looks(action: RunningTask, variables: Variables, host: str) -> Looks:
    """Return what a host's variables say about its deployment."""
    values: dict[str, object] = {}
    for name in (VARIABLES[key].variable for key in ("name", "region_name", "cloud", "nova_config")):
        with suppress(AnsibleError):  # the value may use a play variable, which is not visible here
            values.update(json.loads(json.dumps(of_other_host(action, variables, host, [name]), default=str)))
    return looks_of(checked(values).settings)


def picked_by_tags(tags: list[str], task: Task, variables: Variables) -> bool:
    """Return whether Ansible would run a task with these tags next to `task`, with the caller's tags inherited."""
    probe = Task(block=parent_of(task), role=role_of(task))
    probe.set_loader(loader_of(task))
    probe.tags = tags
    return bool(probe.evaluate_tags(variables["ansible_run_tags"], variables["ansible_skip_tags"], variables))


def warn_about_apply(task: Task, variables: Variables) -> None:
    """A tag on include_role picks the include, and no task inside it."""
    includes = (one for one in lineage(task) if role_name(one) and not getattr(one, "statically_loaded", False))
    if tags := sorted({tag for one in includes for tag in one.tags if tag in variables["ansible_run_tags"]}):
        Display().warning(
            f"{NO_STEP} A tag on include_role does not reach the role's steps. Add apply: {{tags: [{tags[0]}]}} to "
            "include_role, or use import_role."
        )


def in_own_playbook(task: Task) -> bool:
    """Return whether one of our playbooks was run directly. If another playbook imports it, tags may be the user's."""
    play = play_of(task)
    return not is_imported(play) and Path(play.get_path().rpartition(":")[0]).resolve().parent == _PLAYBOOKS
