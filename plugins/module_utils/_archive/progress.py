"""Status lines, kept in a file for whoever watches."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from .job import Job


def status_line(cell: str, done: int, total: int | None, rows: int, seconds: float) -> str:
    if total is None:
        return f"{cell}: reading the tables"
    rate = done / seconds if seconds > 0 else 0.0
    if done >= total:
        return f"{cell}: {done:,} of {total:,} instances, {rows:,} rows in all"
    left = f"{timedelta(seconds=round((total - done) / rate))} left" if rate else "time left not known yet"
    return f"{cell}: {done:,} of {total:,} instances, {rate:,.0f} a second, {left}"


class Progress:
    def __init__(self, jobs: Sequence[Job], path: Path | None) -> None:
        self._jobs = jobs
        self._path = path
        self._began = dict.fromkeys(jobs, time.monotonic())

    def write(self) -> None:
        now, lines = time.monotonic(), []
        for job in self._jobs:
            if job.total is None:
                self._began[job] = now  # the rate leaves out the time spent reading
            if not job.error and (job.total != 0 or job.counts["rows"]):
                done = job.counts["instances"] + job.counts["held"] + job.counts["failed"]
                lines.append(status_line(job.cell.label, done, job.total, job.counts["rows"], now - self._began[job]))
        if self._path:
            # In place, since the file may be another user's. The work does not depend on anyone watching.
            with suppress(OSError):
                self._path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
