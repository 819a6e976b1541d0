"""Messages name a setting as the operator wrote it: a module's option, or the role's variable."""

from __future__ import annotations

import os

PREFIX = "nova_cleanup_"
ROLE_FOLDER = "NOVA_CLEANUP_FOLDER"
"""The role sets this environment variable for each module. Relative paths start in the folder that it names."""
HEARTBEAT = "NOVA_CLEANUP_HEARTBEAT"
"""This environment variable names a file that the controller keeps touching for as long as it runs."""
PROGRESS = "NOVA_CLEANUP_PROGRESS"
"""This environment variable names the file in which the controller looks for progress lines."""
ENVELOPE = "_stacktidy"
"""The hidden option in which the controller sends those environment variables."""
DIRECT = "NOVA_CLEANUP_DIRECT"
"""The controller puts this into the real environment. If it does not arrive, Python was started in a container."""


def in_role() -> bool:
    return ROLE_FOLDER in os.environ


def named(option: str, variable: str | None = None) -> str:
    """Return the role's variable name when the role called us, and the option's name otherwise.

    Give `variable` if the variable's name after the prefix differs from the option's name.
    """
    return PREFIX + (variable or option) if in_role() else option
