"""Comparing the names that different services have for a host."""

from __future__ import annotations

import re

_ADDRESS = re.compile(r"[\d.]+|.*:.*")


def short_name(name: str) -> str:
    """Return the name in lower case and without its domain. An IP address is not shortened."""
    return name.lower() if _ADDRESS.fullmatch(name) else name.lower().partition(".")[0]


def is_host(name: str | None, host: str | None) -> bool:
    """Return whether both names mean the same host.

    One service may use a host's short name and another its full name. Two different full names are two hosts.
    """
    if not (name and host):
        return False
    short, long = sorted((name.lower(), host.lower()), key=len)
    return short in (long, short_name(long))


def same_host(one: str, other: str) -> bool:
    """Compare only the short names, to be safe: one service may use the short name and another the full name."""
    return one.lower().partition(".")[0] == other.lower().partition(".")[0]
