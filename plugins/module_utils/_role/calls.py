"""Decides which host calls which step's module, and with which options, before anything is known about the cloud."""

from __future__ import annotations

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from .._base.commands import as_arguments
from .._base.errors import CleanupError
from .._base.options import Options, Settings, union
from .._base.shapes import StepResult
from .._engine import accepted
from .._engine.subject import ERASE
from .._engine.sweep import Step
from .._hypervisors.options import HYPERVISORS
from .._report.plan import Plan
from .._steps.ages import MAIN, Age, Ages
from .._steps.batches import ARCHIVE, PURGE, PURGE_AGE
from .._steps.options import age_option, defaults_of, options_of
from .._steps.table import PLACE, STEPS, SWEEPS, chosen_steps, setting
from .group import Group, PlayHost
from .keeping import SWITCHES
from .merge import Choice, Merged, merge, plan_options

NEED_HISTORY = tuple(name for name, sweep in SWEEPS.items() if sweep.needs_history)
"""The sweeps that need the rows of deleted servers."""
NO_AGE = f"Nothing is purged until you set {PURGE_AGE.variable}, for example to 365d."
_SWITCHED_OFF = "switched_off"


@dataclass(frozen=True)
class Call:
    step: str
    host: str
    arguments: Settings
    """The module's options, without the ages, the connection options, and the holds that the purge gate adds."""
    ages: Ages
    work: bool = True
    result: StepResult | None = None
    """The survey's result. It is the step's final result if the step has no work."""
    only_looks: bool = False
    """For a sweep that the tags or the plan leave out. It fixes and reports nothing, but holds its servers."""

    @classmethod
    def of(cls, values: Settings) -> Call:
        return cls(**{**values, "ages": Ages(*(age and Age(*age) for age in values["ages"]))})

    def options(self, *, check_mode: bool, **more: object) -> Options:
        """Return the options that the step's module would see."""
        return Options(
            {**defaults_of(STEPS[self.step]), **self.arguments, **self.ages.as_options(), **more}, check_mode
        )


class Calls(NamedTuple):
    calls: list[Call]
    options: Settings
    choices: list[Choice]
    notes: list[str]


def make_calls(group: Group, plan: Plan | None, now: datetime) -> Calls:
    leader, takers = group.leader, group.takers
    settings = {host.name: group.settings_of(host) for host in (leader, *takers)}
    merged = {name: merge(plan, own, now) if plan else Merged(own, {}, {}, []) for name, own in settings.items()}
    _require_hypervisors(merged[leader.name].settings, settings[leader.name])

    def picked(step: Step, host: PlayHost) -> bool:
        own = merged[host.name].settings
        # Skip the steps that only report, because the plan already has their findings.
        planned = not plan or (step.name in plan.steps and not step.only_reports(own))
        on = step.name not in SWITCHES or own.get(step.name, True)
        return step.name in host.steps and planned and on and bool(step.module or group.hypervisors)

    def destroys(host: PlayHost) -> bool:
        own = settings[host.name]
        return picked(PURGE, host) and bool(plan or PURGE_AGE.key in own or own.get(ERASE.key))

    def chosen(step: Step, host: PlayHost) -> bool:
        needs_age = step is PURGE or (step is ARCHIVE and host.only_discards)
        return picked(step, host) and (destroys(host) or not needs_age)

    calls = [
        Call(
            step.name,
            host.name,
            _arguments(step, group, merged[host.name], now),
            _ages(step, host, merged[host.name], destroys=destroys(host)),
        )
        for step in STEPS.values()
        for host in (takers if step.by_cell else [leader])
        if chosen(step, host)
    ]
    own = merged[leader.name]
    waived = plan.options.get(_SWITCHED_OFF) or () if plan else ()
    on = [name for name in chosen_steps(NEED_HISTORY, leader.settings) if name not in waived or name in own.settings]
    called = {call.step for call in calls}
    for name in left_to_look(called, on, own.settings):
        step, unplanned = STEPS[name], own._replace(ages={}, only={name: []})
        arguments, ages = _arguments(step, group, unplanned, now), _ages(step, leader, unplanned, destroys=False)
        calls.append(Call(name, leader.name, arguments, ages, work=False, only_looks=True))
    choices = {repr(choice): choice for one in merged.values() for choice in one.choices}
    return Calls(
        sorted(calls, key=lambda call: PLACE[call.step]),
        {**plan_options(own.settings), _SWITCHED_OFF: [name for name in NEED_HISTORY if name not in on]},
        list(choices.values()),
        [NO_AGE] if any(picked(PURGE, host) and not destroys(host) for host in takers) else [],
    )


