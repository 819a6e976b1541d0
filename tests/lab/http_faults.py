"""Injects faults in front of the real APIs. A pattern is searched for in "METHOD /path?query"."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from .paths import STATE
from .processes import wait_for

T = TypeVar("T")

_FOLDER = STATE / "faults"


@contextmanager
def _rule(service: str, **rule: object) -> Iterator[None]:
    draft = _FOLDER / service / "draft"
    draft.write_text(json.dumps(rule))
    draft.rename(draft.with_name("rule"))
    try:
        yield
    finally:
        for name in ("rule", "held"):
            draft.with_name(name).unlink(missing_ok=True)


@contextmanager
def failing(
    service: str, pattern: str, status: int = 503, *, once: bool = False, after_effect: bool = False, wait: int = 0
) -> Iterator[None]:
    """Make matching requests fail.

    With `after_effect`, the service does the work, but the caller still gets the error. `wait` is for Retry-After.
    """
    with _rule(service, pattern=pattern, status=status, once=once, after_effect=after_effect, wait=wait):
        yield


@contextmanager
def holding(service: str, pattern: str) -> Iterator[Callable[[], object]]:
    """Delay the first matching request until the block ends. Yield a function that waits for that request to arrive."""
    with _rule(service, pattern=pattern, hold=True, once=True):
        yield lambda: wait_for((_FOLDER / service / "held").exists, f"a request like {pattern}")


def meanwhile(
    service: str, pattern: str, work: Callable[[], T], interference: Callable[[], object], *, lose_answer: bool = False
) -> T:
    """Run `work`, and delay its first matching request until `interference` has run."""
    fault = {"status": 503, "after_effect": True} if lose_answer else {}
    with ThreadPoolExecutor(1) as pool, _rule(service, pattern=pattern, hold=True, once=True, **fault):
        future = pool.submit(work)
        wait_for(lambda: (_FOLDER / service / "held").exists() or future.done(), f"a request like {pattern}")
        if future.done():
            raise AssertionError(f"No request was like {pattern}: {future.result()}")
        interference()
    return future.result()


def wait_until_quiet(service: str, seconds: float) -> None:
    log = _FOLDER / service / "requests"
    wait_for(lambda: time.time() - log.stat().st_mtime > seconds, f"{service} to be left alone")


@contextmanager
def sdk_requests(service: str) -> Iterator[list[dict[str, Any]]]:
    """Yield a list that is filled with our modules' requests when the block ends.

    Requests from the lab and from the services are left out, because they have other user agents.
    """
    log = _FOLDER / service / "requests"
    start = log.stat().st_size
    requests: list[dict[str, Any]] = []
    yield requests
    entries = map(json.loads, log.read_bytes()[start:].splitlines())
    requests += (entry for entry in entries if entry["agent"].startswith("stacktidy.cleanup"))
