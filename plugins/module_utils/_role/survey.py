"""The survey: one process that looks for every step's work. It changes nothing in the cloud or its databases."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple, TypedDict

from .._base.budget import BUDGET
from .._base.errors import CleanupError
from .._base.files import expanded, file_errors, write_atomically
from .._base.naming import named
from .._base.options import Options, Settings
from .._base.result import Result, attempt
from .._base.shapes import Setup, StepResult
from .._base.times import now
from .._db.deployment import Deployment
from .._db.errors import DatabaseError
from .._engine import handover
from .._engine.journal import no_room
from .._engine.output import not_checked_note
from .._engine.services import Services
from .._engine.sweep import Step
from .._nova.info import cell_info
from .._nova.policy import Policy
from .._report.plan import Plan, read_plan
from .._report.shapes import AppliedPlan
from .._steps import batches, erasure, sweeps
from .._steps.options import options_of
from .._steps.table import NO_STEP, PLACE, STEPS, SWEEPS
from . import narrowing, scratch
from .calls import Call, make_calls
from .gate import Gate
from .group import Group
from .looking import as_if_done, look_in_turn, options_to_look
from .merge import Choice, remarks
from .places import Places
from .unseen import Unseen
from .unseen import entries as unseen_entries

_SHOWN_FINDINGS = 5
_WORTH_A_NOTE = 1 << 20
_FOR_THE_MODULES = 0.2
"""Once there is work, a slow service may not use up this share of the time that is left."""


@dataclass(frozen=True)
class Survey:
    setup: Setup
    calls: list[Call] = field(default_factory=list)
    options: Settings = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    plan: AppliedPlan | None = None
    folder: str | None = None
    """The temporary folder for the findings. The report task removes it."""
    seconds: float = 0.0
    """How long the survey took, as measured by the controller."""
    barred: str | None = None
    """Why max_purge or a wrong clock forbids discarding and purging. The run then fails."""
    unseen: list[Unseen] = field(default_factory=list)
    seconds_on_limits: float = 0.0
    """The part of `seconds` spent on `barred` and `unseen`. It does not count against the sweeps' budget."""

    @classmethod
    def of(cls, values: Settings) -> Survey:
        calls, unseen = [Call.of(call) for call in values["calls"]], [Unseen(*entry) for entry in values["unseen"]]
        return cls(**{**values, "calls": calls, "unseen": unseen})

    @property
    def every_cell_read(self) -> bool:
        return "cells" in self.setup and not self.setup["unreadable"]


class SentPlan(TypedDict):
    """A plan that the controller has copied to the host."""

    copy: str
    origin: str
    in_fetch_dir: bool


class PlanFile(NamedTuple):
    path: Path
    origin: str | None
    """The plan's path on the controller, if `path` is a copy that exists only during the task."""

    @classmethod
    def of(cls, group: Group, sent: SentPlan | None) -> PlanFile | None:
        if "plan" not in group.leader.settings:
            return None
        own = expanded(group.leader.settings["plan"])
        use_sent = sent and (sent["in_fetch_dir"] or not os.path.lexists(own))
        return cls(Path(sent["copy"]), sent["origin"]) if sent and use_sent else cls(own, None)


