"""Why a finding is not fixed."""

from __future__ import annotations

from typing import NamedTuple


class Reason(NamedTuple):
    """Why a finding is not fixed. The code is for programs, and the text is for people."""

    code: str
    text: str
    hosts: tuple[str, ...] | None = None
    """If a guest may still run: the hosts that may have it."""
