"""The two steps that go by cell, and the way from their options to the archiver."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from .._archive import archive as archiver
from .._archive import purge as purger
from .._archive.job import JobOptions
from .._base.options import Option, Options
from .._base.result import Result
from .._base.times import Cutoff, parse_budget
from .._db.deployment import Deployment
from .._engine.kind import Step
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
_STARTED = time.monotonic()


def archive(deployment: Deployment, options: Options) -> Result:
    return archiver.archive(deployment, _job_options(options), _discard(options), task_log=options["task_log"])


def purge(deployment: Deployment, options: Options) -> Result:
    return purger.purge(deployment, _job_options(options))


def result_if_idle(step: Step, deployment: Deployment, options: Options) -> Result | None:
    """What the step's module would return, if it has nothing to do. This only reads."""
    jobs = _job_options(options)
    if step is PURGE:
        return purger.idle_purge(deployment, jobs)
    return archiver.idle_archive(deployment, jobs, _discard(options), task_log=options["task_log"])


def without_discard(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in DISCARD}


def _discard(options: Options) -> Cutoff | None:
    return options.cutoff(*DISCARD) if any(options[name] for name in DISCARD) else None


def _job_options(options: Options) -> JobOptions:
    budget = parse_budget(options["max_runtime"], "max_runtime").total_seconds()
    return JobOptions(
        cutoff=options.cutoff(),
        exclude_instances=options.uuids("exclude_instances") or frozenset(),
        exclude_compute_nodes=options.uuids("exclude_compute_nodes") or frozenset(),
        hold_down_hosts=options["hold_down_hosts"],
        batch_size=options["batch_size"],
        workers=options["workers"],
        sleep=options["sleep"],
        deadline=_STARTED + budget if budget else None,
        progress_file=options.path("progress_file"),
        check_mode=options.check_mode,
    )
