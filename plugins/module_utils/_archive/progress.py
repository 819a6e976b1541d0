"""Progress lines for each cell's job."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from datetime import timedelta

from .job import Job


def status_line(cell: str, done: int, total: int | None, noun: str, rows: int, seconds: float) -> str:
    if total is None:
        return f"{cell}: reading the tables"
    rate = done / seconds if seconds > 0 else 0.0
    if done >= total:
        return f"{cell}: {done:,} of {total:,} {noun}, {rows:,} rows in all"
    left = f"{timedelta(seconds=round((total - done) / rate))} left" if rate else "time left not known yet"
    return f"{cell}: {done:,} of {total:,} {noun}, {rate:,.0f} a second, {left}"


class Progress:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._began = dict.fromkeys(jobs, time.monotonic())

    def lines(self) -> Iterator[str]:
        now = time.monotonic()
        for job, began in self._began.items():
            if not job.done:
                self._began[job] = now  # the rate leaves out the time spent reading
            if not job.error and (job.total != 0 or job.counts["rows"]):
                yield status_line(job.cell.label, job.done, job.total, job.NOUN, job.counts["rows"], now - began)