def take(
    group: Group,
    plan_file: PlanFile | None,
    lists: str | None,
    deployment: Deployment,
    services: Services,
    progress: Path | None,
) -> Survey:
    """Take the survey. `lists` is the path of the file with the hypervisors' guest lists."""
    try:
        plan = read_plan(plan_file.path, deployment) if plan_file else None
        calls, options, choices, about_ages = make_calls(group, plan, now())
    except CleanupError as error:
        text = str(error).replace(str(plan_file.path), plan_file.origin) if plan_file and plan_file.origin else error
        raise CleanupError(f"{named('plan')}: {text}") from None
    if not (calls or about_ages):
        rule = (
            "A run with a plan has only the steps of its audit"
            if plan
            else "If several hosts have the same cells, only the steps of the first host run"
        )
        raise CleanupError(f"{NO_STEP} {rule}. Check your tags, and the variables that switch steps on and off.")
    calls, about_lists = narrowing.with_hypervisors(calls, lists, deployment)
    services.steps = {call.step for call in calls if not call.only_looks}
    subjects = next(iter(group.subjects), None), plan.options.get("subject") if plan else None
    calls, subject, about_subject = narrowing.to_subject(calls, *subjects, deployment, services)
    calls, held_projects, about_holds = narrowing.with_project_ids(calls, deployment, services)
    # Store ids, so that a run of this plan still excludes a project that was renamed or deleted after the audit.
    options = {
        **options,
        "subject": subject and str(subject),
        "exclude_projects": held_projects or options["exclude_projects"],
    }
    policy = reduce(Policy.joined, (Policy(**host.policy) for host in group.hosts), Policy.read(deployment.config))
    calls, about_policy = narrowing.with_policy(calls, policy)
    if not deployment.failures:
        services.start(name for call in calls for name in STEPS[call.step].lists)
    setup: Setup = {**cell_info(deployment, count=not subject).values, "policy": policy._asdict()}
    if options["erase"] and subject and not deployment.failures:
        setup["erasure"] = erasure.count(deployment, subject)
    folder = scratch.new_folder()
    try:
        calls = _with_files(calls, Places.of(group), deployment, folder)
        calls = _after_repairs(
            look_in_turn(calls, deployment, _Surveyor(deployment, services, folder, progress, group.check_mode).look)
        )
        calls = [_with_plan_in_a_file(call, deployment, folder) for call in calls]
        began = time.monotonic()
        with BUDGET.set_aside():
            removes = any(STEPS[call.step].by_cell or STEPS[call.step].purges for call in calls)
            unseen = unseen_entries(options["accepted"], deployment) if removes else []
            too_many = narrowing.over_the_limit(replace(as_if_done(calls, deployment), unseen=unseen), deployment)
        seconds = time.monotonic() - began
        if not options["erase"]:
            _note_project_names(calls, services, folder)
        setup["keystone_user"] = services.keystone_user()
        if plan_file and plan_file.origin:
            with file_errors("keep a copy of", plan_file.path):
                shutil.copyfile(plan_file.path, folder / scratch.SENT_PLAN)
    except BaseException:
        shutil.rmtree(folder)
        raise
    notes = [
        *about_ages,
        *about_policy,
        *about_subject,
        *about_holds,
        *about_lists,
        *(remarks(plan, choices, now()) if plan else ()),
        *deployment.unwritable,
        *(_about_the_journal(calls, Places.of(group).journal) if group.check_mode else ()),
    ]
    if too_many and (plan or group.audit):
        too_many += " A plan keeps the limit of its audit, so you then need a new audit."
    if too_many and group.audit:  # an audit counts everything, and notes what a run would refuse
        notes, too_many = [f"A run would fail. {too_many}", *notes], None
    applied = _applied(plan, plan_file, choices) if plan and plan_file else None
    barred = (deployment.wrong_clock if any(STEPS[call.step].purges for call in calls) else None) or too_many
    return Survey(
        setup, calls, options, notes, applied, str(folder), barred=barred, unseen=unseen, seconds_on_limits=seconds
    )


def _note_project_names(calls: list[Call], services: Services, folder: Path) -> None:
    """Save the project names for the report, which does not log in.

    They are saved if a step has findings or work, or has not looked yet.
    """
    chosen = [call for call in calls if not call.only_looks]
    found = any(call.work or (call.result or {}).get("counts", {}).get("found") for call in chosen)
    if found and any(STEPS[call.step].cloud for call in chosen):
        write_atomically(folder / scratch.PROJECT_NAMES, [json.dumps(services.project_names())], 0o600)


def _applied(plan: Plan, file: PlanFile, choices: list[Choice]) -> AppliedPlan:
    path = file.origin or file.path
    return {"path": str(path), "started": plan.started, "choices": [choice._asdict() for choice in choices]}


def _with_files(calls: list[Call], places: Places, deployment: Deployment, folder: Path) -> list[Call]:
    has = {call.step: {option.name for option in options_of(STEPS[call.step])} for call in calls}
    ledger = places.ledger(deployment) if any("ledger" in names for names in has.values()) else None

    def files(call: Call) -> Settings:
        paths = {"journal": places.journal, "ledger": ledger, "findings_file": folder / f"{call.step}.jsonl"}
        values = {**{name: path and str(path) for name, path in paths.items()}, "max_findings": _SHOWN_FINDINGS}
        return {name: value for name, value in values.items() if name in has[call.step]}

    return [replace(call, arguments={**call.arguments, **files(call)}) for call in calls]


