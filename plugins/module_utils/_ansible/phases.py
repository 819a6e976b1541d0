"""The role's own work on a host: saying which deployment it has, the survey, and the report."""

from __future__ import annotations

import json
from contextlib import closing
from dataclasses import asdict

from .._base.budget import BUDGET, OutOfTimeError
from .._base.errors import CleanupError
from .._base.options import Option, Options
from .._base.result import Result
from .._base.times import parse_budget
from .._db.deployment import DatabaseOptions, Deployment
from .._report.publish import mark_started
from .._report.report import AUDIT, RUN, Json
from .._run import libraries, outcome, survey
from .._run.hosts import Group
from .._run.options import CLOUD, DATABASE, PROGRESS_FILE, SWEEP_BUDGET
from .._run.places import Places
from .._run.steps import STEPS, VARIABLES, setting
from .._run.sweeps import services_for
from .database import database_options
from .module import enter_folder, run

PHASES = ("prepare", "survey", "report", "result", "finish", "schedule")


def run_phase() -> None:
    own = (Option("phase", "str", choices=PHASES, required=True), Option("request", "str"), PROGRESS_FILE)
    run((*own, *DATABASE, *CLOUD), _work)


def _work(options: Options) -> Result:
    request: Json = json.loads(options["request"])
    group = Group.of(request["group"])
    settings = group.leader.settings
    enter_folder((VARIABLES[key], value) for key, value in settings.items())
    if options["phase"] == "report":
        return Result({"answer": outcome.write_report(group, request["gathered"])._asdict()})
    places, surveys = Places.of(group), options["phase"] == "survey"
    names = libraries.needed(cloud=surveys and any(STEPS[name].cloud for name in group.leader.steps))
    if request["may_install"] and libraries.lacks(names):
        site = libraries.install(names, places.state_dir, setting(settings, "pip_arguments"))
        return Result({"python_path": str(site)})
    if not surveys:
        return _identify(database_options(options, None))
    if group.audit or not group.check_mode:
        mark_started(places.reports, AUDIT if group.audit else RUN)
    budget = SWEEP_BUDGET.variable
    BUDGET.limit(parse_budget(setting(settings, SWEEP_BUDGET.key), budget).total_seconds(), budget)
    try:
        with closing(Deployment(database_options(options, group.cells))) as deployment:
            services, progress = services_for(deployment, options), options.path(PROGRESS_FILE.name)
            return Result({"answer": asdict(survey.take(group, places, deployment, services, progress))})
    except OutOfTimeError as error:  # it has not even counted the cells, so there is nothing to report or to start
        raise CleanupError(str(error)) from None


def _identify(databases: DatabaseOptions) -> Result:
    address = databases.api_address()
    try:
        with closing(Deployment(databases)) as deployment:
            return Result({"answer": {"address": address, "identity": deployment.identity}})
    except CleanupError as error:
        return Result({"answer": {"address": address, "failure": str(error)}})
