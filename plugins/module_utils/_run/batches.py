"""Defines the steps that work cell by cell (archive, history trim, shadow purge), and turns their options into jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._archive import scheduler
from .._archive.archive import archive_jobs, with_discard
from .._archive.job import Job, JobOptions
from .._archive.purge import purge_jobs
from .._archive.trim import Keep, trim_jobs
from .._base.errors import CleanupError
from .._base.naming import named
from .._base.options import MOST, Option, Options, between
from .._base.result import Result
from .._base.times import Cutoff
from .._base.values import parse_uuids
from .._db.deployment import Deployment
from .._db.throttle import Throttle, throttling
from .._engine.kind import Step
from .._evidence.history import EVIDENCE
from .._exclusions import read_exclusions
from .._hypervisors.witness import Hypervisors
from .._report import report
from .options import a_path, age

DISCARD = ("discard_older_than", "discard_before")
PURGE_AGE = age(
    "90d",
    "purge_older_than",
    "How long ago a row must have been deleted before it is removed permanently. This applies to the purges, and to "
    "the archive, which deletes rows of this age without copying them to the shadow tables.",
)
MAX_PURGE = Option(
    "max_purge",
    "int",
    -1,
    "The most servers whose rows one run may delete permanently, counted over the archive and the shadow purge. If "
    "there are more, no rows are deleted permanently and the run fails. V(-1) means no limit.",
    check=between(-1, MOST),
    safer=lambda one, other: max(one, other) if -1 in (one, other) else min(one, other),
)
EXPORT_DIR = Option(
    "export_dir",
    "path",
    role="A folder in which each server is recorded, as one line of JSON, before its rows are deleted permanently. "
    "The folder is on the host that deletes the rows. By default, no record is written.",
    check=a_path,
    safer=lambda one, other: other or one,
    never_blank=True,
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
            "How long ago a row must have been deleted before it is archived. The default is 30 days.",
        ),
        *(Option(name, "str") for name in DISCARD),
        Option("task_log", "bool", True, "Whether to archive the C(task_log) table too.", safer=min),
        MAX_PURGE,
        EXPORT_DIR,
    ),
)
TRIM = Step(
    report.TRIM,
    order=105,
    module="nova_history_trim",
    title="Archive old faults and actions of live servers",
    actions=(),
    cloud=False,
    options=(
        age(
            "365d",
            "history_older_than",
            "How old a fault or an action of a live server must be before the history trim archives it. The default "
            "is 365 days.",
        ),
        Option(
            "keep",
            "int",
            20,
            "How many of each server's newest actions the history trim always keeps, however old they are.",
            "history_keep",
            check=between(1, 1_000_000),
            safer=max,
        ),
    ),
    by_default=False,
)
# The purge runs last, because the shadow row of an instance may be the only proof that its mapping is an orphan.
PURGE = Step(
    report.PURGE,
    order=120,
    module="nova_shadow_purge",
    title="Purge the shadow tables",
    actions=(),
    cloud=False,
    options=(PURGE_AGE, MAX_PURGE, EXPORT_DIR),
    purges=True,
)


def run_step(step: Step, deployment: Deployment, options: Options) -> Result:
    with throttling(options, deployment.parameters) as throttle:
        jobs, warnings = _jobs(step, deployment, options, throttle)
        limit = options.values.get(MAX_PURGE.name, -1)
        if limit >= 0 and (why := too_many(sum(job.to_destroy() for job in jobs if not job.error), limit)):
            raise CleanupError(why)
        result = _finished(step, scheduler.run_jobs(jobs), options, warnings)
        return replace(result, warnings=[*result.warnings, *(throttle.preview() if options.check_mode else ())])


def result_if_idle(step: Step, deployment: Deployment, options: Options) -> Result | None:
    """Return the result that the step's module would give if it has no work, or else None. This changes nothing."""
    with throttling(options, deployment.parameters) as throttle:
        jobs, warnings = _jobs(step, deployment, options, throttle)
        result = scheduler.result_if_idle(jobs)
    return result and _finished(step, result, options, warnings)


def to_destroy(step: Step, deployment: Deployment, options: Options) -> dict[str, int]:
    """Return how many servers the step would delete permanently, by the UUID of each cell."""
    return {job.cell.uuid: job.to_destroy() for job in _jobs(step, deployment, options, Throttle((), 0, 0))[0]}


def too_many(count: int, limit: int) -> str | None:
    name = named(MAX_PURGE.name)
    if count <= limit:
        return None
    return (
        f"{report.counted(count, 'server')} would be deleted permanently, but {name} is {limit}. So no rows are "
        f"deleted permanently. Check that the age limits are right, then raise {name}."
    )


def without_discard(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in DISCARD}


def without_limit(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name != MAX_PURGE.name}


def _discard(options: Options) -> Cutoff | None:
    return options.cutoff(*DISCARD) if any(options[name] for name in DISCARD) else None


def _finished(step: Step, result: Result, options: Options, warnings: list[str]) -> Result:
    result = replace(result, warnings=[*warnings, *result.warnings])
    return with_discard(result, options.cutoff(), _discard(options)) if step is ARCHIVE else result


def _jobs(step: Step, deployment: Deployment, options: Options, throttle: Throttle) -> tuple[Sequence[Job], list[str]]:
    """Return the step's jobs, and the warnings about the servers that are held back."""
    subject = options["subject"] and parse_uuids([options["subject"]], named("subject"))[0]
    exclusions = read_exclusions(deployment, options)
    shared = JobOptions(
        cutoff=options.cutoff(),
        subject=subject,
        excluded=exclusions.reasons,
        exclude_compute_nodes=options.uuids("exclude_compute_nodes") or frozenset(),
        hold_down_hosts=options["hold_down_hosts"],
        hypervisors=Hypervisors.of(deployment, options),
        export_dir=options.path(EXPORT_DIR.name) if EXPORT_DIR in step.options else None,
        batch_size=options["batch_size"],
        workers=options["workers"],
        sleep=options["sleep"],
        throttle=throttle,
        progress_file=options.path("progress_file"),
        check_mode=options.check_mode,
    )
    if step is ARCHIVE:
        return archive_jobs(deployment, shared, _discard(options), options["task_log"]), exclusions.warnings
    if step is TRIM:
        return trim_jobs(deployment, shared, Keep(options["keep"], EVIDENCE)), exclusions.warnings
    return purge_jobs(deployment, shared), exclusions.warnings
