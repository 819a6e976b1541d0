"""Decides which variables may appear in a command that we print."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.commands import PLAIN
from .._base.naming import PREFIX
from .._steps.table import VARIABLES

_HARMLESS = (f"{PREFIX}hosts", "ansible_connection", "ansible_host", "ansible_python_interpreter", "ansible_user")


def may_be_shown(name: str, value: object) -> bool:
    option = VARIABLES.get(name.removeprefix(PREFIX)) if name.startswith(PREFIX) else None
    if not option:
        return name in _HARMLESS
    is_login = option.name == "cloud" and (isinstance(value, Mapping) or not PLAIN.fullmatch(str(value)))
    return not (option.no_log or is_login or option.name == "pip_arguments")
