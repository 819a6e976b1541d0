"""The options that the archive and the purge share."""

from __future__ import annotations

import time

from .._archive.job import JobOptions
from .._base.times import parse_budget
from .module import Options, Spec

BATCHES: Spec = {
    "before": {"type": "str"},
    "exclude_instances": {"type": "list", "elements": "str"},
    "exclude_compute_nodes": {"type": "list", "elements": "str"},
    "hold_down_hosts": {"type": "bool", "default": True},
    "batch_size": {"type": "int", "default": 1000},
    "workers": {"type": "int", "default": 2},
    "sleep": {"type": "float", "default": 0},
    "max_runtime": {"type": "str", "default": "0"},
    "progress_file": {"type": "path"},
}
_STARTED = time.monotonic()


def job_options(options: Options) -> JobOptions:
    budget = parse_budget(options["max_runtime"] or "", "max_runtime").total_seconds()
    return JobOptions(
        cutoff=options.cutoff(),
        exclude_instances=options.uuids("exclude_instances") or frozenset(),
        exclude_compute_nodes=options.uuids("exclude_compute_nodes") or frozenset(),
        hold_down_hosts=options["hold_down_hosts"],
        batch_size=options.number("batch_size", 1, 10_000),
        workers=options.number("workers", 1, 32),
        sleep=options.number("sleep", 0, 3600),
        deadline=_STARTED + budget if budget else None,
        progress_file=options.path("progress_file"),
        check_mode=options.check_mode,
    )
