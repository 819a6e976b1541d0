"""The steps that go by cell, and the way from their options to the archiver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._archive import scheduler
from .._archive.archive import archive_jobs, with_discard
from .._archive.job import Job, JobOptions
from .._archive.purge import purge_jobs
from .._archive.trim import Keep, trim_jobs
from .._base.options import Option, Options, between
from .._base.result import Result
from .._base.times import Cutoff
from .._db.deployment import Deployment
from .._db.throttle import Throttle, throttling
from .._engine.kind import Step
from .._evidence.history import EVIDENCE
from .._report import report
from .options import age

DISCARD = ("discard_older_than", "discard_before")
PURGE_AGE = age(
    "90d", "purge_older_than", "How long ago a row must have been deleted to be purged, or discarded by the archive."
)
ARCHIVE = Step(
    report.ARCHIVE,
    order=100,
    module="nova_archive_deleted",
    title="Archive deleted rows",
    actions=(),
    cloud=False,
    options=(
        age(
            "30d",
            "archive_older_than",
            "How long ago a row must have been deleted to be archived. Unless set, 30 days.",
        ),
        *(Option(name, "str") for name in DISCARD),
        Option("task_log", "bool", True, "Also archive C(task_log).", safer=min),
    ),
)
TRIM = Step(
    report.TRIM,
    order=105,
    module="nova_history_trim",
    title="Archive live servers' old faults and actions",
    actions=(),
    cloud=False,
    options=(
        age("365d", "history_older_than", "How old a fault or an action must be to be trimmed. Unless set, 365 days."),
        Option(
            "keep",
            "int",
            20,
            "How many of its newest actions a server keeps, however old.",
            "history_keep",
            check=between(1, 1_000_000),
            safer=max,
        ),
    ),
    by_default=False,
)
# Last, because without its shadow row an instance's mapping could no longer be proven an orphan.
PURGE = Step(
    report.PURGE,
    order=120,
    module="nova_shadow_purge",
    title="Purge the shadow tables",
    actions=(),
    cloud=False,
    options=(PURGE_AGE,),
    purges=True,
)


def run_step(step: Step, deployment: Deployment, options: Options) -> Result:
    with throttling(options, deployment.parameters) as throttle:
        result = _finished(step, scheduler.run_jobs(_jobs(step, deployment, options, throttle)), options)
        return replace(result, warnings=[*result.warnings, *(throttle.preview() if options.check_mode else ())])


def result_if_idle(step: Step, deployment: Deployment, options: Options) -> Result | None:
    """What the step's module would return, if it has nothing to do. This only reads."""
    with throttling(options, deployment.parameters) as throttle:
        result = scheduler.result_if_idle(_jobs(step, deployment, options, throttle))
    return result and _finished(step, result, options)


def without_discard(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in DISCARD}


def _discard(options: Options) -> Cutoff | None:
    return options.cutoff(*DISCARD) if any(options[name] for name in DISCARD) else None


def _finished(step: Step, result: Result, options: Options) -> Result:
    return with_discard(result, options.cutoff(), _discard(options)) if step is ARCHIVE else result


def _jobs(step: Step, deployment: Deployment, options: Options, throttle: Throttle) -> Sequence[Job]:
    shared = JobOptions(
        cutoff=options.cutoff(),
        exclude_instances=options.uuids("exclude_instances") or frozenset(),
        exclude_compute_nodes=options.uuids("exclude_compute_nodes") or frozenset(),
        hold_down_hosts=options["hold_down_hosts"],
        batch_size=options["batch_size"],
        workers=options["workers"],
        sleep=options["sleep"],
        throttle=throttle,
        progress_file=options.path("progress_file"),
        check_mode=options.check_mode,
    )
    if step is ARCHIVE:
        return archive_jobs(deployment, shared, _discard(options), options["task_log"])
    if step is TRIM:
        return trim_jobs(deployment, shared, Keep(options["keep"], EVIDENCE))
    return purge_jobs(deployment, shared)
