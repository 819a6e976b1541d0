"""Checks the role's variables and tags before anything is changed."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..module_utils._base.errors import CleanupError
from ..module_utils._base.naming import PREFIX
from ..module_utils._base.options import Option, Settings
from ..module_utils._steps.table import STEPS, VARIABLES
from ._internals import Variables
from ._typos import meant_variable, nearest

TAGS = tuple(dict.fromkeys(tag for step in STEPS.values() for tag in step.tags))
SCHEDULE = "schedule_"
_OF_PLAYBOOKS = ("hosts",)
_OUR_RESULTS = ("result", "deployments", "explanation", "undone")


class Checked(NamedTuple):
    settings: Settings
    """The valid settings only."""
    problems: list[str]


class Names(NamedTuple):
    problems: list[str]
    notes: list[str]


def check_values(values: Settings) -> Checked:
    """Check each value against its option. `values` are already converted to their types."""
    settings, problems = {}, []
    for key, given in values.items():
        option = VARIABLES[key]
        value = _left_empty(option) if given is None else given
        try:
            if value is not None:
                option.validate(value, option.variable)
                settings[key] = value
        except CleanupError as error:
            problems.append(str(error))
    return Checked(settings, problems)


def _left_empty(option: Option) -> object:
    """Return the value of a variable that was left empty.

    An empty switch is off, unless on is its safer default. An empty age or path must not fall back to its default, and
    an empty plan must not mean a run without a plan.
    """
    if option.type == "bool" and option.default is not None:
        return option.safer(False, option.default) if option.safer else False
    return "" if option.never_blank or option.type == "path" or (option.type == "str" and option.check) else None


def check_names(variables: Variables, schedule_keys: Collection[str] = ()) -> Names:
    """Report names that look like typos of our variables. `variables` are all of the play's, not yet templated."""
    keys = [*VARIABLES, *_OF_PLAYBOOKS, *schedule_keys]
    real = {PREFIX + key for key in (*keys, *_OUR_RESULTS)}
    names = {name for name in variables if isinstance(name, str)}
    # Do not use str(). It would decrypt a vaulted value, and the run may not have the vault password.
    texts = (
        json.dumps(variables[name], default=lambda _other: None, skipkeys=True)
        for name in names
        if name.startswith(PREFIX)
    )
    templates = " ".join(text for text in texts if "{{" in text)
    problems, unknown = [], []
    for name in sorted(names - real):
        if name.startswith("_") or (name.startswith(PREFIX + SCHEDULE) and not schedule_keys):
            continue
        meant = meant_variable(name, keys)
        if meant and re.search(rf"\b{re.escape(name)}\b", templates):
            continue  # it is the user's own variable, because one of our variables uses it in a template
        if meant:
            problems.append(
                f"{name} is not a variable of this role. Did you mean {meant}? The role stops, because a mistyped "
                "setting could make it delete too much. If the variable is your own, rename it."
            )
        elif name.startswith(PREFIX):
            unknown.append(name)
    note = f"The role does not know these variables, and ignored them: {', '.join(unknown)}."
    return Names(problems, [note] if unknown else [])


def check_tags(tags: Iterable[str]) -> list[str]:
    """Report mistyped tags in our own playbooks. `--skip-tags purg` skips nothing, so the purge would still run."""
    near = {tag: nearest(tag, TAGS) for tag in sorted(tags) if tag not in TAGS}
    return [f"There is no tag {tag}. Did you mean {meant}?" for tag, meant in near.items() if meant]
