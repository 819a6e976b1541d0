"""Sends fewer requests at once to a service that is overloaded or answers late."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_LATE_SECONDS, _LATE_FACTOR = 1.0, 4
_GOOD_ANSWERS = 20


@dataclass
class Turn:
    overloaded: bool = True
    """It stays true if no answer comes."""


class Pace:
    """Trouble halves the number of requests at once. Good answers raise it again, slowly."""

    def __init__(self) -> None:
        self.allowed = math.inf
        self._running = 0
        self._fastest: dict[str, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, kind: str) -> Iterator[Turn]:
        """Wait until a request may be sent. Requests of one `kind` should take about the same time."""
        with self._changed:
            self._changed.wait_for(lambda: self._running + 1 <= self.allowed)
            self._running += 1
        turn, began = Turn(), time.monotonic()
        try:
            yield turn
        finally:
            with self._changed:
                self.learn(kind, time.monotonic() - began, self._running, overloaded=turn.overloaded)
                self._running -= 1
                self._changed.notify_all()

    def learn(self, kind: str, seconds: float, running: int, *, overloaded: bool) -> None:
        late = seconds > max(_LATE_SECONDS, _LATE_FACTOR * self._fastest.get(kind, math.inf))
        if overloaded or late:
            self.allowed = max(1, min(self.allowed, running // 2))
        else:
            self.allowed += 1 / _GOOD_ANSWERS
            self._fastest[kind] = min(seconds, self._fastest.get(kind, math.inf))
