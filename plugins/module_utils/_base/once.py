"""Work that threads share. Before Python 3.12, a cached_property would make all objects of its class take turns."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """Runs its work once, for the first caller. All callers get the same result, or the same error."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._outcome: tuple[T] | Exception | None = None

    def peek(self) -> T | None:
        """Return the result if there is one already."""
        return self._outcome[0] if isinstance(self._outcome, tuple) else None

    def __call__(self) -> T:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = (self._work(),)
                except Exception as error:
                    self._outcome = error
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome[0]
