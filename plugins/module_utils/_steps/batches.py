"""Defines the steps that work cell by cell (archive, history trim, shadow purge), and turns their options into jobs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._archive import scheduler
from .._archive.archive import archive_jobs, with_discard
from .._archive.job import Job, JobOptions
from .._archive.purge import purge_jobs
from .._archive.purged import PurgedList
from .._archive.trim import Keep, trim_jobs
from .._base.errors import CleanupError
from .._base.naming import in_role, named
from .._base.options import MOST, Option, Options, Settings, between, lower_limit
from .._base.result import Result, counted
from .._base.shapes import StepResult
from .._db.deployment import Deployment
from .._db.throttle import Throttle, throttling
from .._engine.identify import owner_of_rows
from .._engine.subject import ERASE
from .._engine.sweep import Step
from .._hypervisors.witness import Hypervisors
from .._nova.exclusions import read_exclusions, servers_of
from .._nova.history import EVIDENCE
from .._nova.policy import ARCHIVE_AGE, Policy, PolicyChange, with_changes
from .._report import names
from . import erasure
from .ages import DISCARD, Ages
from .options import FINDINGS_FILE, a_path, age, defaults_of

PURGE_AGE = age(
    None,
    "purge_older_than",
    "How long ago a row must have been deleted before it is removed permanently, such as V(365d). The shadow purge "
    "deletes such rows, and the archive deletes them without copying them to the shadow tables. If you give no age, "
    "neither happens.",
)
MAX_PURGE = Option(
    "max_purge",
    "int",
    -1,
    "The most servers whose rows one run may delete permanently, counted over the archive and the shadow purge. If "
    "there are more, no rows are deleted permanently and the run fails. V(-1) means no limit.",
    check=between(-1, MOST),
    safer=lower_limit,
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
_DESTROYING = (MAX_PURGE, EXPORT_DIR, ERASE, FINDINGS_FILE)
ARCHIVE = Step(
    names.ARCHIVE,
    module="nova_archive_deleted",
    title="Archive deleted rows",
    actions=(),
    kinds=(),
    cloud=False,
    options=(
        age(
            "62d",
            ARCHIVE_AGE,
            "How long ago a row must have been deleted before it is archived. The default is 62 days, which keeps "
            "the last full month in Nova's usage report.",
        ),
        *(Option(name, "str") for name in DISCARD),
        Option("task_log", "bool", True, "Whether to archive the C(task_log) table too.", safer=min),
        *_DESTROYING,
    ),
)
TRIM = Step(
    names.TRIM,
    module="nova_history_trim",
    title="Archive old faults and actions of live servers",
    actions=(),
    kinds=(),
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
PURGE = Step(
    names.PURGE,
    module="nova_shadow_purge",
    title="Purge the shadow tables",
    actions=(),
    kinds=(),
    cloud=False,
    options=(PURGE_AGE, *_DESTROYING),
    purges=True,
)


_POLICY_AGES = {ARCHIVE.name: ARCHIVE_AGE, PURGE.name: PURGE_AGE.key}


def obeying(step: Step, policy: Policy, values: Settings, ages: Ages) -> tuple[Settings, Ages, list[PolicyChange]]:
    """Return a step's options and ages as the policy allows them, and what the policy has changed."""
    of_ages: list[PolicyChange] = []
    if step.name in _POLICY_AGES and not values.get(ERASE.name):
        ages, of_ages = ages.obeying(policy, _POLICY_AGES[step.name])
    changes = list(policy.changes({**defaults_of(step), **values}))
    return with_changes(values, changes), ages, [*of_ages, *changes]


def run_step(step: Step, deployment: Deployment, given: Options) -> Result[StepResult]:
    ages = Ages.of(given.values)
    if given.values.get(ERASE.name) and not in_role():  # the role's ages have passed its purge gate
        ages = ages.erasing(discards=step is ARCHIVE)
    values, ages, changes = obeying(step, Policy.read(deployment.config), given.values, ages)
    options = Options(values, given.check_mode)
    if step is PURGE or ages.discard:
        deployment.require_right_clock()
    with throttling(options, deployment.parameters, deployment.timeout) as throttle:
        path = options.path(FINDINGS_FILE.name) if FINDINGS_FILE in step.options else None
        purged = PurgedList(path, nameless=options[ERASE.name]) if path else None
        jobs, warnings = _jobs(step, deployment, options, ages, throttle, purged)
        # For a preview of the role, the survey has already said whether a run would keep to the limit.
        limit = -1 if in_role() and options.check_mode else options.values.get(MAX_PURGE.name, -1)
        if limit >= 0 and (why := too_many(sum(job.to_destroy() for job in jobs if not job.error), limit)):
            raise CleanupError(why)
        result = _finished(step, scheduler.run_jobs(jobs), ages, warnings)
        pauses = throttle.preview() if options.check_mode else ()
    changed = [{"option": one.option, "given": one.given, "applied": one.applied} for one in changes]
    notes = [*(one.note() for one in changes), *result.warnings, *pauses]
    return replace(result, values={**result.values, "policy_changes": changed}, warnings=notes)


