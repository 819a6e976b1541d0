"""Turns variables into arguments for a command that we print."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from .._base.naming import PREFIX
from .._steps.table import VARIABLES

_PLAIN = re.compile(r"[\w./:@~+-]+")
_HARMLESS = (f"{PREFIX}hosts", "ansible_connection", "ansible_host", "ansible_python_interpreter", "ansible_user")


def may_be_shown(name: str, value: object) -> bool:
    option = VARIABLES.get(name.removeprefix(PREFIX)) if name.startswith(PREFIX) else None
    if not option:
        return name in _HARMLESS
    is_login = option.name == "cloud" and (isinstance(value, Mapping) or not _PLAIN.fullmatch(str(value)))
    return not (option.no_log or is_login or option.name == "pip_arguments")


def as_arguments(name: str, value: object) -> Iterator[str]:
    parts = value if isinstance(value, list) else [value]
    plain = parts and all(isinstance(part, (str, int)) and _PLAIN.fullmatch(str(part)) for part in parts)
    yield "-e"
    yield f"{name}={','.join(map(str, parts))}" if plain else json.dumps({name: value}, default=str)
