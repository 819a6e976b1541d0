"""The work of an archive or a purge in one cell: its batches, its counts and its errors."""

from __future__ import annotations

import random
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Generic, Optional, TypeVar

from .._base.budget import BUDGET
from .._base.once import Once
from .._base.reasons import Code, Reason
from .._base.shapes import CellResult, HeldServer
from .._base.times import Cutoff
from .._base.values import chunks
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError, LockedError, RowError, TooLargeError
from .._db.session import Row, Session
from .._db.throttle import Throttle
from .._hypervisors.witness import Hypervisors
from .._nova.census import Census, unarchived
from .export import Export
from .forest import Forest
from .pacing import BOUND_SECONDS, FEW_ROWS, MAX_BYTES, MAX_ROWS, FlowControl, Load, Pacer, Stopwatch
from .purged import PurgedList, read_servers
from .trees import Keys

T = TypeVar("T")
# None is a break between two reads. It lets the scheduler check the time and serve other cells.
Work = Optional[Callable[[], None]]

_MAX_HELD = 10_000
_MAX_PROBLEMS = 100
_MAX_LOCKED = 10
_LONGEST_LIST = 20_000


def came_back_reason(when: datetime) -> Reason:
    return Reason(Code.CAME_BACK, f"It was unarchived, so its age counts from that day: {when:%Y-%m-%d}.")


@dataclass(frozen=True)
class JobOptions:
    cutoff: Cutoff
    scope: frozenset[str] | None
    """The UUIDs of the servers that the job is limited to."""
    excluded: Mapping[str, Reason]
    """The servers that must stay, each with the reason."""
    exclude_compute_nodes: frozenset[str]
    hold_down_hosts: bool
    hypervisors: Hypervisors
    export_dir: Path | None
    purged: PurgedList | None
    erase: bool
    batch_size: int
    workers: int
    sleep: float
    throttle: Throttle
    progress_file: Path | None
    check_mode: bool

    def covers(self, uuid: str | None) -> bool:
        return self.scope is None or uuid in self.scope


@dataclass(frozen=True)
class Phase(Generic[T]):
    """The work on one kind of tree. `remove` handles a batch in one transaction, or returns None if it is too large."""

    remove: Callable[[Sequence[T], Pacer], Committed | None]
    describe: Callable[[T], str]
    pacer: Pacer


@dataclass(frozen=True)
class Committed:
    load: Load
    stopwatch: Stopwatch
    """Started at the beginning of the attempt that was committed."""