def result_if_idle(step: Step, deployment: Deployment, options: Options, ages: Ages) -> Result[StepResult] | None:
    """Return the result that the step's module would give if it has no work, or else None. This changes nothing."""
    with throttling(options, deployment.parameters, deployment.timeout) as throttle:
        jobs, warnings = _jobs(step, deployment, options, ages, throttle)
        result = scheduler.result_if_idle(jobs)
    return result and _finished(step, result, ages, warnings)


def to_destroy(step: Step, deployment: Deployment, options: Options, ages: Ages) -> dict[str, int]:
    """Return how many servers the step would delete permanently, by the UUID of each cell."""
    job_of = {job.cell: job for job in _jobs(step, deployment, options, ages, Throttle((), 0, 0))[0]}
    return dict(deployment.each(lambda cell: (cell.uuid, job_of[cell].to_destroy()), job_of))


def too_many(count: int, limit: int) -> str | None:
    name = named(MAX_PURGE.name)
    if count <= limit:
        return None
    return (
        f"{counted(count, 'server')} would be deleted permanently, but {name} is {limit}. So no rows are "
        f"deleted permanently. Check that the age limits are right, then raise {name} wherever it is set."
    )


def _finished(step: Step, result: Result[StepResult], ages: Ages, warnings: list[str]) -> Result[StepResult]:
    result = replace(result, warnings=[*warnings, *result.warnings])
    return with_discard(result, ages.cutoff, ages.discard_cutoff) if step is ARCHIVE else result


def _scope(deployment: Deployment, options: Options) -> frozenset[str] | None:
    limits = [options.uuids("instance_uuids")]
    subject = owner_of_rows(options["subject"], deployment) if options["subject"] else None
    if options.values.get(ERASE.name):
        subject = erasure.require_subject(subject)
        limits.append(frozenset(erasure.not_alive(deployment, erasure.servers(deployment, subject))))
    elif subject:
        limits.append(frozenset(erasure.servers(deployment, subject)))
    if options["project_ids"] is not None:
        limits.append(frozenset(servers_of(deployment, options["project_ids"], by_mapping=False)))
    given = [limit for limit in limits if limit is not None]
    return frozenset.intersection(*given) if given else None


def _jobs(
    step: Step,
    deployment: Deployment,
    options: Options,
    ages: Ages,
    throttle: Throttle,
    purged: PurgedList | None = None,
) -> tuple[Sequence[Job], list[str]]:
    """Return the step's jobs, and the warnings about the servers that are held back."""
    exclusions = read_exclusions(deployment, options)
    shared = JobOptions(
        cutoff=ages.cutoff,
        scope=_scope(deployment, options),
        excluded=exclusions.reasons,
        exclude_compute_nodes=options.uuids("exclude_compute_nodes") or frozenset(),
        hold_down_hosts=options["hold_down_hosts"],
        hypervisors=Hypervisors.of(deployment, options),
        export_dir=options.path(EXPORT_DIR.name) if EXPORT_DIR in step.options else None,
        purged=purged,
        erase=bool(options.values.get(ERASE.name)),
        batch_size=options["batch_size"],
        workers=options["workers"],
        sleep=options["sleep"],
        throttle=throttle,
        progress_file=options.path("progress_file"),
        check_mode=options.check_mode,
    )
    if step is ARCHIVE:
        return archive_jobs(deployment, shared, ages.discard_cutoff, options["task_log"]), exclusions.warnings
    if step is TRIM:
        return trim_jobs(deployment, shared, Keep(options["keep"], EVIDENCE)), exclusions.warnings
    # A date stays the same, so it would pick the same share of the orphans every time. The role's dates are a plan's.
    every_orphan = bool(ages.main and ages.main.date) and not in_role()
    return purge_jobs(deployment, shared, every_orphan=every_orphan), exclusions.warnings
