"""How much goes into one transaction, and when to wait."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from .._db.database import Database
from .._db.session import work_clock

TARGET_SECONDS = 0.4
BOUND_SECONDS = 1.0
MAX_ROWS = 30_000
MAX_BYTES = 32 << 20
FEW_ROWS = 250
"""If this few rows are slow, their number is not the cause, and a smaller batch would not be quicker."""
_FIRST_TREES, _FIRST_ROWS = 100, 6000
_MAX_GROWTH, _CAP_GROWTH = 3, 1.05
_TOLERATED_PAUSE = 0.02
_LONGEST_BACKOFF = 5.0


@dataclass(frozen=True)
class Load:
    trees: int
    rows: int
    bytes: int


class Stopwatch:
    """Measures the time of one thread's work."""

    def __init__(self) -> None:
        self._wall, self._work = time.monotonic(), work_clock()

    @property
    def wall(self) -> float:
        return time.monotonic() - self._wall

    @property
    def work(self) -> float:
        """The elapsed time without the network's delay, which is the same for a batch of any size."""
        return work_clock() - self._work


@dataclass
class Pacer:
    """Learns from each transaction how many trees, and at most how many rows, to put into the next one."""

    ceiling: int
    _trees: float = _FIRST_TREES
    _rows: float = _FIRST_ROWS
    _cap: float = MAX_ROWS

    @property
    def trees(self) -> int:
        return max(1, int(min(self._trees, self._cap, self.ceiling)))

    def admits(self, load: Load) -> bool:
        """Return whether the load fits in one transaction. A single tree always fits, because it cannot be split."""
        return load.trees <= 1 or (load.rows <= self._rows and load.bytes <= MAX_BYTES)

    def gate(self) -> Callable[[Load], bool]:
        """Return an `admits` function for one transaction.

        It always admits a retry, because `transaction()` takes an empty result to mean that a lost COMMIT succeeded.
        """
        admitted = False

        def admits(load: Load) -> bool:
            nonlocal admitted
            admitted = admitted or self.admits(load)
            return admitted

        return admits

    def learn(self, load: Load, seconds: float) -> None:
        """Adjust the batch size after a transaction. `seconds` is the time of the work, without the network's delay."""
        by_time = max(TARGET_SECONDS / max(seconds, 1e-6), FEW_ROWS / load.rows)
        room = min(by_time, 0.7 * MAX_ROWS / load.rows, 0.7 * MAX_BYTES / max(load.bytes, 1))
        # Shrink at once but grow slowly, because a batch runs twice as fast while the other workers pause.
        scale = min(room, math.sqrt(room), _MAX_GROWTH)
        trees, rows = load.trees * scale, load.rows * scale * 1.5
        if room < 1:
            self._trees, self._rows = trees, rows
        else:  # a small last batch does not show that a larger batch would be too slow
            self._trees, self._rows = max(self._trees, trees), max(self._rows, rows)
        self._rows = min(self._rows, MAX_ROWS)
        self._cap = min(self._cap * _CAP_GROWTH, MAX_ROWS)

    def too_large(self, trees: int) -> None:
        """Lower the cap, because the database refused a batch of this size.

        The cap slowly rises again, in case one very large tree was the cause.
        """
        self._cap = min(self._cap, max(1.0, trees / 2))


def backoff(paused_seconds: float, elapsed_seconds: float) -> float:
    """Return the seconds to pause after a Galera cluster has spent `paused_seconds` under flow control."""
    if paused_seconds <= _TOLERATED_PAUSE * elapsed_seconds:
        return 0.0
    return min(2 * paused_seconds, _LONGEST_BACKOFF)


class FlowControl:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._last = self._read()

    def backoff(self) -> float:
        (paused, then), self._last = self._last, self._read()
        return backoff(self._last[0] - paused, self._last[1] - then)

    def _read(self) -> tuple[float, float]:
        rows = self._db.rows("SHOW GLOBAL STATUS LIKE 'wsrep_flow_control_paused_ns'") if self._db.galera else ()
        return (int(rows[0][1]) / 1e9 if rows else 0.0), time.monotonic()
