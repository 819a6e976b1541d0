"""Loses or holds up one server's request inside Nova, so that Nova itself writes the state that an outage leaves.

A method is one of those in site/lab_requests.py. Its class may be left out if that is ComputeManager.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .paths import STATE
from .processes import wait_for


@contextmanager
def _rule(method: str, uuid: str, text: str) -> Iterator[Callable[[], object]]:
    rule = STATE / "faults/requests" / f"{method if '.' in method else f'ComputeManager.{method}'}-{uuid}"
    seen = rule.with_name(f"{rule.name}-seen")
    rule.parent.mkdir(exist_ok=True)
    rule.write_text(text)
    try:
        yield lambda: wait_for(seen.exists, f"Nova to call {method}", 120)
    finally:
        rule.unlink()
        seen.unlink(missing_ok=True)


@contextmanager
def losing(method: str, uuid: str) -> Iterator[None]:
    """Drop the request that the block makes."""
    with _rule(method, uuid, "drop") as wait:
        yield
        wait()


@contextmanager
def held_at(method: str, uuid: str) -> Iterator[Callable[[], object]]:
    """Keep Nova at the start of this method until the block ends. Yield a function that waits for it to get there."""
    with _rule(method, uuid, "hold") as wait:
        yield wait