class Job(ABC):
    """The work in one cell. Several workers may do the work of one job at the same time."""

    COUNTS: tuple[str, ...] = ("instances", "rows", "held", "failed")
    NOUN = "instances"
    """What `total` counts."""

    def __init__(self, deployment: Deployment, cell: Cell, options: JobOptions) -> None:
        self.deployment = deployment
        self.cell = cell
        self.options = options
        self.census = Census(deployment, options.hypervisors)
        folder = None if options.check_mode else options.export_dir
        self.export = Export(folder, deployment.identity, cell, nameless=options.erase) if folder else None
        self.counts: Counter[str] = Counter()
        self.tables: Counter[str] = Counter()
        self.total: int | None = None
        self.error: str | None = cell.failure
        self.stopped: str | None = None
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self._held: dict[str, Reason] = {}
        self._longest = 0.0
        self._throttled = 0.0
        self._locked = 0
        self._flow: FlowControl | None = None
        self._put_off: list[Callable[[], None]] | None = [] if BUDGET.limited else None
        self._half_time = BUDGET.left / 2
        self.lock = threading.Lock()
        self._forest = Once(lambda: Forest(cell.schema))

    @property
    def forest(self) -> Forest:
        return self._forest()

    @abstractmethod
    def work(self) -> Iterator[Work]: ...

    def all_work(self) -> Iterator[Work]:
        yield from self.work()
        with self.lock:
            put_off, self._put_off = self._put_off or [], None
        # Use a different order on each run. Otherwise every run could spend its time on the same trees that fail.
        yield from random.sample(put_off, len(put_off))

    def to_destroy(self) -> int:
        """Return how many servers the job would permanently delete. This changes nothing."""
        return 0

    def has_work(self) -> bool:
        """Return whether the job has any batch to run. This changes nothing."""
        for piece in self.work():
            if piece:
                return True
            BUDGET.check()
        return False

    @property
    def done(self) -> int:
        """How many of `total` have been handled."""
        return self.counts["instances"] + self.counts["held"] + self.counts["failed"]

    @property
    def left(self) -> int | None:
        if not (self.error or self.stopped):
            return 0
        return None if self.total is None else max(0, self.total - self.done)

    @property
    def complete(self) -> bool:
        return not (self.error or self.stopped or self.counts["failed"])

    def result(self) -> CellResult:
        return {
            "name": self.cell.label,
            "uuid": self.cell.uuid,
            "complete": self.complete,
            "error": self.error,
            "left": self.left,
            "counts": {name: self.counts[name] for name in self.COUNTS},
            "tables": dict(sorted(self.tables.items())),
            "held": [_held(uuid, why) for uuid, why in islice(self._held.items(), _MAX_HELD)],
            "longest_transaction": round(self._longest, 3),
            "throttled_seconds": round(self._throttled, 3),
        }

    def count(self, tables: Counter[str] | None = None, **counts: int) -> None:
        """Add to the counts. Call this only after COMMIT."""
        with self.lock:
            self.tables.update(tables)
            self.counts.update(counts, rows=sum(tables.values()) if tables else 0)

    def read_servers(self, session: Session, keys: Keys, read: list[Row]) -> None:
        """Note in `read` which servers these rows are. The retry of a COMMIT that did succeed finds none."""
        if self.options.purged:
            read[:] = read_servers(session, keys) or read

    def name_as_purged(self, servers: Sequence[Row], count: int) -> None:
        if self.options.purged and count:
            self.options.purged.add(self.cell, servers)

    def holds(self, uuid: str, why: Reason | None) -> bool:
        """Return whether this instance's rows must stay although they are old enough. If so, record the reason."""
        excluded = self.options.excluded.get(uuid)
        reason = excluded if excluded and (not why or why.code is Code.GUEST_MAY_RUN) else why
        if reason and uuid not in self._held:
            self._held[uuid] = reason
            self.count(held=1)
        return bool(reason)

    def guests(self, ids: Mapping[str, int], *, archived: bool) -> dict[str, Reason]:
        """Return the deleted servers whose rows stay for a guest. `ids` has each server's row id."""
        if not self.options.hold_down_hosts:
            return {}
        return {
            uuid: hold.reason for uuid, hold in self.census.guests.rows_held(self.cell, ids, archived=archived).items()
        }

    def unarchived(self, uuids: Iterable[str]) -> dict[str, datetime]:
        """Return the date of each mapping that an unarchive may have written. The server's age counts from it."""
        api = self.deployment.api
        select = (
            "SELECT LOWER(instance_uuid), created_at FROM instance_mappings WHERE instance_uuid IN %s "
            f"AND created_at IS NOT NULL AND {unarchived(self.deployment)}"
        )
        lists = chunks(uuids, min(api.most_values, _LONGEST_LIST))
        return dict(row for some in lists for row in api.rows(select, [some]))

    def batches(self, phase: Phase[T], trees: Sequence[T]) -> Iterator[Work]:
        self._flow = self._flow or FlowControl(self.cell.db)
        start = 0
        while start < len(trees):
            batch = trees[start : start + phase.pacer.trees]
            start += len(batch)
            yield partial(self._run, phase, batch)

    def _run(self, phase: Phase[T], batch: Sequence[T]) -> None:
        if not self._attempt(phase, batch):
            self._run_halves(phase, batch)

    def _run_halves(self, phase: Phase[T], batch: Sequence[T]) -> None:
        """Halve a batch until it fits, or until the tree that fails is alone."""
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            if not self.error:
                self._run(phase, half)

    def _attempt(self, phase: Phase[T], batch: Sequence[T]) -> bool:
        """Try the batch.

        Return False if the caller must split it, and True if it is done, has failed or is postponed.
        """
        BUDGET.check()
        if not self.options.check_mode:
            self.options.throttle.wait(self.cell.db, self.deployment.api)
        try:
            committed = phase.remove(batch, phase.pacer)
        except RowError as error:
            if isinstance(error, TooLargeError):
                phase.pacer.too_large(len(batch))
            if len(batch) == 1:
                self._fail(phase.describe(batch[0]), error)
                return True
            return not isinstance(error, TooLargeError) and self._put_off_halves(phase, batch)
        if committed and committed.load.rows:
            phase.pacer.learn(committed.load, committed.stopwatch.work)
            if not self.options.check_mode:
                self._note_time(committed, phase.describe(batch[0]))
                self._rest()
        return committed is not None

    def _put_off_halves(self, phase: Phase[T], batch: Sequence[T]) -> bool:
        """Postpone the split of a failed batch, and return whether it was postponed.

        Finding the tree that fails is slow, so the first half of the time limit is kept for the batches that succeed.
        """
        with self.lock:
            if self._put_off is None or BUDGET.left < self._half_time:
                return False
            self._put_off.append(partial(self._run_halves, phase, batch))
            return True

    def _fail(self, what: str, error: RowError) -> None:
        self.count(failed=1)
        if len(self.problems) < _MAX_PROBLEMS:
            why = str(error).removeprefix(f"{self.cell.db.label}: ")
            self.problems.append(
                f"Cell {self.cell.label}: {what} stays where it is. {why} The next run tries it again."
            )
        self._locked += isinstance(error, LockedError)
        if self._locked >= _MAX_LOCKED:
            raise DatabaseError(
                f"Cell {self.cell.label}: the work stopped, because another database session keeps many rows locked. "
                "The remaining rows stay where they are. Run again when that session has ended."
            )

    def _note_time(self, committed: Committed, what: str) -> None:
        load, seconds = committed.load, committed.stopwatch.wall
        self._longest = max(self._longest, seconds)
        slow = load.rows > FEW_ROWS and committed.stopwatch.work > BOUND_SECONDS
        if load.trees == 1 and (slow or load.rows > MAX_ROWS or load.bytes > MAX_BYTES):
            self.warnings.append(
                f"Cell {self.cell.label}: {what} has {load.rows} rows. These rows cannot be split into batches, so "
                f"they were handled alone, in one transaction of {seconds:.1f} s. You do not need to do anything."
            )

    def _rest(self) -> None:
        if backoff := self._flow.backoff() if self._flow else 0.0:
            self._throttled += backoff
            with BUDGET.pausing() as pause:
                pause(f"{self.cell.db.label}'s Galera cluster", "is under flow control", backoff)
        BUDGET.sleep(self.options.sleep)


def _held(uuid: str, why: Reason) -> HeldServer:
    held: HeldServer = {"instance_uuid": uuid, "reason": str(why), "reason_code": why.code.key}
    if why.hosts is not None:
        held["hosts"] = list(why.hosts)
    return held
