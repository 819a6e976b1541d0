"""The role's internal work on a host: identify the deployment, take the survey, write the report, explain or undo."""

from __future__ import annotations

import json
import tempfile
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypedDict

from .._base.budget import BUDGET, OutOfTimeError
from .._base.errors import CleanupError
from .._base.options import Option, Options, Settings
from .._base.result import Result, Values
from .._base.times import parse_budget
from .._db.deployment import DatabaseOptions, Deployment
from .._db.options import DATABASE
from .._engine.identify import needs_login
from .._hypervisors.options import LISTS
from .._nova.exclusions import looks_like_id
from .._nova.policy import Policy
from .._report.names import AUDIT, RUN
from .._report.plan import has_subject
from .._report.publish import mark_started
from .._role import journals, libraries, narrowing, outcome, survey
from .._role.calls import left_to_look
from .._role.group import Group
from .._role.outcome import Gathered
from .._role.places import Places
from .._role.survey import SentPlan
from .._steps.options import CLOUD, PROGRESS_FILE, SWEEP_BUDGET
from .._steps.sweeps import services_for
from .._steps.table import STEPS, VARIABLES, chosen_steps, setting
from .database import database_options
from .module import enter_folder, run

PHASES = (
    "prepare",
    "survey",
    "report",
    "result",
    "finish",
    "schedule",
    "explain",
    "undo",
    "commands",
    "list_hypervisors",
    "ask_hypervisor",
)


class PhaseRequest(TypedDict, total=False):
    """What the controller sends. Each phase has only some of the keys."""

    group: Settings
    may_install: bool
    sent_plan: SentPlan | None
    hypervisor_lists: str | None
    gathered: Gathered
    command: str


def run_phase() -> None:
    own = (Option("phase", "str", choices=PHASES, required=True), Option("request", "str"), PROGRESS_FILE)
    run((*own, *DATABASE, *CLOUD), _work, written=_written)


def _written(options: Options) -> dict[str, Path]:
    places = Places.of(Group.of(json.loads(options["request"])["group"]))
    return {**places.written, "the findings, between the tasks": Path(tempfile.gettempdir())}


def _work(options: Options) -> Result[Values]:
    request: PhaseRequest = json.loads(options["request"])
    group = Group.of(request["group"])
    settings = group.leader.settings
    enter_folder((VARIABLES[key], value) for key, value in settings.items() if key != "fetch_dir")
    if options["phase"] == "report":
        return Result({"answer": outcome.write_report(group, request["gathered"])._asdict()})
    places, phase = Places.of(group), options["phase"]
    names = libraries.needed(cloud=phase in ("survey", "explain", "schedule") and _logs_in(group))
    if request["may_install"] and libraries.lacks(names):
        site = libraries.install(names, places.state_dir, setting(settings, "pip_arguments"))
        return Result({"python_path": str(site)})
    if phase == "prepare":
        return _identify(database_options(options, None))
    work = {"survey": _survey, "explain": _explain, "undo": _undo, "schedule": _project_ids}[phase]
    return Result({"answer": work(group, places, options, request)})


def _logs_in(group: Group) -> bool:
    steps, settings = group.leader.steps, group.settings_of(group.leader)
    looking = left_to_look(steps, chosen_steps(STEPS, settings), settings)
    by_name = not all(map(looks_like_id, settings.get("exclude_projects", ())))
    return by_name or any(map(needs_login, group.subjects)) or any(STEPS[name].cloud for name in (*steps, *looking))


def _project_ids(_group: Group, places: Places, options: Options, _request: PhaseRequest) -> Values:
    with closing(Deployment(database_options(options, None))) as deployment:
        return narrowing.project_ids(places.settings["exclude_projects"], deployment, services_for(deployment, options))


def _explain(group: Group, places: Places, options: Options, request: PhaseRequest) -> Values:
    from .._explain.explain import Ticket, explain  # noqa: PLC0415 - slow, and a run does not need it

    with closing(Deployment(database_options(options, None))) as deployment:
        settings, services = dict(group.settings_of(group.leader)), services_for(deployment, options)
        projects = settings.get("exclude_projects", [])
        # A run fails on a project name that it cannot look up, but explain can continue without it.
        with suppress(CleanupError):
            projects = [id_ for ids in narrowing.project_ids(projects, deployment, services).values() for id_ in ids]
        ledger = places.ledger(deployment)
        settings.update(subject=group.subjects[0], exclude_projects=projects, ledger=ledger and str(ledger))
        settings[LISTS.key] = request["hypervisor_lists"]
        return explain(Ticket(deployment, services, settings, request["command"])).values


def _undo(group: Group, places: Places, options: Options, request: PhaseRequest) -> Values:
    if "undo_journal" not in places.settings:
        return journals.listing(places, request["command"])
    with closing(Deployment(database_options(options, group.cells))) as deployment:
        return journals.undo(places, deployment, request["command"], check_mode=group.check_mode)


def _survey(group: Group, places: Places, options: Options, request: PhaseRequest) -> Values:
    settings, plan = group.leader.settings, survey.PlanFile.of(group, request.get("sent_plan"))
    if group.audit or not group.check_mode:
        ticket = group.subjects or has_subject(plan.path if plan else None)
        mark_started(places.reports, None if ticket else AUDIT if group.audit else RUN)
    budget = SWEEP_BUDGET.variable
    BUDGET.limit(parse_budget(setting(settings, SWEEP_BUDGET.key), budget).total_seconds(), budget)
    try:
        with closing(Deployment(database_options(options, group.cells))) as deployment:
            services, progress = services_for(deployment, options), options.path(PROGRESS_FILE.name)
            return asdict(survey.take(group, plan, request["hypervisor_lists"], deployment, services, progress))
    except OutOfTimeError as error:
        # The survey has not even counted the cells, so there is nothing to report and no step to start.
        raise CleanupError(str(error)) from None


def _identify(databases: DatabaseOptions) -> Result[Values]:
    answer: dict[str, object] = {"address": databases.api_address()}
    try:
        config = databases.read_config()
        try:
            answer["policy"] = Policy.read(config)._asdict()
        except CleanupError as error:
            answer["problems"] = [str(error)]
        with closing(Deployment(databases)) as deployment:
            return Result({"answer": {**answer, "identity": deployment.identity}})
    except CleanupError as error:
        return Result({"answer": {**answer, "failure": str(error)}})
