"""Combines the variables from several places, so that whatever one of them asks to keep is kept."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._base.options import Option, Settings, lower_limit
from .._db.config import DEFAULT_PATHS
from .._db.options import CELLS
from .._engine.sweep import Step
from .._steps.ages import DISCARD
from .._steps.batches import PURGE_AGE
from .._steps.options import MAX_CHANGES, SCOPES, SWEEP, age_option, options_of
from .._steps.table import STEPS, VARIABLES

SWITCHES = tuple(name for name, step in STEPS.items() if step.by_cell or step.purges)
"""The steps that remove rows."""
HOLD_LISTS = ("exclude_instances", "exclude_projects", "accepted", "preserve_ports")
PROTECTIVE = (*(key for key, one in VARIABLES.items() if one.safer), MAX_CHANGES.key, *SWITCHES, "audit", "subject")
"""Every variable with which an operator can ask to keep something."""
_BY_CELL = [step for step in STEPS.values() if step.by_cell]
_OF_OWN_CELLS = {
    *(step.name for step in _BY_CELL),
    *(option.key for step in _BY_CELL for option in step.options if option not in SWEEP),
}
_COLLECTION = "stacktidy.cleanup."
_INSTEAD = {"only": "plan", "exclude_compute_nodes": "allocations", "accepted_instances": "accepted"}


def keeping_more(mine: Settings, theirs: Settings, *, same_cells: bool = True) -> Settings:
    """Return `mine`, with each of their values that keeps more. It never destroys more than `mine` alone would."""
    settings = dict(mine)
    for key, value in theirs.items():
        option = VARIABLES[key]
        if key in _OF_OWN_CELLS and not same_cells:
            continue
        if key in SWITCHES and not value:
            settings[key] = False
        elif option is MAX_CHANGES and lower_limit(value, mine.get(key, option.default)) == value:
            settings[key] = value
        elif option.safer and option.type == "list":
            settings[key] = option.safer(mine.get(key, value if option in SCOPES else []), value)
        elif option.safer and key in mine:
            settings[key] = option.safer(value, mine[key])
        # A default never overrides a plan, so with a plan their value is weighed against the plan's.
        elif option.safer and ("plan" in mine or option.safer(value, option.default) != option.default):
            settings[key] = value
    return settings


def steps_with_defaults(target: str) -> list[Step]:
    """Return the steps whose modules get the defaults that `module_defaults` has under this name."""

    def targets(step: Step) -> Iterator[str]:
        groups = {"nova": True, "sweep": not step.by_cell, "cloud": step.cloud}
        yield f"{_COLLECTION}{step.module}"
        yield from (f"group/{_COLLECTION}{group}" for group, belongs in groups.items() if belongs)

    return [step for step in STEPS.values() if step.module and target in targets(step)]


def variable_for(step: Step, name: str) -> Option | None:
    """Return the role's variable that means the same as this option of the step's module, if it can keep something."""
    if name == DISCARD[0]:
        return PURGE_AGE
    keys = (option.key for option in options_of(step) if option.name == name)
    return next((VARIABLES[key] for key in keys if key in PROTECTIVE and key != "subject"), None)


def unmet_defaults(step: Step, defaults: Settings, settings: Settings) -> Iterator[str]:
    """Yield a problem for each of a module's defaults that limits the module, and that the role cannot take over."""

    def as_set(value: Any) -> set[str]:
        return {str(one).strip().lower() for one in (value.split(",") if isinstance(value, str) else value)}

    age = age_option(step).key
    keys = {**_INSTEAD, "before": age, DISCARD[1]: PURGE_AGE.key}
    for key in (CELLS.key, "subject"):
        if defaults.get(key) and not (key in settings and as_set(settings[key]) <= as_set(defaults[key])):
            keys[key] = key
    if as_set(defaults.get("nova_config") or ()) - as_set(settings.get("nova_config", DEFAULT_PATHS)):
        keys["nova_config"] = "nova_config"  # those files may have a policy
    for name in (name for name in keys if defaults.get(name) is not None):
        yield (
            f"module_defaults give {name} to our modules, but the role does not use that value, so it could delete "
            f"more than you meant. Set {VARIABLES[keys[name]].variable}, or keep that default away from the role."
        )


READ_FROM_DEFAULTS = {
    *(option.name for key, option in VARIABLES.items() if key in PROTECTIVE),
    *_INSTEAD,
    *DISCARD,
    *("before", CELLS.key, "nova_config"),
}
