"""Shares the workers and the time limit fairly among the cells' jobs, and adds up their results."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .._base.budget import BUDGET, OutOfTimeError, stopped_note
from .._base.errors import describe
from .._base.progress import showing_progress
from .._base.result import Result, shortened
from .._base.shapes import StepResult
from .._base.times import iso
from .._db.deployment import Cell
from .job import Job, Work
from .progress import Progress

_MAX_MESSAGES = 10


@dataclass(eq=False)
class _Turn:
    job: Job
    steps: Iterator[Work]
    workers: int = 0
    seconds: float = 0.0
    finished: bool = False
    reading: threading.Lock = field(default_factory=threading.Lock)

    def take(self) -> None:
        try:
            with self.reading:
                if self.finished:
                    return
                BUDGET.check()
                piece = next(self.steps)
            if piece:
                piece()
        except StopIteration:
            self.finished = True
        except OutOfTimeError as error:
            # Keep the longest message, because it also names the pause.
            self.job.stopped, self.finished = max(self.job.stopped or "", str(error), key=len), True
        except Exception as error:  # catch bugs too, so that the result still counts the work done so far
            self.job.error = self.job.error or describe(error)


class _Scheduler:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._turns = [_Turn(job, job.all_work()) for job in jobs]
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
            # Pick the job with the fewest workers, so that a cell that hangs blocks only one while others have work.
            open_turns = [turn for turn in self._turns if not (turn.finished or turn.job.error)]
            turn = min(open_turns, key=lambda turn: (turn.workers, turn.seconds), default=None)
            if turn:
                turn.workers += 1
            return turn


def run_jobs(jobs: Sequence[Job]) -> Result[StepResult]:
    options = jobs[0].options
    scheduler = _Scheduler(jobs)
    with showing_progress(options.progress_file, Progress(jobs).lines), ThreadPoolExecutor(options.workers) as pool:
        try:
            for worker in [pool.submit(scheduler.work) for _worker in range(options.workers)]:
                worker.result()
        finally:
            scheduler.stop()
    return _summed_up(jobs)


def result_if_idle(jobs: Sequence[Job]) -> Result[StepResult] | None:
    """Return what `run_jobs` would return if there is no batch to run, and None otherwise. This changes nothing."""
    deployment, job_of, found = jobs[0].deployment, {job.cell: job for job in jobs}, threading.Event()

    def look(cell: Cell) -> None:
        if not found.is_set() and job_of[cell].has_work():
            found.set()

    deployment.each(look, () if deployment.failures else job_of)
    if deployment.failures or found.is_set():
        return None
    return _summed_up(jobs)


def _summed_up(jobs: Sequence[Job]) -> Result[StepResult]:
    counts = {name: sum(job.counts[name] for job in jobs) for name in jobs[0].COUNTS}
    errors = [*jobs[0].deployment.failures, *(job.error for job in jobs if job.error)]
    lefts = [job.left for job in jobs]
    stopped = max((job.stopped or "" for job in jobs), key=len)
    left = None if None in lefts else sum(filter(None, lefts))
    rest = _what_is_left(lefts, jobs[0].NOUN)
    note = stopped_note(stopped, rest, got_somewhere=counts["rows"] > 0) if stopped else None
    return Result(
        values={
            "stopped": note,
            "left": left,
            "complete": not errors and all(job.complete for job in jobs),
            "before": iso(jobs[0].options.cutoff.moment),
            "counts": counts,
            "cells": [job.result() for job in jobs],
        },
        changed=bool(counts["rows"] or counts.get("api_rows")),
        problems=[*dict.fromkeys(errors), *(problem for job in jobs for problem in job.problems)],
        warnings=[*filter(None, [note]), *shortened([one for job in jobs for one in job.warnings], _MAX_MESSAGES)],
        diff=[f"{job.cell.label}: {table}: {rows} rows" for job in jobs for table, rows in sorted(job.tables.items())],
    )


def _what_is_left(lefts: Sequence[int | None], noun: str) -> str:
    known, unread = sum(filter(None, lefts)), lefts.count(None)
    if unread:
        return f"Left: {known:,} {noun}, and {unread} of the {len(lefts)} cells, which there was no time to count."
    return f"Left: {known:,} {noun}." if known else "Left: some tables to check."
