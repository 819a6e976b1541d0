"""The oldest ansible-core that we run on. This file must load on the Pythons of older releases too."""

from __future__ import annotations

OLDEST_ANSIBLE = "2.14"


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def why_too_old(version: str) -> str | None:
    if release_of(version) >= release_of(OLDEST_ANSIBLE):
        return None
    return (
        f"stacktidy.cleanup needs ansible-core {OLDEST_ANSIBLE} or later, and this is {version}. Nothing was changed. "
        "Install a newer ansible-core in a virtual environment, and run the command from there."
    )
