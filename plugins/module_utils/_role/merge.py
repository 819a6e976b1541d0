"""Merges a plan with the variables.

Where the two disagree, the value that deletes less wins. A default never overrides a plan.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.options import Option, Settings
from .._base.times import iso, parse_age, parse_date
from .._engine.sweep import Step
from .._report.plan import Plan
from .._steps.ages import Age, Ages
from .._steps.batches import ARCHIVE, PURGE
from .._steps.options import MAX_CHANGES, SCOPES, age_option
from .._steps.table import STEPS, VARIABLES, setting

# The ages are left out, because a plan stores each age as a date.
_IN_PLAN = [*(one for one in VARIABLES.values() if one.safer and one.name != "older_than"), MAX_CHANGES]
_TYPES: dict[str, type] = {"bool": bool, "int": int, "list": list, "str": str, "path": str}
_CLOCKS_DIFFER = timedelta(hours=1)
_STALE_AFTER = timedelta(days=7)


class Choice(NamedTuple):
    """Records which value was used when a variable disagreed with the plan."""

    variable: str
    given: object
    planned: object
    applied: str


class Merged(NamedTuple):
    settings: Settings
    ages: dict[str, Ages]
    """The cut-off dates of each step in the plan."""
    only: dict[str, list[str]]
    """The ids of the findings of each sweep in the plan."""
    choices: list[Choice]


def plan_options(settings: Settings) -> Settings:
    """Return the options that a report stores, so that it can be used as a plan."""
    lists = [one for one in _IN_PLAN if one.type == "list" and one not in SCOPES]
    return {one.key: settings.get(one.key, [] if one in lists else one.default) for one in _IN_PLAN}


def merge(plan: Plan, given: Settings, now: datetime) -> Merged:
    settings, choices = dict(given), []
    for option in _IN_PLAN:
        if plan.options.get(option.key) is None:
            continue
        settings[option.key] = planned = _planned_value(option, plan.options[option.key])
        if given.get(option.key, planned) != planned:
            # max_changes has no safer value. The plan's findings already limit the run, and the operator raises
            # max_changes to confirm them.
            mine = given[option.key]
            settings[option.key] = value = option.safer(planned, mine) if option.safer else mine
            applied = "the plan" if value == planned else "the variable" if value == mine else "both"
            choices.append(Choice(option.variable, mine, planned, applied))
    ages: dict[str, Ages] = {}
    only: dict[str, list[str]] = {}
    for step in (step for step in STEPS.values() if step.name in plan.steps):
        before, choice = _before(step, plan, given, now)
        ages[step.name] = Ages(Age(date=iso(before)))
        if not step.by_cell:
            only[step.name] = _milder(step, plan.steps[step.name]["only"], settings)
        if choice and choice.variable not in {one.variable for one in choices}:
            choices.append(choice)
    # The archive may discard only the rows that the purge would remove anyway.
    if {ARCHIVE.name, PURGE.name} <= ages.keys() and (discard := plan.steps[ARCHIVE.name]["discard_before"]):
        date = min(parse_date(discard, "discard_before"), _before(PURGE, plan, given, now)[0])
        ages[ARCHIVE.name] = Ages(ages[ARCHIVE.name].main, Age(date=iso(date)))
    return Merged(settings, ages, only, choices)


def remarks(plan: Plan, choices: Sequence[Choice], now: datetime) -> list[str]:
    notes = []
    if choices:
        said = dict.fromkeys(f"{choice.applied} for {choice.variable}" for choice in choices)
        notes.append(f"Your variables disagree with the plan. This run applied {', '.join(said)}.")
    if (age := now - parse_date(plan.started, "started")) > _STALE_AFTER:
        notes.append(
            f"The plan is {age.days} days old, so this run does not fix newer leftovers. Run a new audit to include "
            "them."
        )
    return notes


def _planned_value(option: Option, value: object) -> object:
    """Check the type of a plan's option. A plan may be edited by hand, and the text "false" must not count as true."""
    if option.type == "list" and isinstance(value, str):
        value = value.split(",")
    what = f"The plan's option {option.key}"
    if type(value) is not _TYPES[option.type] or (option.choices and value not in option.choices):
        raise CleanupError(f"{what} cannot be {json.dumps(value)}. Correct it in the plan, or run a new audit.")
    option.validate(value, what)
    return value


def _before(step: Step, plan: Plan, given: Settings, now: datetime) -> tuple[datetime, Choice | None]:
    option = age_option(step)
    planned = parse_date(plan.steps[step.name]["before"], "before")
    if option.key not in given:
        return planned, None
    age = parse_age(given[option.key], option.variable)
    if age and now - age < planned:
        return now - age, Choice(option.variable, given[option.key], iso(planned), "the variable")
    # The same age gives a later date now than it did at the audit. That does not count as a disagreement.
    shorter = parse_date(plan.started, "started") - age > planned + _CLOCKS_DIFFER
    return planned, Choice(option.variable, given[option.key], iso(planned), "the plan") if shorter else None


def _milder(step: Step, ids: list[str], settings: Settings) -> list[str]:
    """Return the ids with milder actions where an option is now off: a volume is then released and not deleted."""
    off = [option for option in step.options if option.milder and not setting(settings, option.key)]
    instead = {action: milder for option in off for action, milder in option.milder.items()}
    parts = (id_.partition(":") for id_ in ids)
    return [f"{instead.get(action, action)}:{rest}" for action, _colon, rest in parts] if instead else ids