def left_to_look(called: Collection[str], switched_on: Collection[str], settings: Settings) -> list[str]:
    """Return the sweeps that are not called, but must look, because a called step could remove rows that they need."""
    waiting = [
        STEPS[name] for name in called if STEPS[name].purges or (name == ARCHIVE.name and settings.get("accepted"))
    ]
    last = max((PLACE[step.name] for step in waiting), default=0)
    return [name for name in NEED_HISTORY if name in switched_on and name not in called and PLACE[name] < last]


def _require_hypervisors(merged: Settings, given: Settings) -> None:
    """Fail if the plan names hypervisors that this run did not ask. They are asked before the plan is read."""
    wanted, asked = ({name.strip() for name in one.get(HYPERVISORS.key, ())} - {""} for one in (merged, given))
    if wanted - asked:
        raise CleanupError(
            "The plan's audit checked hypervisors that this run does not check, so this run could remove what a guest "
            f"still uses. Nothing was changed. Give the inventory, and run again with "
            f"{shlex.join(as_arguments(HYPERVISORS.variable, sorted(wanted)))}"
        )


def _ages(step: Step, host: PlayHost, merged: Merged, *, destroys: bool) -> Ages:
    """Work out what a step may touch and destroy. `destroys` says whether this host runs the shadow purge."""
    purge = merged.settings.get(PURGE_AGE.key)
    given = Ages(Age(setting(merged.settings, age_option(step).key)), Age(purge) if purge and step is ARCHIVE else None)
    main, discard = ages = merged.ages.get(step.name, given)
    if ERASE in step.options and merged.settings.get(ERASE.key):
        ages = ages if step.name in merged.ages else ages.erasing(discards=step is ARCHIVE)
    elif host.only_discards and main and discard:
        ages = Ages(main.at_least(discard), discard)
    return ages if destroys else ages.without_discard()


def arguments_from(settings: Settings, step: Step) -> Settings:
    """Return the options that the variables give to a step's module, without the ages."""
    arguments = {
        one.name: settings[one.key] for one in options_of(step) if one.key in settings and one.name not in MAIN
    }
    if step.request:  # always pass it, because the module's default differs from the role's
        arguments[step.request.option.name] = setting(settings, step.request.option.key)
    return arguments


def _arguments(step: Step, group: Group, merged: Merged, now: datetime) -> Settings:
    settings, arguments = merged.settings, dict(arguments_from(merged.settings, step))
    arguments["cells"] = settings.get("cells") if step.by_cell else group.cells
    # Hold the servers of accepted findings, even if the step that would find them does not run.
    entries = accepted.parse(settings.get("accepted", ()), accepted.ACCEPTED.variable)
    evidence = [uuid for entry in entries if not entry.expired(now.date()) for uuid in entry.servers]
    if evidence and step.by_cell:
        arguments["exclude_instances"] = union(arguments.get("exclude_instances", []), evidence)
    elif evidence and step.purges:
        arguments["accepted_instances"] = evidence
    if step.name in merged.only:
        arguments["only"] = merged.only[step.name]
    if group.audit and not step.by_cell:
        arguments["max_changes"] = -1  # an audit lists every finding, and notes what a run would refuse
    return arguments
