"""Reads instance_info_caches.network_info, which is Nova's copy of a server's ports."""

from __future__ import annotations

import json
from typing import Any

FLAG = "preserve_on_delete"


CacheEntry = dict[str, Any]
"""One port, as Nova serialises it. We change only the flag, and keep all else as it is."""


def parse(network_info: str | None) -> list[CacheEntry] | None:
    """Return the entries of a network info cache, or None if the cache is damaged."""
    try:
        entries = json.loads(network_info or "[]")
    except ValueError:
        return None
    sound = isinstance(entries, list) and all(isinstance(entry, dict) and "id" in entry for entry in entries)
    return entries if sound else None
