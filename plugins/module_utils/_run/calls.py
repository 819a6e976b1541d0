"""Decides which host calls which step's module, and with which options, before anything is known about the cloud."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from .._base.errors import CleanupError
from .._base.options import union
from .._engine import accepted
from .._engine.kind import Step
from .._hypervisors.options import HYPERVISORS
from .._report.report import Json
from .batches import ARCHIVE, PURGE, PURGE_AGE, without_discard
from .hosts import Group, Host
from .merge import Choice, Merged, merge, plan_options
from .options import options_of
from .plan import Plan
from .steps import STEPS, Settings, setting


@dataclass(frozen=True)
class Call:
    step: str
    host: str
    arguments: dict[str, Any]
    """The module's options, without the connection options and without the changes that the purge gate makes."""
    work: bool = True
    result: Json | None = None
    """The survey's result. It is the step's final result if the step has no work."""


class Calls(NamedTuple):
    calls: list[Call]
    options: dict[str, Any]
    choices: list[Choice]


def make_calls(group: Group, plan: Plan | None, now: datetime) -> Calls:
    leader, takers = group.leader, group.takers
    settings = {host.name: group.settings_of(host) for host in (leader, *takers)}
    merged = {name: merge(plan, own, now) if plan else Merged(own, {}, []) for name, own in settings.items()}
    _require_hypervisors(merged[leader.name].settings, settings[leader.name])

    def chosen(step: Step, host: Host) -> bool:
        # Skip the steps that only report, because the plan already has their findings.
        planned = not plan or (step.name in plan.steps and not step.only_reports(merged[host.name].settings))
        return step.name in host.steps and planned and bool(step.module or group.hypervisors)

    calls = [
        Call(step.name, host.name, _arguments(step, group, merged[host.name], now, discards=chosen(PURGE, host)))
        for step in STEPS.values()
        for host in (takers if step.by_cell else [leader])
        if chosen(step, host)
    ]
    choices = {repr(choice): choice for one in merged.values() for choice in one.choices}
    return Calls(calls, plan_options(merged[leader.name].settings), list(choices.values()))


def _require_hypervisors(merged: Settings, given: Settings) -> None:
    """Fail if the plan names hypervisors that this run did not ask. They are asked before the plan is read."""
    wanted, asked = ({name.strip() for name in one.get(HYPERVISORS.key, ())} - {""} for one in (merged, given))
    if wanted - asked:
        raise CleanupError(
            "The plan's audit checked hypervisors that this run does not check, so this run could remove what a guest "
            f"still uses. Nothing was changed. Run again with -e {HYPERVISORS.variable}={','.join(sorted(wanted))}, "
            "and give the inventory."
        )


def _arguments(step: Step, group: Group, merged: Merged, now: datetime, *, discards: bool) -> dict[str, Any]:
    settings, planned = merged.settings, merged.arguments.get(step.name)
    arguments = {option.name: settings[option.key] for option in options_of(step) if option.key in settings}
    if step.request:  # always pass it, because the module's default differs from the role's
        arguments[step.request.name] = setting(settings, step.request.key)
    arguments["cells"] = settings.get("cells") if step.by_cell else group.cells
    # Hold the servers of accepted findings, even if the step that would find them does not run.
    entries = accepted.parse(settings.get("accepted", ()), accepted.ACCEPTED.variable)
    evidence = [uuid for entry in entries if not entry.expired(now.date()) for uuid in entry.servers]
    if evidence and step.by_cell:
        arguments["exclude_instances"] = union(arguments.get("exclude_instances", []), evidence)
    elif evidence and step.purges:
        arguments["accepted_instances"] = evidence
    if planned:
        arguments.pop("older_than", None)
        arguments.update(planned)
    elif step is ARCHIVE:
        arguments["discard_older_than"] = setting(settings, PURGE_AGE.key)
    if group.audit and not step.by_cell:
        arguments["max_changes"] = -1  # an audit lists every finding, and notes what a run would refuse
    return arguments if discards else without_discard(arguments)