def _survey_file(folder: Path, call: Call) -> Path:
    return folder / f"{call.step}.survey"


def _with_plan_in_a_file(call: Call, deployment: Deployment, folder: Path) -> Call:
    if not (ids := call.arguments.get("only")):
        return call
    handover.write_plan(path := _survey_file(folder, call), deployment, STEPS[call.step], ids)
    return replace(call, arguments={**call.arguments, "only": [], "survey": str(path)})


def _about_the_journal(calls: list[Call], path: Path | None) -> list[str]:
    size = sum((call.result or {}).get("journal_bytes", 0) for call in calls if not call.only_looks)
    with suppress(CleanupError):  # an audit writes no journal, so its user may have no access to that folder
        if path and (why := no_room(path, size)):
            return [f"A run would refuse a step. {why}"]
    return [f"A run will write about {size / 2**20:,.0f} MiB to its journal."] if size >= _WORTH_A_NOTE else []


def _after_repairs(calls: list[Call]) -> list[Call]:
    """Make later steps judge their findings again after a repair.

    Otherwise the report would ask the operator to fix a server that an earlier step has just repaired.
    """
    repairs = [PLACE[call.step] for call in calls if call.work and STEPS[call.step].request]

    def outdated(call: Call) -> bool:
        step = STEPS[call.step]
        return (
            step.after_repairs
            and not call.only_looks
            and "survey" in call.arguments
            and any(order < PLACE[step.name] for order in repairs)
        )

    return [replace(call, work=True) if outdated(call) else call for call in calls]


@dataclass
class _Surveyor:
    deployment: Deployment
    services: Services
    folder: Path
    progress: Path | None
    check_mode: bool
    found_work: bool = False

    def look(self, call: Call, gate: Gate) -> Call:
        step = STEPS[call.step]
        if not (
            gate.every_cell_read if call.only_looks else gate.allows(step) and not self._looks_afresh(step, gate.calls)
        ):
            return call
        options = options_to_look(call, gate, check_mode=self.check_mode, progress_file=self.progress)
        call = (self._by_cell if step.by_cell else self._sweep)(call, step, options)
        if call.work and not (step.by_cell or self.found_work):
            self.found_work = True
            BUDGET.give_up(_FOR_THE_MODULES)
        return call

    def _looks_afresh(self, step: Step, calls: Sequence[Call]) -> bool:
        """Return whether a purge must look for its own work, because an earlier step will archive more rows."""
        archives = any(call.work for call in calls if call.step in (batches.ARCHIVE.name, batches.TRIM.name))
        return step.purges and archives and not self.check_mode

    def _by_cell(self, call: Call, step: Step, options: Options) -> Call:
        if BUDGET.limited:  # this budget is for the sweeps, and this step's module has its own
            return call
        # After an error the module starts. It finishes the other cells, and reports the cell that failed.
        with suppress(DatabaseError):
            if idle := batches.result_if_idle(step, self.deployment.keeping_to(options["cells"]), options, call.ages):
                return replace(call, work=False, result=idle.returned(check_mode=self.check_mode))
        return call

    def _sweep(self, call: Call, step: Step, options: Options) -> Call:
        path, work, handed_over = _survey_file(self.folder, call), False, False

        def look() -> Result[StepResult]:
            nonlocal work, handed_over
            result, work, handed_over = sweeps.survey(SWEEPS[step.name], self.deployment, self.services, options, path)
            return result

        result = attempt(look)
        if result.problems and step.only_reports(call.arguments) and not step.part_of:
            why = result.problems[0]
            result = Result({"complete": False, "not_checked": why}, warnings=[not_checked_note(step.name, why)])
        arguments = {**call.arguments, "survey": str(path)} if handed_over else call.arguments
        return replace(call, arguments=arguments, work=work, result=result.returned(check_mode=self.check_mode))
