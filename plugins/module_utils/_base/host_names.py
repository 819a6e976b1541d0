"""Comparing the names that different services have for a host."""

from __future__ import annotations

import re

_ADDRESS = re.compile(r"[\d.]+|.*:.*")


def short_name(name: str) -> str:
    """In lower case, and without its domain. An IP address has none."""
    return name.lower() if _ADDRESS.fullmatch(name) else name.lower().partition(".")[0]


def is_host(name: str | None, host: str | None) -> bool:
    """One service may have a host's short name and another the long. Two different long names are two hosts."""
    if not (name and host):
        return False
    short, long = sorted((name.lower(), host.lower()), key=len)
    return short in (long, short_name(long))
