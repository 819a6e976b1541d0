"""Parsing UUIDs, and splitting sequences into chunks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from .errors import CleanupError

T = TypeVar("T")

Json = dict[str, Any]
"""Data from outside that has no shape of ours yet."""
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def as_uuid(text: str | None) -> str | None:
    """Return the UUID in lower case, or None if the text is not a UUID.

    MySQL ignores case and trailing spaces when it compares, so our lookups must ignore them too.
    """
    uuid = (text or "").strip().lower()
    return uuid if _UUID.fullmatch(uuid) else None


def parse_uuids(texts: Iterable[str], option: str) -> list[str]:
    uuids = {}
    for text in texts:
        uuid = as_uuid(str(text))
        if not uuid:
            raise CleanupError(f"{option}: {text!r} is not a UUID, so it cannot be used. Give UUIDs, not names.")
        uuids[uuid] = True
    return list(uuids)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
