"""The time limit of this process, and the pauses that count against that limit."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .errors import CleanupError
from .shapes import PauseResult

Pause = Callable[[str, str, float], None]
"""Takes what we wait for, what is wrong with it, and the seconds to wait.

The first two arguments are joined into one sentence, as its subject and its predicate.
"""


class OutOfTimeError(CleanupError):
    """The time limit was reached, so the work stops between two writes. This is not a failure."""


@dataclass
class _Wait:
    state: str = ""
    threads: set[int] = field(default_factory=set)
    since: float = 0.0
    seconds: float = 0.0


class Budget:
    """The time limit. Loops check it before each request or transaction. It is safe to share between threads."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._deadline = math.inf
        self._why = ""
        self._ended = threading.Event()
        self._waits: dict[str, _Wait] = {}
        self._lock = threading.Lock()

    def limit(self, seconds: float, option: str) -> None:
        """Set the limit, counted from the start of the process. 0 means no limit."""
        if seconds and not self._ended.is_set():
            self._deadline, self._why = self._started + seconds, f"the time limit in {option} was reached"

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Suspend the limit, for work that it does not apply to. `end` still stops that work."""
        deadline = self._deadline
        if not self._ended.is_set():
            self._deadline = math.inf
        try:
            yield
        finally:
            self._deadline = min(self._deadline, deadline)

    def give_up(self, share: float) -> None:
        """Give up this share of the time that is left."""
        if self.limited:
            self._deadline -= self.left * share

    def end(self, why: str) -> None:
        self._deadline, self._why = -math.inf, why
        self._ended.set()

    @property
    def left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    @property
    def limited(self) -> bool:
        return self._deadline < math.inf

    @property
    def stop_message(self) -> str:
        waits = [f" It was paused: {what} {wait.state}." for what, wait in list(self._waits.items()) if wait.threads]
        return f"Stopped, because {self._why}.{''.join(waits)}"

    def check(self) -> None:
        if not self.left:
            raise OutOfTimeError(self.stop_message)

    def sleep(self, seconds: float) -> None:
        """Sleep, but wake early if the time limit is reached."""
        self._ended.wait(min(seconds, self.left))

    @contextmanager
    def pausing(self) -> Iterator[Pause]:
        """Yield a function that pauses this thread.

        From the first pause to the end of the block, the progress lines say what the thread is waiting for.
        """
        thread = threading.get_ident()
        mine: list[_Wait] = []

        def leave() -> None:
            while mine:
                wait = mine.pop()
                wait.threads.discard(thread)
                wait.seconds += 0 if wait.threads else time.monotonic() - wait.since

        def pause(what: str, state: str, seconds: float) -> None:
            with self._lock:
                wait = self._waits.setdefault(what, _Wait())
                if thread not in wait.threads:
                    leave()
                    wait.since = wait.since if wait.threads else time.monotonic()
                    wait.threads.add(thread)
                    mine.append(wait)
                wait.state = state
            self.sleep(seconds)
            self.check()

        try:
            yield pause
        finally:
            with self._lock:
                leave()

    def pause_lines(self) -> list[str]:
        with self._lock:
            now, waits = time.monotonic(), self._waits.items()
            return [f"Paused for {now - one.since:.0f} s: {what} {one.state}." for what, one in waits if one.threads]

    def pauses(self) -> list[PauseResult]:
        """Return the reason and the total length of each pause, for the module's result."""
        with self._lock:
            waits = self._waits.items()
            return [{"reason": f"{what} {one.state}.", "seconds": round(one.seconds, 1)} for what, one in waits]


BUDGET = Budget()
"""A process runs one task, so it has one budget."""


def stopped_note(why: str, left: str, *, got_somewhere: bool) -> str:
    outlook = (
        "The next run goes on with the remaining work."
        if got_somewhere
        else "If this happens again, give it more time by raising the time limit."
    )
    return f"{why} {'' if got_somewhere else 'It changed nothing. '}{left} {outlook}"
