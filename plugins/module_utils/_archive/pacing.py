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
"""If these are slow, the cause is not their number, and fewer would be no quicker."""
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
    """For one thread."""

    def __init__(self) -> None:
        self._wall, self._work = time.monotonic(), work_clock()

    @property
    def wall(self) -> float:
        return time.monotonic() - self._wall

    @property
    def work(self) -> float:
        """Without the network's time, which is the same for a batch of any size."""
        return work_clock() - self._work


@dataclass
class Pacer:
    """Learns from each transaction how many trees, and at most how many rows, fit the next."""

    ceiling: int
    _trees: float = _FIRST_TREES
    _rows: float = _FIRST_ROWS
    _cap: float = MAX_ROWS

    @property
    def trees(self) -> int:
        return max(1, int(min(self._trees, self._cap, self.ceiling)))

    def admits(self, load: Load) -> bool:
        """A single tree always goes, since it cannot be split."""
        return load.trees <= 1 or (load.rows <= self._rows and load.bytes <= MAX_BYTES)

    def gate(self) -> Callable[[Load], bool]:
        """`admits` for one transaction. It always admits a retry: an empty one would mean that a COMMIT succeeded."""
        admitted = False

        def admits(load: Load) -> bool:
            nonlocal admitted
            admitted = admitted or self.admits(load)
            return admitted

        return admits

    def learn(self, load: Load, seconds: float) -> None:
        """`seconds` are those of the work, without the network's."""
        by_time = max(TARGET_SECONDS / max(seconds, 1e-6), FEW_ROWS / load.rows)
        room = min(by_time, 0.7 * MAX_ROWS / load.rows, 0.7 * MAX_BYTES / max(load.bytes, 1))
        # Shrink at once and grow with caution: a batch is twice as quick while the other workers pause.
        scale = min(room, math.sqrt(room), _MAX_GROWTH)
        trees, rows = load.trees * scale, load.rows * scale * 1.5
        if room < 1:
            self._trees, self._rows = trees, rows
        else:  # a short last batch says nothing against a larger one
            self._trees, self._rows = max(self._trees, trees), max(self._rows, rows)
        self._rows = min(self._rows, MAX_ROWS)
        self._cap = min(self._cap * _CAP_GROWTH, MAX_ROWS)

    def too_large(self, trees: int) -> None:
        """The server refused a batch of this size. The cap creeps back, in case one outsize tree was the cause."""
        self._cap = min(self._cap, max(1.0, trees / 2))


def backoff(paused_seconds: float, elapsed_seconds: float) -> float:
    """How long to leave a Galera cluster alone that spent this long under flow control."""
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
