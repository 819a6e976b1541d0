"""Does work side by side, and keeps the order of the items that have something in common."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from .budget import OutOfTimeError

T = TypeVar("T")


def lanes(items: Sequence[T], keys: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Split the items so that no two lanes share a key. The longest lane comes first. It does no I/O."""
    leaders, first_with = list(range(len(items))), dict[Hashable, int]()

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for place, item in enumerate(items):
        for key in keys(item):
            leaders[leader(place)] = leader(first_with.setdefault(key, place))
    found: dict[int, list[T]] = {}
    for place, item in enumerate(items):
        found.setdefault(leader(place), []).append(item)
    return sorted(found.values(), key=len, reverse=True)


def side_by_side(
    all_lanes: Sequence[Sequence[T]],
    work: Callable[[T], None],
    workers: int,
    turn: Callable[[], AbstractContextManager[None]],
) -> None:
    """After an error no further item is begun. Those under way end first, and then the error is raised."""
    errors: list[Exception] = []
    waiting, lock = iter(all_lanes), threading.Lock()

    def next_lane() -> Sequence[T]:
        with lock:
            return next(waiting, ())

    def attempt(item: T) -> None:
        with turn():
            try:
                if not errors:
                    work(item)
            except Exception as error:
                errors.append(error)

    def worker() -> None:
        while not errors and (lane := next_lane()):
            for item in lane:
                attempt(item)

    with ThreadPoolExecutor(workers) as pool:
        for _worker in range(min(workers, len(all_lanes))):
            pool.submit(worker)
    if errors:
        # Running out of time is no failure, so it must not hide one.
        raise min(errors, key=lambda error: isinstance(error, OutOfTimeError))
