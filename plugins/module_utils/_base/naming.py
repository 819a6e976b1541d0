"""Messages name a setting as the operator wrote it: a module's option, or the role's variable."""

from __future__ import annotations

import os

PREFIX = "nova_cleanup_"
ROLE_FOLDER = "NOVA_CLEANUP_FOLDER"
"""The role sets this environment variable for each module. It is the folder in which relative paths start."""
HEARTBEAT = "NOVA_CLEANUP_HEARTBEAT"
"""This environment variable names a file that the controller touches for as long as it lives."""


def in_role() -> bool:
    return ROLE_FOLDER in os.environ


def named(option: str, variable: str | None = None) -> str:
    """`variable` is for when the role's name is not the option's own after the prefix."""
    return PREFIX + (variable or option) if in_role() else option
