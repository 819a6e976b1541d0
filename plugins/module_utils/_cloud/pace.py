"""Makes fewer fixes at once while a service is overloaded or answers late.

A single request never waits here, because what was read before such a wait would be outdated.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LATE_SECONDS, _LATE_FACTOR = 1.0, 4
_GOOD_ANSWERS = 20


class Pace:
    """Trouble halves the number of turns at once. Good answers raise it again, slowly."""

    def __init__(self) -> None:
        self.allowed = math.inf
        self._running = 0
        self._fastest: dict[str, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until one more piece of work may begin."""
        with self._changed:
            self._changed.wait_for(lambda: self._running + 1 <= self.allowed)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def learn(self, kind: str, seconds: float, *, overloaded: bool) -> None:
        """Take note of a request. Those of one `kind` should take about the same time."""
        with self._changed:
            late = seconds > max(_LATE_SECONDS, _LATE_FACTOR * self._fastest.get(kind, math.inf))
            if not (overloaded or late):
                self.allowed += 1 / _GOOD_ANSWERS
                self._fastest[kind] = min(seconds, self._fastest.get(kind, math.inf))
            elif self._running:
                self.allowed = max(1, min(self.allowed, self._running // 2))


PACE = Pace()
