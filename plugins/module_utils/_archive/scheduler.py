"""Shares the workers and the time budget fairly among the cells' jobs, and sums up their results."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from .._base.errors import describe
from .._base.result import Result, shortened
from .._base.times import iso
from .job import Job, Step
from .progress import Progress

_PROGRESS_SECONDS = 2.0
_MAX_MESSAGES = 10


@dataclass(eq=False)
class _Turn:
    job: Job
    steps: Iterator[Step]
    workers: int = 0
    seconds: float = 0.0
    finished: bool = False
    reading: threading.Lock = field(default_factory=threading.Lock)

    def take(self) -> None:
        try:
            with self.reading:
                step = next(self.steps)
            if self.job.out_of_time:
                self.job.interrupted = self.finished = True
            elif step:
                step()
        except StopIteration:
            self.finished = True
        except Exception as error:  # a bug too, so that the result still counts what was done before it
            self.job.error = self.job.error or describe(error)


class _Scheduler:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._turns = [_Turn(job, job.steps()) for job in jobs]
        self._lock = threading.Lock()

    def work(self) -> None:
        while turn := self._next():
            started = time.monotonic()
            turn.take()
            with self._lock:
                turn.workers -= 1
                turn.seconds += time.monotonic() - started

    def stop(self) -> None:
        for turn in self._turns:
            turn.finished = True

    def _next(self) -> _Turn | None:
        with self._lock:
            # Fewest workers first, so that a cell that hangs holds only one of them while others have work.
            open_turns = [turn for turn in self._turns if not (turn.finished or turn.job.error)]
            turn = min(open_turns, key=lambda turn: (turn.workers, turn.seconds), default=None)
            if turn:
                turn.workers += 1
            return turn


def run_jobs(jobs: Sequence[Job]) -> Result:
    options = jobs[0].options
    scheduler, progress = _Scheduler(jobs), Progress(jobs, options.progress_file)
    with ThreadPoolExecutor(options.workers) as pool:
        try:
            running = {pool.submit(scheduler.work) for _worker in range(options.workers)}
            while running:
                done, running = wait(running, _PROGRESS_SECONDS, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                progress.write()
        finally:
            scheduler.stop()
    return _summed_up(jobs)


def result_if_idle(jobs: Sequence[Job]) -> Result | None:
    """What `run_jobs` would return, if there is no batch to run. This only reads."""
    if jobs[0].deployment.failures or any(step for job in jobs for step in job.steps()):
        return None
    return _summed_up(jobs)


def _summed_up(jobs: Sequence[Job]) -> Result:
    counts = {name: sum(job.counts[name] for job in jobs) for name in jobs[0].COUNTS}
    errors = [*jobs[0].deployment.failures, *(job.error for job in jobs if job.error)]
    return Result(
        values={
            "complete": not errors and all(job.complete for job in jobs),
            "before": iso(jobs[0].options.cutoff.moment),
            "counts": counts,
            "cells": [job.result() for job in jobs],
        },
        changed=bool(counts["rows"] or counts.get("api_rows")),
        problems=[*dict.fromkeys(errors), *(problem for job in jobs for problem in job.problems)],
        warnings=shortened([warning for job in jobs for warning in job.warnings], _MAX_MESSAGES),
        diff=[f"{job.cell.label}: {table}: {rows} rows" for job in jobs for table, rows in sorted(job.tables.items())],
    )
